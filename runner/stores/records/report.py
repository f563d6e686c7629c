"""The audit log as one HTML page that needs nothing else. The same log gives the same page."""

import hashlib
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path

import jinja2

from runner.release.changes.comparison_text import DIFF_FILE
from runner.stores.records import chain, history
from runner.stores.records.audit import AuditLog
from runner.stores.records.chain import Event
from runner.stores.records.checking import AuditResult
from runner.stores.records.history import Start
from runner.system.secrets import mask
from runner.system.text import count

_SHOWN_CHARACTERS = 100_000
_UNFOLDED_RELEASES = 3
# By exit code: the class that colours a start, and its words.
_ENDINGS = {
    0: ("good", "Done"),
    1: ("bad", "Bug in the runner"),
    2: ("refused", "Bad input"),
    3: ("refused", "Refused"),
    4: ("bad", "Mismatch"),
    5: ("stopped", "Stopped on request"),
    6: ("bad", "Verification failed"),
    7: ("bad", "Content guard"),
    8: ("undone", "Rolled back"),
    75: ("passing", "Passing fault"),
}
_OUTCOMES = {
    "live": ("good", "Live"),
    "superseded": ("none", "Went live, since superseded"),
    "replaced": ("undone", "Replaced by hand"),
    "rejected": ("stopped", "Rejected"),
    "cancelled": ("stopped", "Cancelled"),
    "rolled_back": ("undone", "Rolled back"),
    "failed": ("bad", "Failed"),
    "abandoned": ("none", "Abandoned for a later seal"),
    "unfinished": ("none", "Unfinished"),
}


def render_report(folder: Path, name: str, audit: AuditResult) -> str:
    past = history.read_history(AuditLog(folder).events())
    endings = [_ending(start, is_last=start is past.starts[-1]) for start in past.starts]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("runner.stores.records"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        count=count,
        when=_when,
        lasted=_lasted,
        outcome=lambda outcome: _OUTCOMES.get(outcome, ("none", outcome)),
        kept=partial(_kept_texts, folder),
        diff=partial(_kept_diff, folder),
        approval=history.approval_of,
        typed=history.typed,
        text=history.text,
    )
    return templates.get_template("report.html").render(
        name=name,
        audit=audit,
        past=past,
        starts=list(zip(past.starts, endings, strict=True)),
        legend=Counter(endings).most_common(),
        releases=past.releases[::-1],
        by_id={release.id: release for release in past.releases},
        approvals=sum(len(release.approvals_by_people) for release in past.releases),
        unfolded=_UNFOLDED_RELEASES,
    )


def _ending(start: Start, *, is_last: bool) -> tuple[str, str]:
    if start.exit_code is None:
        return "none", "Killed, or still running" if is_last else "Killed"
    if start.exit_code == 0 and start.command == "rollback":
        return ("undone", "Rolled back on request") if start.rolled_back else ("none", "Nothing to roll back")
    return _ENDINGS.get(start.exit_code, ("bad", f"Exit {start.exit_code}"))


def _when(time: str) -> str:
    return time[:19].replace("T", " ")


def _lasted(start: Start) -> str:
    try:
        span = datetime.fromisoformat(start.until) - datetime.fromisoformat(start.time)
    except (ValueError, TypeError):
        return ""
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def _kept_diff(folder: Path, seal: Event | None) -> list[str]:
    """Nothing if it has expired."""
    path = seal and chain.kept_paths(folder, seal).get(DIFF_FILE)
    if not (seal and path and path.exists()):
        return []
    return _kept_texts(folder, {**seal, "files": {DIFF_FILE: seal["files"][DIFF_FILE]}})


def _kept_texts(folder: Path, event: Event) -> list[str]:
    """A file that differs from what the event recorded is never shown as if it were the evidence."""
    texts = []
    for name, path in chain.kept_paths(folder, event).items():
        data = chain.read_kept(path)
        if data is None or hashlib.sha256(data).hexdigest() != event["files"][name]:
            texts.append(f"[{name} is missing, or is not the file that was recorded]")
        else:
            shown = mask(data.decode(errors="replace")).rstrip()
            rest = f"\n[the rest is in {path.relative_to(folder)}]" if len(shown) > _SHOWN_CHARACTERS else ""
            texts.append(shown[:_SHOWN_CHARACTERS] + rest)
    return texts
