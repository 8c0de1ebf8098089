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

from . import files, git, overview, packages, patches, paths, rebase, source
from .cli import Failure, say
from .worktree import (BRANCH, STOCK, WHOLE_FILE_DIRS, Contents, WorkTree, added_files, digest,
                       saved_series)


def _whole_files(repo: Path) -> Contents:
    """What src/ and contrib/ do hold, apart from editors' droppings."""
    return {f"{top}/{name}": content
            for top in WHOLE_FILE_DIRS for name, content in files.read_all(repo / top).items()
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
    git.git(tree, "checkout", "--quiet", "-B", BRANCH, STOCK)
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


def _update_tree(repo: Path, tree: WorkTree) -> None:
    tree.require_settled()
    current = digest(tree.series())
    if current == digest(saved_series(repo)):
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
        _update_tree(repo, WorkTree(path))
    series = saved_series(repo)
    WorkTree(path).agree(series)
    say(f"{path} holds the series ({len(series)} patches) on the branch {BRANCH}.")


def _refuse_to_lose_edits(repo: Path, tree: WorkTree, series: Contents, whole: Contents) -> None:
    if digest(saved_series(repo)) not in (tree.agreed, digest(series)):
        raise Failure("patches/ has changed since the last import or export, and exporting "
                      "would undo that. `scripts/series import` takes the change over; if the "
                      "work tree has new commits too, move it away first and then cherry-pick "
                      "them. To overwrite patches/: scripts/series export --force")
    before = patches.new_files(patches.patch_files(repo))  # after a rebase, the rest may not apply
    edited = [name for name, content in _whole_files(repo).items()
              if content not in (before.get(name), whole.get(name))]
    if edited:
        raise Failure("exporting would overwrite edits that are not in the series:\n"
                      + "".join(f"  {name}\n" for name in edited) + _how_to_fold(edited[0]))


def export_series(repo: Path, force: bool = False) -> None:
    """Write patches/, src/ and contrib/ from the work tree."""
    tree = WorkTree(repo / "postgres")
    tree.require_settled()
    tree.fold_fixups()
    tree.require_mailable()
    with tempfile.TemporaryDirectory(prefix="bufscale-") as scratch:
        series = tree.format(Path(scratch) / "patches")
        whole = tree.apply(patches.patch_files(Path(scratch)))
    if not force:
        _refuse_to_lose_edits(repo, tree, series, whole)
    for root, old, new in ((repo, _whole_files(repo), whole),
                           (repo / "patches", saved_series(repo), series)):
        files.remove(root, old.keys() - new.keys())
        for name, content in new.items():
            files.write(root / name, content)
    tree.agree(series)
    say(f"Exported {len(series)} patches and {len(whole)} whole files.")


def _work_tree_problem(repo: Path) -> str | None:
    tree = WorkTree(repo / "postgres")
    if problem := tree.unsettled():
        return f"{problem}\nThen run `scripts/series export`."
    current, saved = digest(tree.series()), digest(saved_series(repo))
    if current == saved:
        return None
    if current != tree.agreed:
        return f"{tree.path} has commits that are not in patches/. Run `scripts/series export`."
    return (f"patches/ differs from what {tree.path} exports. After a pull, run `scripts/series "
            "import`; after editing a patch by hand, run that and then `scripts/series export`.")


def check_series(repo: Path, given: Path | None = None, work_tree: bool = True) -> None:
    """Fail unless the patches apply and all forms of the series agree. Changes nothing."""
    pristine, series = source.ensure_source(given), patches.patch_files(repo)
    expected = added_files(series, pristine.directory, f"PostgreSQL {pristine.version}")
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
    rebasing = commands.add_parser("rebase", help="move the series in postgres/ to another tree")
    counting = commands.add_parser("stat", help="count the lines changed in PostgreSQL's own files")
    source.add_option(importing)
    source.add_option(checking)
    exporting.add_argument("--force", action="store_true",
                           help="overwrite changes made in patches/, src/ and contrib/")
    checking.add_argument("--no-work-tree", dest="work_tree", action="store_false",
                          help="do not look at postgres/")
    add = rebasing.add_mutually_exclusive_group(required=True).add_argument
    add("--source", type=Path, metavar="PATH",
        help="onto a release tarball, or the newest REL_18_* tag of a git clone")
    add("--tree", type=Path, metavar="DIR", help="onto any source tree as it stands")
    add("--continue", dest="resume", action="store_true", help="go on after a conflict")
    add("--abort", action="store_true", help="give up, and put the series back")
    add = counting.add_mutually_exclusive_group().add_argument
    add("--update", action="store_true", help=f"bring the table in {overview.PAGE} up to date")
    add("--check", action="store_true", help="fail unless that table is complete and up to date")
    options = parser.parse_args()
    packages.require(git.NEED)
    if options.command == "import":
        import_series(paths.REPO, options.source)
    elif options.command == "export":
        export_series(paths.REPO, options.force)
    elif options.command == "check":
        check_series(paths.REPO, options.source, options.work_tree)
    elif options.command == "stat":
        (overview.update if options.update else overview.check if options.check
         else overview.show)(paths.REPO)
    elif options.resume:
        rebase.resume(paths.REPO)
    elif options.abort:
        rebase.abort(paths.REPO)
    else:
        rebase.start(paths.REPO, options.source, options.tree)
