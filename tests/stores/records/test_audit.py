"""Appending: whatever happens to the writer or the disk, the folder verifies."""

import errno
import json
import os
import resource
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from runner.stores.records import chain
from runner.stores.records.audit import AuditLog
from runner.stores.records.checking import check_audit
from runner.system.errors import Refused
from tests.stores.records.logs import approve, hold, sha256, start, whole_release

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def kinds(log):
    return [event["event"] for event in log.events()]


def fork(action):
    if pid := os.fork():
        return pid
    code = 1
    try:
        code = action() or 0
    finally:
        os._exit(code)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_an_event_is_one_line_that_hashes_as_documented(tmp_path):
    log = AuditLog(tmp_path / "new/blog")
    first = log.append("start", "", command="run")
    second = log.append("hold", "r1", {"HOLD-1.txt": b"plan"}, gate=1, where=Path("/srv"), note="é\n\udcff")
    event = json.loads(log.path.read_text().splitlines()[1])
    assert event.pop("hash") == second
    assert sha256(json.dumps(event, sort_keys=True, separators=(",", ":")).encode()) == second
    assert event.pop("time").endswith("Z")
    assert event == {
        "format": 1,
        "seq": 2,
        "previous": first,
        "event": "hold",
        "release": "r1",
        "files": {"HOLD-1.txt": sha256(b"plan")},
        "gate": 1,
        "where": "/srv",
        "note": "é\n\udcff",
    }


def test_other_bytes_never_overwrite_and_the_same_are_kept_once(tmp_path):
    log = AuditLog(tmp_path)
    for data in (b"one", b"two", b"one"):
        log.append("seal", "r1", {"plan.json": data})
    kept = {path: path.read_bytes() for path in tmp_path.glob("releases/r1/*")}
    assert kept == {log.kept_path("r1", "plan.json", data): data for data in (b"one", b"two")}


@pytest.mark.parametrize(
    "text", ["../../up", "/etc/x", "..", ".", "", "a b/ü.tar.gz", "x.", "n" * 400, "a\0b"]
)
def test_any_name_is_kept_inside_the_folder(tmp_path, text):
    log = AuditLog(tmp_path / "blog")
    log.append("write", text, {text: b"transcript"})
    kept = log.kept_path(text, text, b"transcript")
    assert kept.resolve().parents[1] == tmp_path / "blog/releases"
    assert kept.read_bytes() == b"transcript"
    assert chain.KEPT_NAME.fullmatch(kept.name)
    assert check_audit(log.folder).problems == []


def test_secrets_are_masked_in_fields_but_files_and_signed_facts_are_exact(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", 'pass"word-é')
    log = AuditLog(tmp_path)
    log.append("end", "r1", {"GO-1": b"x"}, causes=[{"cause": 'bad pass"word-é'}])
    log.append("approval", "r1", {"GO-1": 'pass"word-é'.encode()}, name='pass"word-é')
    end, approval = log.events()
    assert end["causes"] == [{"cause": "bad [masked]"}]
    assert approval["name"] == chain.kept_paths(tmp_path, approval)["GO-1"].read_text() == 'pass"word-é'


def test_a_field_cannot_replace_one_of_the_chain(tmp_path):
    with pytest.raises(TypeError, match="previous"):
        AuditLog(tmp_path).append("start", "", previous="x")


@pytest.mark.parametrize("torn", [b"{", b'{"event":"wri', b'{"cause":"\xc3', b"\0" * 70_000], ids=len)
@pytest.mark.parametrize("earlier", [0, 2])
def test_a_torn_line_verifies_and_is_recorded(tmp_path, torn, earlier):
    log = AuditLog(tmp_path)
    for _ in range(earlier):
        start(log)
    with log.path.open("ab") as file:
        file.write(torn)
    before = check_audit(tmp_path)
    assert (before.problems, before.events, len(before.notes)) == ([], earlier, 1)
    start(AuditLog(tmp_path))
    *_, record, last = map(json.loads, log.path.read_bytes().splitlines())
    assert (record["event"], record["size"], last["event"]) == ("torn", len(torn), "start")
    assert record["text"] == torn.decode(errors="replace")[:2000]
    assert check_audit(tmp_path).problems == []


@pytest.mark.parametrize("lost, ending", [(1, ["end", "start"]), (20, ["torn", "start"])])
def test_the_last_line_may_lose_its_end(tmp_path, lost, ending):
    log = whole_release(tmp_path)
    log.path.write_bytes(log.path.read_bytes()[:-lost])
    assert check_audit(tmp_path).problems == []
    start(log)
    assert kinds(log)[-2:] == ending
    assert check_audit(tmp_path).problems == []


def test_a_kill_at_any_system_call_verifies_and_heals(tmp_path):
    def append_until_killed(log, calls):
        def profile(frame, what, function):
            is_system_call = what == "c_call" and (
                function.__module__ in ("posix", "io", "_io") or function.__name__ in ("write", "truncate")
            )
            if is_system_call and function.__name__ != "fspath" and next(calls) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(profile)
        log.append("write", "r1", {"one.log": b"1", "two.log": b"2"})

    seen = set()
    for point in count():
        log = AuditLog(tmp_path / str(point))
        start(log)
        with log.path.open("ab") as file:
            file.write(b"\0" * 20_000)  # longer than its record
        code = exit_code(fork(lambda: append_until_killed(log, count(-point))))  # noqa: B023
        assert check_audit(log.folder).problems == [], point
        start(log)
        assert check_audit(log.folder).problems == [], point
        assert "torn" in kinds(log)
        assert sorted(path.name for path in log.folder.glob("*.*")) == ["audit.head", "audit.jsonl"]
        seen.add((code, "write" in kinds(log), len(list(log.folder.glob("releases/r1/*")))))
        if code >= 0:
            break
    assert seen == {(-9, False, 0), (-9, True, 2), (0, True, 2)}


@pytest.mark.parametrize("room, size", [(0, 1), (30, 1), (30, 100_000)])
def test_a_full_disk_raises_and_does_no_damage(tmp_path, room, size):
    log = whole_release(tmp_path)

    def append_without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (log.path.stat().st_size + room,) * 2)
        with pytest.raises(OSError) as raised:
            log.append("write", "r2", {"step.log": b"x" * size})
        assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, str(log.path))

    assert exit_code(fork(append_without_room)) == 0
    assert check_audit(tmp_path).problems == []
    log.append("write", "r2", {"step.log": b"x" * size})
    assert kinds(log).count("write") == 1
    assert check_audit(tmp_path).problems == []


def test_processes_and_threads_share_a_log_while_it_is_audited(tmp_path):
    def write(writer):
        log = AuditLog(tmp_path)
        with ThreadPoolExecutor(3) as threads:
            list(
                threads.map(lambda n: log.append("write", "r1", {"log": f"{writer} {n}".encode()}), range(15))
            )

    writers = [fork(lambda writer=writer: write(writer)) for writer in range(3)]
    for pid in writers:
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            assert check_audit(tmp_path).problems == []
        assert exit_code(pid) == 0
    result = check_audit(tmp_path)
    assert (result.problems, result.events) == ([], 45)


def test_the_folder_may_be_deleted_while_a_gate_is_open(tmp_path):
    log = AuditLog(tmp_path / "blog")
    shown = hold(log, "r1", 1)
    head = check_audit(log.folder).head
    shutil.rmtree(log.folder)
    approve(log, "r1", 1, shown)
    assert kinds(log) == ["lost", "approval"]
    assert next(log.events())["lost_head"] == head
    assert check_audit(log.folder).problems == []


def test_the_folder_may_be_deleted_in_mid_append(tmp_path, monkeypatch):
    log, sync = AuditLog(tmp_path / "blog"), os.fsync
    start(log)

    def delete_once(descriptor):
        monkeypatch.setattr(os, "fsync", sync)
        shutil.rmtree(log.folder)

    monkeypatch.setattr(os, "fsync", delete_once)
    head = log.append("end", "r1")
    result = check_audit(log.folder)
    assert (kinds(log), result.problems, result.head) == (["lost", "end"], [], head)


def test_appending_reads_only_the_end(tmp_path, monkeypatch):
    log, read, amounts = AuditLog(tmp_path), os.pread, []
    for _ in range(3):
        log.append("write", "r1", summary="x" * 200_000)
    start(log)
    monkeypatch.setattr(os, "pread", lambda *arguments: amounts.append(arguments[1]) or read(*arguments))
    start(log)
    assert 0 < sum(amounts) < 20_000
    assert check_audit(tmp_path).problems == []


def test_a_damaged_log_still_takes_a_rollback_and_stays_damaged(tmp_path):
    log = whole_release(tmp_path)
    with log.path.open("ab") as file:
        file.write(b"garbage\n")
    start(log, command="rollback")
    assert check_audit(tmp_path).problems == [f"{log.path}:10: this line is not an event"]


def test_a_newer_format_is_refused(tmp_path):
    log = AuditLog(tmp_path)
    log.path.write_text('{"format": 2}\n')
    for action in (lambda: start(log), lambda: check_audit(tmp_path)):
        with pytest.raises(Refused, match="format 2"):
            action()
    assert log.path.read_text() == '{"format": 2}\n'
