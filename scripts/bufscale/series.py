"""Keeping three forms of the series in step.

patches/ is the product. src/ and contrib/ show the files that it adds, whole. postgres/ is the
work tree: a git repository with the pristine source at the tag `stock` and a commit per patch.
"""

from __future__ import annotations

import argparse
import re
import shlex
import tempfile
from pathlib import Path
from typing import Mapping

from . import files, git, packages, patches, paths, source
from .cli import Failure, say

BRANCH = "bufscale"
_STOCK = "refs/tags/stock"
_WHOLE_FILE_DIRS = ("src", "contrib")
_FIXUP = re.compile(r"(fixup|squash|amend)! ")

# Nothing in a patch may depend on commit ids, git's version, the length of the series or the
# repository's size and settings.
_FORMAT = ("--zero-commit", "--no-signature", "--no-numbered", "--full-index", "--no-renames",
           "--subject-prefix=PATCH", "--suffix=.patch", "--no-cover-letter", "--no-thread",
           "--no-base", "--no-notes", "--diff-algorithm=myers", "--unified=3", "--stat=72",
           "--summary", "--src-prefix=a/", "--dst-prefix=b/")

Contents = Mapping[str, files.Content]


class _WorkTree:
    """postgres/, once it is known to be ours."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            raise Failure(f"there is no work tree {path}. Make it with `scripts/series import`.")
        if not (path / ".git").exists() or not self.git("for-each-ref", _STOCK):
            raise Failure(f"{path} was not made by `scripts/series import`: it is not a git "
                          "repository with a tag `stock`. Move it away.")
        self.git_dir = Path(self.git("rev-parse", "--absolute-git-dir"))
        # The digest of patches/ when it last agreed with this tree: tells who has moved since.
        self._agreed = self.git_dir / "bufscale-agreed"

    def git(self, *arguments: str | Path) -> str:
        return git.git(self.path, *arguments)

    @property
    def agreed(self) -> str:
        return files.read_stamp(self._agreed) or _digest({})

    def agree(self, series: Contents) -> None:
        self._agreed.write_text(_digest(series))

    def unsettled(self) -> str | None:
        """What keeps the branch's commits from being the whole truth, if anything."""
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
        return self.git("log", "--format=%s", f"{_STOCK}..HEAD").splitlines()

    def fold_fixups(self) -> None:
        if self.git("rev-list", "--merges", f"{_STOCK}..HEAD") or self.git(
                "rev-list", "-1", f"HEAD..{_STOCK}"):
            raise Failure(f"the commits in {self.path} are not one line on top of `stock`. "
                          "Make them so with `git rebase stock` there.")
        if not any(map(_FIXUP.match, self.subjects())):
            return
        try:
            self.git("rebase", "--interactive", "--autosquash", _STOCK)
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
        for commit in self.git("rev-list", f"{_STOCK}..HEAD").split():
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
        self.git("format-patch", *_FORMAT, "--output-directory", directory, f"{_STOCK}..HEAD")
        return files.read_all(directory)

    def series(self) -> Contents:
        with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
            return self.format(Path(scratch))

    def apply(self, series: list[Path]) -> dict[str, files.Content]:
        """The whole files of a series, applied to this tree's `stock` somewhere else."""
        stock = set(self.git("ls-tree", "-rz", "--name-only", _STOCK).split("\0"))
        with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
            base = Path(scratch) / "base"
            if names := sorted(patches.touched(series) & stock):
                tarball = Path(scratch) / "base.tar"
                self.git("archive", "--prefix=base/", "--output", tarball, _STOCK, "--", *names)
                source.unpack(tarball, base, "the tag `stock`")
            return _added_files(series, base, f"the tag `stock` of {self.path}")


def _digest(series: Contents) -> str:
    return files.digest(sorted((name, content.data) for name, content in series.items()))


def _saved_series(repo: Path) -> Contents:
    return {patch.name: files.Content(patch.read_bytes()) for patch in patches.patch_files(repo)}


def _added_files(series: list[Path], base: Path, what: str) -> dict[str, files.Content]:
    """What src/ and contrib/ should hold."""
    return {name: content for name, content in patches.apply(series, base, what).items()
            if content and name.split("/")[0] in _WHOLE_FILE_DIRS and not (base / name).exists()}


def _whole_files(repo: Path) -> Contents:
    """What src/ and contrib/ do hold, apart from editors' droppings."""
    return {f"{top}/{name}": content
            for top in _WHOLE_FILE_DIRS for name, content in files.read_all(repo / top).items()
            if not re.search(r"(~|#|\.sw[a-p]|\.DS_Store)$|(^|/)\.#", name)}


def _how_to_fold(name: str) -> str:
    name = shlex.quote(name)
    return ("To fold an edit made under src/ or contrib/ into the series:\n"
            "  scripts/series import        # if there is no postgres/ yet\n"
            f"  cp {name} postgres/{name}\n"
            f"  git -C postgres add {name}\n"
            "  git -C postgres commit --fixup COMMIT   # the patch that it belongs to\n"
            "  scripts/series export\n"
            "To discard it instead: scripts/series export --force")


def _apply_commits(tree: Path, series: list[Path]) -> None:
    git.git(tree, "checkout", "--quiet", "-B", BRANCH, _STOCK)
    if series:
        git.git(tree, "am", "--quiet", "--whitespace=nowarn", "--keep-cr",
                "--committer-date-is-author-date", *series)


def _create_tree(repo: Path, given: Path | None) -> None:
    pristine, series = source.ensure_source(given), patches.patch_files(repo)
    patches.apply(series, pristine.directory, f"PostgreSQL {pristine.version}")
    # Made under another name, so that an interruption leaves no half of a work tree.
    with tempfile.TemporaryDirectory(prefix=".postgres-", dir=repo) as scratch:
        tree = Path(scratch) / "postgres"
        files.copy(pristine.directory, files.listing(pristine.directory), tree)
        git.git(tree, "init", "--quiet")
        git.git(tree, "symbolic-ref", "HEAD", f"refs/heads/{BRANCH}")
        git.git(tree, "add", "--all", "--force")
        git.git(tree, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet",
                "--message", f"PostgreSQL {pristine.version}")
        git.git(tree, "tag", "stock")
        git.git(tree, "gc", "--quiet")  # now, or `git am` would start it in the background
        _apply_commits(tree, series)
        tree.rename(repo / "postgres")


def _update_tree(repo: Path, tree: _WorkTree) -> None:
    tree.require_settled()
    current = _digest(tree.series())
    if current == _digest(_saved_series(repo)):
        return
    if current != tree.agreed:
        raise Failure(f"{tree.path} has commits that were never exported, and importing would "
                      "lose them. Run `scripts/series export`, or move the tree away.")
    series, head = patches.patch_files(repo), tree.git("rev-parse", "HEAD")
    tree.apply(series)
    try:
        _apply_commits(tree.path, series)
    except BaseException:
        if (tree.git_dir / "rebase-apply").exists():
            tree.git("am", "--abort")
        tree.git("reset", "--quiet", "--hard", head)
        raise


def import_series(repo: Path, given: Path | None = None) -> None:
    """Make the work tree from patches/, or bring it up to date with them."""
    path = repo / "postgres"
    if not path.exists():
        _create_tree(repo, given)
    elif given:
        raise Failure(f"{path} exists and keeps its source. To start from another one, export "
                      "your work and move the tree away.")
    else:
        _update_tree(repo, _WorkTree(path))
    series = _saved_series(repo)
    _WorkTree(path).agree(series)
    say(f"{path} holds the series ({len(series)} patches) on the branch {BRANCH}.")


def _refuse_to_lose_edits(repo: Path, tree: _WorkTree, series: Contents, whole: Contents) -> None:
    if _digest(_saved_series(repo)) not in (tree.agreed, _digest(series)):
        raise Failure("patches/ has changed since the last import or export, and exporting "
                      "would undo that. `scripts/series import` takes the change over; if the "
                      "work tree has new commits too, move it away first and then cherry-pick "
                      "them. To overwrite patches/: scripts/series export --force")
    before = tree.apply(patches.patch_files(repo))
    edited = [name for name, content in _whole_files(repo).items()
              if content not in (before.get(name), whole.get(name))]
    if edited:
        raise Failure("exporting would overwrite edits that are not in the series:\n"
                      + "".join(f"  {name}\n" for name in edited) + _how_to_fold(edited[0]))


def export_series(repo: Path, force: bool = False) -> None:
    """Write patches/, src/ and contrib/ from the work tree."""
    tree = _WorkTree(repo / "postgres")
    tree.require_settled()
    tree.fold_fixups()
    tree.require_mailable()
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        series = tree.format(Path(scratch) / "patches")
        whole = tree.apply(patches.patch_files(Path(scratch)))
    if not force:
        _refuse_to_lose_edits(repo, tree, series, whole)
    for root, old, new in ((repo, _whole_files(repo), whole),
                           (repo / "patches", _saved_series(repo), series)):
        files.remove(root, old.keys() - new.keys())
        for name, content in new.items():
            files.write(root / name, content)
    tree.agree(series)
    say(f"Exported {len(series)} patches and {len(whole)} whole files.")


def _work_tree_problem(repo: Path) -> str | None:
    tree = _WorkTree(repo / "postgres")
    if problem := tree.unsettled():
        return f"{problem}\nThen run `scripts/series export`."
    current, saved = _digest(tree.series()), _digest(_saved_series(repo))
    if current == saved:
        return None
    if current != tree.agreed:
        return f"{tree.path} has commits that are not in patches/. Run `scripts/series export`."
    return (f"patches/ differs from what {tree.path} exports. After a pull, run `scripts/series "
            "import`; after editing a patch by hand, run that and then `scripts/series export`.")


def check_series(repo: Path, given: Path | None = None, work_tree: bool = True) -> None:
    """Fail unless the patches apply and all forms of the series agree. Changes nothing."""
    pristine, series = source.ensure_source(given), patches.patch_files(repo)
    expected = _added_files(series, pristine.directory, f"PostgreSQL {pristine.version}")
    actual = _whole_files(repo)
    problems = []
    differing = sorted(name for name in {*expected, *actual}
                       if expected.get(name) != actual.get(name))
    for name in differing:
        problems.append(f"  {name} " + ("is missing" if name not in actual else
                                        "is added by no patch" if name not in expected else
                                        "differs from what the patches make"))
    if differing:
        edited = [name for name in differing if name in actual]
        problems.append(_how_to_fold(edited[0]) if edited else
                        "To restore them: scripts/series import && scripts/series export")
    if work_tree and (repo / "postgres").exists() and (problem := _work_tree_problem(repo)):
        problems.append(problem)
    if problems:
        raise Failure("\n".join(["the forms of the series disagree.", *problems]))
    say(f"{len(series)} patches apply to PostgreSQL {pristine.version} and agree with the "
        f"{len(expected)} files in src/ and contrib/.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Keep patches/, the whole files and the work tree postgres/ in step.")
    commands = parser.add_subparsers(dest="command", required=True)
    importing = commands.add_parser("import", help="make or update postgres/ from patches/")
    exporting = commands.add_parser("export", help="write patches/, src/ and contrib/")
    checking = commands.add_parser("check", help="fail unless they all agree")
    source.add_option(importing)
    source.add_option(checking)
    exporting.add_argument("--force", action="store_true",
                           help="overwrite changes made in patches/, src/ and contrib/")
    checking.add_argument("--no-work-tree", dest="work_tree", action="store_false",
                          help="do not look at postgres/")
    options = parser.parse_args()
    packages.require(git.NEED)
    if options.command == "import":
        import_series(paths.REPO, options.source)
    elif options.command == "export":
        export_series(paths.REPO, options.force)
    else:
        check_series(paths.REPO, options.source, options.work_tree)
