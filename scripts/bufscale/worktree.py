"""The work tree postgres/: the pristine source at the tag `stock`, and a commit per patch."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import Mapping

from . import files, git, patches, source
from .cli import Failure

BRANCH = "bufscale"
STOCK = "refs/tags/stock"
NEXT_STOCK = "refs/bufscale/next-stock"  # exists while `scripts/series rebase` is unfinished
WHOLE_FILE_DIRS = ("src", "contrib")
_FIXUP = re.compile(r"(fixup|squash|amend)! ")

# Nothing in a patch may depend on commit ids, git's version, the length of the series or the
# repository's size and settings.
_FORMAT = ("--zero-commit", "--no-signature", "--no-numbered", "--full-index", "--no-renames",
           "--subject-prefix=PATCH", "--suffix=.patch", "--no-cover-letter", "--no-thread",
           "--no-base", "--no-notes", "--diff-algorithm=myers", "--unified=3", "--stat=72",
           "--summary", "--src-prefix=a/", "--dst-prefix=b/")

Contents = Mapping[str, files.Content]


class WorkTree:
    """postgres/, once it is known to be ours."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise Failure(f"there is no work tree {path}. Make it with `scripts/series import`.")
        if not (path / ".git").exists() or not self.has(STOCK):
            raise Failure(f"{path} was not made by `scripts/series import`: it is not a git "
                          "repository with a tag `stock`. Move it away.")
        self.git_dir = Path(self.git("rev-parse", "--absolute-git-dir"))
        # The digest of patches/ when it last agreed with this tree: tells who has moved since.
        self._agreed = self.git_dir / "bufscale-agreed"

    def git(self, *arguments: str | Path) -> str:
        return git.git(self.path, *arguments)

    @property
    def agreed(self) -> str:
        return files.read_stamp(self._agreed) or digest({})

    def agree(self, series: Contents) -> None:
        self._agreed.write_text(digest(series))

    def has(self, ref: str) -> bool:
        return bool(self.git("for-each-ref", ref))

    def is_on(self, ref: str) -> bool:
        """Whether HEAD descends from `ref`.

        Not by rev-list, which goes by dates, and the patches are older than their base.
        """
        try:
            self.git("merge-base", "--is-ancestor", ref, "HEAD")
        except Failure:
            return False
        return True

    def unsettled(self) -> str | None:
        """What keeps the branch's commits from being the whole truth, if anything."""
        if self.has(NEXT_STOCK):
            return (f"the series in {self.path} is being moved to another tree. Finish with "
                    "`scripts/series rebase --continue`, or give up with `--abort`.")
        return self.unfinished()

    def unfinished(self) -> str | None:
        """What git's own commands have left half done or uncommitted, if anything."""
        if any((self.git_dir / name).exists() for name in ("rebase-merge", "rebase-apply")):
            return f"{self.path} is in the middle of a rebase or `git am`. Finish or abort it."
        if self.git("branch", "--show-current") != BRANCH:
            return f"{self.path} is not on its branch. Run `git switch {BRANCH}` there."
        if status := self.git("status", "--short", "--untracked-files=normal"):
            return (f"{self.path} has uncommitted changes:\n{status}\n"
                    "Commit them (`git commit --fixup COMMIT` for a fix) or stash them.")
        return None

    def require_settled(self) -> None:
        if problem := self.unsettled():
            raise Failure(problem)

    def subjects(self) -> list[str]:
        return self.git("log", "--format=%s", f"{STOCK}..HEAD").splitlines()

    def fold_fixups(self) -> None:
        if self.git("rev-list", "--merges", f"{STOCK}..HEAD") or not self.is_on(STOCK):
            raise Failure(f"the commits in {self.path} are not one line on top of `stock`. "
                          "Make them so with `git rebase stock` there.")
        if not any(map(_FIXUP.match, self.subjects())):
            return
        try:
            self.git("rebase", "--interactive", "--autosquash", STOCK)
        except Failure as failure:
            raise Failure(f"the fixup commits do not fold by themselves: {failure}\n"
                          "That rebase was undone. Run `git rebase -i --autosquash stock` in "
                          f"{self.path}, resolve the conflict, and export again.") from None
        finally:
            if (self.git_dir / "rebase-merge").exists():
                self.git("rebase", "--abort")
        for subject in filter(_FIXUP.match, self.subjects()):
            raise Failure(f'the commit "{subject}" names no patch before it. '
                          f"Put it right with `git rebase -i stock` in {self.path}.")

    def require_mailable(self) -> None:
        """Refuse the commits that `git am` would not give back as they are."""
        for commit in self.git("rev-list", f"{STOCK}..HEAD").split():
            message = self.git("log", "-1", "--format=%B", commit)
            if re.search(r"^(---(\s|$)|diff -|Index: )", message, re.MULTILINE):
                problem = 'has a line that `git am` takes for the start of the diff, such as "---"'
            elif not self.git("diff-tree", "--no-commit-id", "--name-only", commit):
                problem = "changes nothing"
            else:
                continue
            subject = message.partition("\n")[0]
            raise Failure(f'the commit "{subject}" {problem}. '
                          f"Put it right with `git rebase -i stock` in {self.path}.")

    def format(self, directory: Path) -> Contents:
        """Write the commits as patches into a new directory."""
        self.git("format-patch", *_FORMAT, "--output-directory", directory, f"{STOCK}..HEAD")
        return files.read_all(directory)

    def series(self) -> Contents:
        with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
            return self.format(Path(scratch))

    def apply(self, series: list[Path]) -> dict[str, files.Content]:
        """The whole files of a series, applied to this tree's `stock` somewhere else."""
        stock = set(self.git("ls-tree", "-rz", "--name-only", STOCK).split("\0"))
        with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
            base = Path(scratch) / "base"
            if names := sorted(patches.touched(series) & stock):
                tarball = Path(scratch) / "base.tar"
                self.git("archive", "--prefix=base/", "--output", tarball, STOCK, "--", *names)
                source.unpack(tarball, base, "the tag `stock`")
            return added_files(series, base, f"the tag `stock` of {self.path}")


def digest(series: Contents) -> str:
    return files.digest(sorted((name, content.data) for name, content in series.items()))


def saved_series(repo: Path) -> Contents:
    return {patch.name: files.Content(patch.read_bytes()) for patch in patches.patch_files(repo)}


def added_files(series: list[Path], base: Path, what: str) -> dict[str, files.Content]:
    """What src/ and contrib/ should hold."""
    return {name: content for name, content in patches.apply(series, base, what).items()
            if content and name.split("/")[0] in WHOLE_FILE_DIRS and not (base / name).exists()}
