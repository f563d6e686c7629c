"""Where a site came from: its build and its commit. None of it is part of the release ID."""

from typing import NamedTuple

from runner.release.changes.edit_text import shown
from runner.system.text import count

SHORT_HASH = 10
_LONGEST_SUBJECT = 100
_SHOWN_COMMITS = 4


class Receipt(NamedTuple):
    """It lives inside the seal, so no earlier attempt can leave one behind."""

    output_digest: str
    built: bool = False
    commit: str | None = None
    dirty: bool | None = None
    subject: str = ""
    since: tuple[str, ...] = ()  # the newest commits that the base lacks: each a short hash and a subject
    ahead: int | None = None  # how many those are; None if the base's commit is unknown
    behind: int | None = None  # how many commits of the base this one lacks
    archive: str = ""  # the SHA-256 of the archive that the inputs came in
    ci_url: str = ""
    sources: str = ""  # the digest of what the runner built it from
    committed_at: int | None = None  # seconds since 1970
    behind_live: str = ""  # why it may undo what is live


class Lineage(NamedTuple):
    """What a clone knows of a commit's past. An archive carries it to a host that has no repository."""

    ancestors: tuple[str, ...] = ()  # short hashes, the newest first
    is_whole: bool = False  # not so in a shallow clone, or in a very long history


def why_behind(receipt: Receipt, lineage: Lineage, live_commit: str, live_time: int | None) -> str:
    """Empty if these sources follow those of live. Where the history is cut short, the dates decide."""
    live = shown(live_commit[:SHORT_HASH])
    if not live or receipt.commit == live_commit or receipt.behind == 0 or live in lineage.ancestors:
        return ""
    if not receipt.commit:
        return f"this release may go behind live: it names no commit, and live is commit {live}"
    if not lineage.is_whole:
        if not (receipt.committed_at and live_time):
            return f"this release may go behind live: nothing shows that it follows live's commit {live}"
        if receipt.committed_at > live_time:
            return ""
    return f"this release goes behind live: its commit {receipt.commit[:SHORT_HASH]} lacks live's, {live}"


def commit_line(receipt: Receipt) -> str:
    """Such as "3f2a9c1e07, with uncommitted changes: Mend a typo". Empty if there is no commit."""
    if not receipt.commit:
        return ""
    dirt = {True: ", with uncommitted changes", False: ", clean", None: ""}[receipt.dirty]
    origin = "" if receipt.built else ", not built by the runner"
    subject = receipt.subject and f": {shown(receipt.subject, _LONGEST_SUBJECT)}"
    return f"{shown(receipt.commit[:SHORT_HASH])}{dirt}{origin}{subject}"


def commit_lines(receipt: Receipt) -> list[str]:
    """Three lines at most."""
    ci_run = receipt.ci_url and f", from {receipt.ci_url}"
    lines = [f"Archive {receipt.archive}{ci_run}"] if receipt.archive else []
    if not receipt.commit:
        return lines
    lines.append(f"Commit {commit_line(receipt)}")
    if receipt.ahead is not None and (receipt.ahead > 1 or receipt.behind):
        lacking = f", without {receipt.behind:,} that the base has" if receipt.behind else ""
        named = [shown(commit, _LONGEST_SUBJECT) for commit in receipt.since[:_SHOWN_COMMITS]]
        named += ["…"] if receipt.ahead > len(named) else []
        lines.append(
            f"{count(receipt.ahead, 'commit')} since the base{lacking}{': ' * bool(named)}{'; '.join(named)}"
        )
    return lines
