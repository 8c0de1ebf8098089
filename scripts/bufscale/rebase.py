"""scripts/series rebase: moving the series in postgres/ to another PostgreSQL tree.

The new tree becomes a child of `stock`, and git rebases the series onto it. The tag moves only
when every patch has arrived. Until then NEXT_STOCK keeps import and export away.
"""

from __future__ import annotations

import shlex
import tempfile
from pathlib import Path

from . import files, git, patches, source
from .cli import Failure, say
from .worktree import BRANCH, NEXT_STOCK, STOCK, WorkTree, digest, saved_series

_BEFORE = "refs/heads/before-rebase"
_ABANDONED = "refs/heads/abandoned-rebase"
# gc would go on in the background. diff3 shows what the patch was written against.
_REBASE = ("-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "merge.conflictStyle=diff3",
           "rebase")


def _keep(tree: WorkTree, ref: str, commit: str) -> None:
    """Point a branch at a commit. Its reflog holds on to what it pointed at before."""
    tree.git("update-ref", "--create-reflog", "-m", "scripts/series rebase", ref, commit)


def _stopped(tree: WorkTree) -> bool:
    return (tree.git_dir / "rebase-merge").exists()


def _store(tree: WorkTree, base: Path, names: list[str]) -> str:
    """Put files in the repository, leaving its index and work tree alone. Returns a tree's id."""
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        copy, index = Path(scratch) / "tree", Path(scratch) / "index"
        files.copy(base, names, copy)
        git.git(copy, "--git-dir", tree.git_dir, "--work-tree", copy, "add", "--all", "--force",
                index=index)
        return git.git(tree.path, "write-tree", index=index)


def _conflict(repo: Path, tree: WorkTree, names: list[str]) -> Failure:
    number, total = (int(tree.git("rev-list", "--count", f"{STOCK}..{end}"))
                     for end in ("REBASE_HEAD", _BEFORE))
    subject, slug = tree.git("log", "-1", "--format=%s%n%f", "REBASE_HEAD").splitlines()
    saved = [f" (patches/{patch.name})" for patch in patches.patch_files(repo)
             if f"{number:04}-{slug}".startswith(patch.stem)]
    where = f"git -C {shlex.quote(str(tree.path))}"
    return Failure("\n".join([
        f'patch {number} of {total}, "{subject}"{"".join(saved)}, conflicts with the new tree in:',
        *(f"  {tree.path / name}" for name in names),
        "Edit the lines between <<<<<<< and >>>>>>> so that they hold both changes. To see them:",
        f"  {where} show REBASE_HEAD   # the patch",
        f"  {where} diff stock {NEXT_STOCK} -- {shlex.join(names)}   # the new tree",
        "Then:",
        f"  {where} add {shlex.join(names)}",
        "  scripts/series rebase --continue",
        "To give up instead, with the series as it was: scripts/series rebase --abort"]))


def _unresolved(tree: WorkTree) -> list[str]:
    """The files that git holds to be in conflict, and those staged with a marker left in them."""
    def changed(*options: str) -> set[str]:
        return set(tree.git("diff", "--name-only", "-z", *options).split("\0")) - {""}

    return sorted(changed("--diff-filter=U") | changed("--cached", "-G^(<{7}|>{7}) "))


def _advance(repo: Path, tree: WorkTree, *arguments: str) -> None:
    try:
        tree.git(*_REBASE, *arguments)
    except Failure as failure:
        if _stopped(tree) and (names := _unresolved(tree)):
            raise _conflict(repo, tree, names) from None
        raise Failure(f"{failure}\nPut that right and run `scripts/series rebase --continue`, "
                      "or give up with `--abort`.") from None


def _finish(tree: WorkTree) -> None:
    before, after = (tree.git("log", "--reverse", "--format=%s", commits).splitlines()
                     for commits in (f"{STOCK}..{_BEFORE}", f"{NEXT_STOCK}..HEAD"))
    tree.git("update-ref", STOCK, NEXT_STOCK)
    tree.git("update-ref", "-d", NEXT_STOCK)
    for subject in before:
        if subject not in after:
            say(f'Notice: "{subject}" is gone: it had nothing left to change, or was skipped.')
    say(f"{tree.path} holds the series ({len(after)} patches) on "
        f"{tree.git('log', '-1', '--format=%s', STOCK)}. The branch before-rebase has the old one."
        "\nTry it, then write patches/:\n"
        f"  scripts/build --tree {shlex.quote(str(tree.path))} --assertions\n"
        "  scripts/series export")
    if constants := tree.git("log", "-1", "--format=%b", STOCK):
        say(constants)


def _release_note(given: Path, pristine: source.Source) -> str:
    """For the message of the new `stock`, so that it is at hand when the rebase ends."""
    if pristine.version == source.VERSION:
        return ""
    checksum = source.sha256(given) if given.is_file() else "(that of the release's .tar.bz2)"
    return (f"The scripts build on {source.VERSION} unless they are given --source or --newest. To "
            "change that, set in scripts/bufscale/source.py:\n"
            f'  VERSION = "{pristine.version}"\n  TARBALL_SHA256 = "{checksum}"\n'
            f'  TREE_DIGEST = "{files.content_digest(pristine.directory)}"')


def start(repo: Path, release: Path | None, directory: Path | None) -> None:
    """Move the series to a verified `release`, or to a `directory` as it stands."""
    tree = WorkTree(repo / "postgres")
    tree.require_settled()
    if digest(saved_series(repo)) not in (tree.agreed, digest(tree.series())):
        raise Failure("patches/ has changed since the last import or export, and the rebase "
                      "would leave that behind. Run `scripts/series import` first.")
    if directory:
        base, names, note = directory.resolve(), source.tree_files(directory), ""
        source.refuse_patched(base, str(directory), "Give a tree without the series.")
    else:
        assert release
        pristine = source.ensure_source(release)
        base, names = pristine.directory, files.listing(pristine.directory)
        note = _release_note(release, pristine)
    stored = _store(tree, base, names)
    if stored == tree.git("rev-parse", f"{STOCK}^{{tree}}"):
        say(f"The series in {tree.path} is on that tree already.")
        return
    tree.fold_fixups()
    commit = tree.git("commit-tree", "-p", STOCK, "-m",
                      f"PostgreSQL {source.tree_version(base)}\n\n{note}", stored)
    _keep(tree, _BEFORE, "HEAD")
    tree.git("update-ref", NEXT_STOCK, commit)
    _advance(repo, tree, "--merge", "--empty=drop", "--onto", NEXT_STOCK, STOCK)
    _finish(tree)


def _unfinished_rebase(repo: Path) -> WorkTree:
    tree = WorkTree(repo / "postgres")
    if not tree.has(NEXT_STOCK):
        raise Failure("no rebase is under way. Start one with `scripts/series rebase --source "
                      "PATH` or `--tree DIR`.")
    return tree


def resume(repo: Path) -> None:
    """Go on after a conflict, even if the user has done so with git's own commands."""
    tree = _unfinished_rebase(repo)
    if _stopped(tree):
        if names := _unresolved(tree):
            raise _conflict(repo, tree, names)
        _advance(repo, tree, "--continue")
    if problem := tree.unfinished():
        raise Failure(problem)
    if not tree.is_on(NEXT_STOCK):
        raise Failure("git's rebase was undone or never began. Run `scripts/series rebase "
                      "--abort`, and start again.")
    _finish(tree)


def abort(repo: Path) -> None:
    """Put the series back. What was resolved so far stays on a branch."""
    tree = _unfinished_rebase(repo)
    if _stopped(tree) or tree.is_on(NEXT_STOCK):
        tree.git("add", "--update")
        _keep(tree, _ABANDONED, tree.git("commit-tree", "-p", "HEAD", "-m",
                                         "Unfinished work of a rebase", tree.git("write-tree")))
        if _stopped(tree):
            tree.git("rebase", "--quit")
        tree.git("checkout", "--quiet", "--force", "-B", BRANCH, _BEFORE)
        say("The branch abandoned-rebase has the work done so far.")
    tree.git("update-ref", "-d", NEXT_STOCK)
    say(f"The series in {tree.path} is as it was.")
