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
    if receipt.ahead is not None and (receipt.ahead != 1 or receipt.behind):
        lacking = f", without {receipt.behind:,} that the base has" if receipt.behind else ""
        named = [shown(commit, _LONGEST_SUBJECT) for commit in receipt.since[:_SHOWN_COMMITS]]
        named += ["…"] if receipt.ahead > len(named) else []
        lines.append(
            f"{count(receipt.ahead, 'commit')} since the base{lacking}{': ' * bool(named)}{'; '.join(named)}"
        )
    return lines
