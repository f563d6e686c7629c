"""Checks the audit log against itself and against the files beside it. Offline, and takes no lock."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runner.stores.records import chain
from runner.stores.records.chain import Event, Head, Line
from runner.system.files import read_if_present
from runner.system.text import count, one_line

ApprovalCheck = Callable[[Event, bytes], str | None]
SEAL = "plan.json"


@dataclass
class AuditResult:
    problems: list[str] = field(default_factory=list)
    events: int = 0
    head: str = ""
    notes: list[str] = field(default_factory=list)  # what a crash explains
    hashes: list[str] = field(default_factory=list, repr=False)  # of each event, in order


def check_audit(
    folder: Path, check_approval: ApprovalCheck | None = None, kept_files: bool = True
) -> AuditResult:
    """With `kept_files` False, only the chain is checked, which reads nothing but the log."""
    # Read before the log, which is written before them: a living runner then causes no false alarm.
    beside_log = _FilesBesideLog(folder) if kept_files else None
    files = _KeptFiles(folder, check_approval)
    result, head, torn = AuditResult(), Head(), False
    for line in chain.read_lines(folder):
        place = f"{folder / chain.LOG}:{line.number}"
        torn = line.is_torn
        if note := _note(line):
            result.notes.append(f"{place}: {note}")
        problems = [] if torn else list(_check_link(line, head))
        if line.event:
            head = chain.head_of(line.event)
            result.hashes.append(head.hash)
            if kept_files:
                problems += files.check(line.event)
        result.problems += (f"{place}: {one_line(problem)}" for problem in problems)
    result.problems += map(one_line, files.missing_bulky_files())
    result.events, result.head = len(result.hashes), head.hash
    if beside_log:
        result.problems += map(one_line, beside_log.check(result.hashes, head, torn, files))
    return result


def _check_link(line: Line, before: Head) -> Iterator[str]:
    event = line.event
    if event is None:
        yield "this line is not an event"
    # Only the canonical spelling counts, so that no two readers can understand a line differently.
    elif event["hash"] != chain.hash_of(event) or chain.encode(event).rstrip() != line.raw.rstrip():
        yield f"event {event['seq']} was edited: it does not match its hash"
    elif event["seq"] != before.seq + 1:
        yield f"event {event['seq']} stands where event {before.seq + 1} belongs: one was removed or moved"
    elif event["previous"] != before.hash:
        yield f"event {event['seq']} does not follow from the event before it, which was replaced"


def _note(line: Line) -> str | None:
    kind = line.event and line.event["event"]
    if line.is_torn:
        return "the last line is incomplete, as after a crash; the next start records that"
    if kind == "torn":
        return "an incomplete line was here, as after a crash"
    if kind == "lost":
        return "earlier events were deleted during a run, with the rest of the folder"
    return None


class _KeptFiles:
    """Follows the events, and holds each to its files and to the events before it."""

    def __init__(self, folder: Path, check_approval: ApprovalCheck | None) -> None:
        self._folder, self._check_approval = folder, check_approval
        self.paths: set[Path] = set()
        self.seals: set[str] = set()
        self._holds: dict[tuple[str, str], object] = {}  # the hash on show, by release and gate
        self._began_in_mid_run = False
        self._missing: dict[Path, int] = {}  # bulky files, and the last event that names each
        self._expired_before = 0
        self._last_sealed_at = 0  # nothing from here on can have expired

    def missing_bulky_files(self) -> Iterator[str]:
        """Known only at the end, since a later event may say that they have expired."""
        return (f"{path} is missing" for path, seq in self._missing.items() if seq >= self._expired_before)

    def check(self, event: Event) -> Iterator[str]:
        paths = chain.kept_paths(self._folder, event)
        for name, path in paths.items():
            if name in chain.BULKY and not path.exists() and chain.read_kept(path) is None:
                self._missing[path] = event["seq"]
            elif path not in self.paths:
                yield from _check_file(path, event["files"][name])
            self.paths.add(path)
        gate = (event["release"], str(event.get("gate")))
        match event["event"]:
            case "seal":
                self.seals.update(event["files"].values())
                self._last_sealed_at = event["seq"]
            case "hold":
                self._holds[gate] = event.get("sha256")
                if event.get("sha256") not in event["files"].values():
                    yield f"no HOLD-{gate[1]} with the recorded hash was kept"
            case "approval":
                yield from self._check_gate(event, gate, paths)
            case "expired" if isinstance(event.get("before"), int):
                self._expired_before = max(self._expired_before, min(event["before"], self._last_sealed_at))
            case "lost":
                self._began_in_mid_run = True
            case "start" if event.get("command") == "run":
                self._began_in_mid_run = False
            case "cut":
                yield f"the log had been cut back to here from event {event.get('lost_seq')}"

    def _check_gate(self, event: Event, gate: tuple[str, str], paths: dict[str, Path]) -> Iterator[str]:
        sha256, go_name = str(event.get("sha256")), f"GO-{gate[1]}"
        if self._holds.get(gate, sha256 if self._began_in_mid_run else None) != sha256:
            yield f"the approval of gate {gate[1]} does not follow a HOLD with its hash"
        if go_name not in paths:
            yield f"the approval of gate {gate[1]} kept no {go_name}"
        elif (go := chain.read_kept(paths[go_name])) is not None:
            if sha256.encode(errors="replace") not in go.lower():
                yield f"{paths[go_name]} does not contain the hash of its HOLD"
            elif problem := self._check_signatures(event, go):
                yield f"{paths[go_name]}: {problem}"

    def _check_signatures(self, event: Event, go: bytes) -> str | None:
        try:
            return self._check_approval(event, go) if self._check_approval else None
        except (LookupError, TypeError, ValueError, AttributeError):
            return "its event lacks the details that are needed to check a signature"


def _check_file(path: Path, sha256: str) -> Iterator[str]:
    data = chain.read_kept(path)
    if data is None:
        yield f"{path} is missing"
    elif hashlib.sha256(data).hexdigest() != sha256:
        yield f"{path} was edited or swapped: it does not match the recorded hash"


class _FilesBesideLog:
    """What lies beside the log, and would outlast the loss of its last events."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._noted = chain.noted_head(folder)
        self._kept = {path for path in folder.glob("releases/*/*") if chain.KEPT_NAME.fullmatch(path.name)}
        seal = read_if_present(folder / SEAL)
        self._seal = None if seal is None else hashlib.sha256(seal).hexdigest()

    def check(self, hashes: list[str], last: Head, torn: bool, files: _KeptFiles) -> Iterator[str]:
        noted = self._noted
        is_the_torn_line = torn and noted.seq == last.seq + 1
        if noted.seq and noted.hash not in hashes and not is_the_torn_line:
            yield (
                f"{self._folder / chain.HEAD}: the log once reached event {noted.seq}, which is not among "
                f"its {count(len(hashes), 'event')}: it was cut off or rewritten"
            )
        for path in sorted(self._kept - files.paths):
            yield f"{path}: no event names this file: its event was removed, or the file was added"
        if self._seal and self._seal not in files.seals:
            yield f"{self._folder / SEAL}: this is not a seal that the log knows"
