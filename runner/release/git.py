"""Asks git about the checkout. Without git or a repository, nothing is known, and nothing fails."""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from runner.release.changes.commits import SHORT_HASH, Receipt
from runner.system import processes
from runner.system.files import read_if_present

_KEPT_COMMITS = 50
_HASH = re.compile(r"[0-9a-f]{40,64}")
_LOG = ("log", "--no-show-signature", "--encoding=UTF-8", "--format=%H %s")


def checkout(folder: Path, outputs: Iterable[Path | None], databases: Iterable[Path | None]) -> Receipt:
    """The commit that is checked out. Files that the runner or the build writes do not make it dirty."""
    if not (head := _git(folder, *_LOG, "-1", "HEAD", "--")):
        return Receipt("")

    def inside(paths: Iterable[Path | None]) -> list[str]:
        return [str(path.relative_to(folder)) for path in paths if path and folder in path.parents]

    excluded = [f":(exclude,literal){path}" for path in inside(outputs)]
    excluded += [
        f":(exclude){glob.escape(path)}*" for path in inside(databases)
    ]  # with the files beside each
    changes = _git(folder, "status", "--porcelain", "--", ":/", *excluded)
    commit, _, subject = head.partition(" ")
    return Receipt("", commit=commit, dirty=None if changes is None else bool(changes), subject=subject)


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
    return None if done.exit_code else done.stdout.strip()
