"""Each way to tamper with evidence/NAME/, and what the audit says of it."""

import json
import shutil

import pytest

from runner.stores.records import chain
from runner.stores.records.audit import AuditLog
from runner.stores.records.checking import check_audit
from tests.stores.records.logs import approve, hold, seal, start, whole_release


def lines(change):
    def tamper(folder):
        log = folder / "audit.jsonl"
        log.write_bytes(b"".join(change(log.read_bytes().splitlines(keepends=True))))

    return tamper


def replace(old, new):
    return lines(lambda rows: [row.replace(old, new) for row in rows])


def rehashed(row, **fields):
    event = json.loads(row) | fields
    return chain.encode(event | {"hash": chain.hash_of(event)})


def kept(folder, name):
    (path,) = folder.glob(f"releases/*/{name}.*")
    return path


def cut_with_its_note(folder):
    lines(lambda rows: rows[:4])(folder)
    (folder / "audit.head").unlink()


def cut_then_run(folder):
    lines(lambda rows: rows[:-1])(folder)
    start(AuditLog(folder))


BROKEN_CHAINS = {
    "edited": (replace(b"reviewer", b"somebody"), ":4: event 4 was edited"),
    "last edited": (replace(b'"exit_code":0', b'"exit_code":1'), ":9: event 9 was edited"),
    "format edited": (replace(b'"format":1', b'"format":2'), ":1: event 1 was edited"),
    "key doubled": (replace(b'"by":["r', b'"by":["x"],"by":["r'), ":4: event 4 was edited"),
    "rehashed": (lines(lambda r: [rehashed(r[0], user="x"), *r[1:]]), ":2: event 2 does not follow"),
    "removed": (lines(lambda r: r[:3] + r[4:]), ":4: event 5 stands where event 4 belongs"),
    "first removed": (lines(lambda r: r[1:]), ":1: event 2 stands where event 1 belongs"),
    "reordered": (lines(lambda r: [*r[:7], r[8], r[7]]), ":8: event 9 stands where event 8 belongs"),
    "repeated": (lines(lambda r: r + r[-1:]), ":10: event 9 stands where event 10 belongs"),
    "torn in the middle": (lines(lambda r: [*r[:3], r[3][:40] + b"\n", *r[4:]]), ":4: this line is not"),
    "wrong types": (lines(lambda r: [rehashed(r[0], files=[1]), *r[1:]]), ":1: this line is not an event"),
    "nested deeply": (lines(lambda r: [b"[" * 100_000 + b"\n", *r]), ":1: this line is not an event"),
}
BROKEN_FOLDERS = {
    "HOLD swapped": (lambda f: shutil.copy(kept(f, "HOLD-1"), kept(f, "HOLD-2")), "edited or swapped"),
    "GO swapped": (lambda f: shutil.copy(kept(f, "GO-1"), kept(f, "GO-2")), "edited or swapped"),
    "GO removed": (lambda f: kept(f, "GO-1").unlink(), "is missing"),
    "seal replaced": (lambda f: (f / "plan.json").write_text("{}"), "not a seal that the log knows"),
    "tail cut": (lines(lambda r: r[:-1]), "once reached event 9"),
    "tail cut to a stump": (lines(lambda r: [*r[:-2], b"{"]), "once reached event 9"),
    "tail rehashed": (lines(lambda r: [*r[:-1], rehashed(r[-1], exit_code=8)]), "once reached event 9"),
    "tail cut with its note": (cut_with_its_note, "no event names this file"),
    "tail cut before a start": (cut_then_run, "had been cut back to here from event 9"),
    "log deleted": (lambda f: (f / "audit.jsonl").unlink(), "once reached event 9"),
}


@pytest.mark.parametrize("case", BROKEN_CHAINS | BROKEN_FOLDERS)
def test_tampering_is_found(tmp_path, case):
    whole_release(tmp_path)
    tamper, expected = (BROKEN_CHAINS | BROKEN_FOLDERS)[case]
    assert check_audit(tmp_path).problems == []
    tamper(tmp_path)
    assert expected in "\n".join(check_audit(tmp_path).problems)
    assert bool(check_audit(tmp_path, kept_files=False).problems) == (case in BROKEN_CHAINS)


def test_a_flipped_bit_in_any_byte_of_an_event_is_found(tmp_path):
    log = AuditLog(tmp_path)
    start(log)
    whole = log.path.read_bytes()
    for at in range(len(whole) - 1):
        log.path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert check_audit(tmp_path, kept_files=False).problems, at


def test_a_copy_verifies_with_other_line_ends_and_stray_files(tmp_path):
    whole_release(tmp_path)
    replace(b"\n", b"\r\n")(tmp_path)
    for stray in (".DS_Store", "._GO-1.0123456789abcdef"):
        (kept(tmp_path, "GO-1").parent / stray).write_text("x")
    assert check_audit(tmp_path).problems == []


def test_repeats_unknown_events_and_an_older_seal_are_sound(tmp_path):
    log = AuditLog(tmp_path)
    seal(log, "r1", "One")
    log.append("seal", "r2", {"plan.json": b"killed before plan.json was written"})
    for _ in range(2):
        shown = hold(log, "r1", 1)
        approve(log, "r1", 1, shown, go=shown.upper().encode())
    log.append("from-the-future", "r1", colour="blue")
    assert check_audit(tmp_path).problems == []


@pytest.mark.parametrize(
    "record, expected",
    [
        (lambda log, shown: approve(log, "r1", 2, shown), "does not follow a HOLD"),
        (lambda log, shown: approve(log, "r2", 1, shown), "does not follow a HOLD"),
        (
            lambda log, shown: (hold(log, "r1", 1, "new"), approve(log, "r1", 1, shown)),
            "does not follow a HOLD",
        ),
        (lambda log, shown: approve(log, "r1", 1, shown, go=b"ok"), "does not contain the hash"),
        (lambda log, shown: log.append("approval", "r1", gate=1, sha256=shown), "kept no GO-1"),
        (
            lambda log, shown: log.append("hold", "r1", {"HOLD-1.txt": b"x"}, gate=1, sha256=shown),
            "no HOLD-1",
        ),
    ],
)
def test_a_sound_chain_may_record_an_unsound_approval(tmp_path, record, expected):
    log = AuditLog(tmp_path)
    record(log, hold(log, "r1", 1))
    (problem,) = check_audit(tmp_path).problems
    assert expected in problem


def test_each_approval_is_put_to_the_signature_check(tmp_path):
    whole_release(tmp_path)

    def check(event, go):
        return "bad signature" if event["gate"] == 2 and go == kept(tmp_path, "GO-2").read_bytes() else None

    (problem,) = check_audit(tmp_path, check).problems
    assert problem == f"{tmp_path}/audit.jsonl:6: {kept(tmp_path, 'GO-2')}: bad signature"
