"""Asks git about the checkout. Without git or a repository, nothing is known, and nothing fails."""

import ast
import glob
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from runner.release.changes.commits import SHORT_HASH, Lineage, Receipt
from runner.release.settings import Config
from runner.system import processes
from runner.system.files import read_if_present

MOST_ANCESTORS = 1000
_KEPT_COMMITS = 50
_HASH = re.compile(r"[0-9a-f]{40,64}")
_LOG = ("log", "--no-show-signature", "--encoding=UTF-8", "--format=%H %s")


def checkout(config: Config, *also_written: Path) -> Receipt:
    """The commit that is checked out. Files that the runner or the build writes do not make it dirty."""
    folder = config.folder
    if not (head := _git(folder, *_LOG, "--format=%H %ct %s", "-1", "HEAD", "--")):
        return Receipt("")
    own = config.locations
    outputs = (config.site.dir, own.state, own.evidence, config.store_folder, *also_written)
    databases = (config.database_file, config.ledger_file)

    def inside(paths: Iterable[Path | None]) -> list[str]:
        return [str(path.relative_to(folder)) for path in paths if path and folder in path.parents]

    excluded = [f":(exclude,literal){path}" for path in inside(outputs)]
    # The * takes in a database's journal and locks.
    excluded += [f":(exclude){glob.escape(path)}*" for path in inside(databases)]
    changes = _git(folder, "status", "--porcelain", "--", ":/", *excluded)
    commit, seconds, subject = f"{head} ".split(" ", 2)
    dirty = None if changes is None else bool(changes)
    return Receipt("", commit=commit, dirty=dirty, subject=subject.strip(), committed_at=int(seconds))


def lineage(folder: Path) -> Lineage:
    commits = (_git(folder, "rev-list", f"--max-count={MOST_ANCESTORS}", "HEAD", "--") or "").split()
    is_deep = _git(folder, "rev-parse", "--is-shallow-repository") == "false"
    return Lineage(tuple(one[:SHORT_HASH] for one in commits), is_deep and len(commits) < MOST_ANCESTORS)


def listed_files(folder: Path, *options: str) -> list[str] | None:
    """What `git ls-files` gives, as paths from that folder. None outside a repository."""
    # Quoted, since a name that is not UTF-8 would not survive in the output's text.
    said = _git(folder, "-c", "core.quotePath=true", "ls-files", *options)
    if said is None:
        return None
    return [os.fsdecode(ast.literal_eval(f"b{one}")) if one[0] == '"' else one for one in said.splitlines()]


def exclude_databases(folder: Path, databases: Iterable[Path | None]) -> None:
    """In the clone's own list, which is never committed, so that no file of the project changes."""
    top = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)
    inside = [path.relative_to(top).as_posix() for path in databases if path and top and top in path.parents]
    if not inside or not (listed := _git(folder, "rev-parse", "--git-path", "info/exclude")):
        return
    file = folder / listed
    present = read_if_present(file) or b""
    escaped = [os.fsencode(re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in inside]
    lines = [b"/" + path + beside for path in escaped for beside in (b"", b"[.-]*")]  # its journal and locks
    if lacking := [line for line in lines if line not in present.splitlines()]:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as excluded:
            excluded.write(b"\n".join([b"", b"# release-runner", *lacking, b""]))


def with_commits_since(receipt: Receipt, base_commit: str, folder: Path) -> Receipt:
    """Unchanged if this repository lacks either commit, as a shallow clone may."""
    if not (_HASH.fullmatch(base_commit) and _HASH.fullmatch(receipt.commit or "")):
        return receipt
    counts = _git(folder, "rev-list", "--left-right", "--count", f"{base_commit}...{receipt.commit}", "--")
    log = _git(folder, *_LOG, f"-{_KEPT_COMMITS}", f"{base_commit}..{receipt.commit}", "--")
    if counts is None or log is None:
        return receipt
    behind, ahead = map(int, counts.split())
    commits = (line.partition(" ") for line in log.split("\n") if line)
    since = tuple(f"{commit[:SHORT_HASH]} {subject}" for commit, _, subject in commits)
    return receipt._replace(since=since, ahead=ahead, behind=behind)


def _git(folder: Path, *arguments: str) -> str | None:
    if shutil.which("git") is None:
        return None
    done = processes.run(["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments], cwd=folder)
    return None if done.exit_code else done.stdout.strip("\n")
