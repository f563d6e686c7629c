"""`audit`, `history` and `report`."""

import json
import shutil
from html.parser import HTMLParser

import pytest

from runner.cli.records import audit, history, report
from runner.stores.records.audit import AuditLog
from runner.stores.records.checking import check_audit
from runner.stores.records.history import read_history
from runner.system import console
from runner.system.errors import BadInput, Mismatch
from tests.stores.records.logs import approve, hold, seal, start, whole_release

FIRST = "a1" * 12
MARKUP = '"><script src="https://example.org/x.js"></script>'


@pytest.fixture
def log(tmp_path):
    return whole_release(tmp_path / "evidence/blog")


@pytest.fixture
def printed_json(capsys, monkeypatch):
    """Ends a command that was called directly, as the entry point would."""

    def read():
        console.write_json({})
        monkeypatch.setattr(console, "_json", None)
        return json.loads(capsys.readouterr().out)

    monkeypatch.setattr(console, "_json", None)
    return read


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.words = set(), [], []
        self.feed(path.read_text())
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data.split()


def test_audit_takes_a_release_file_a_copy_or_the_log(log, tmp_path, printed_json):
    (tmp_path / "release.toml").write_text('name = "blog"\n')
    copy = shutil.copytree(log.folder, tmp_path / "copy")
    for file in (tmp_path / "release.toml", copy, copy / "audit.jsonl"):
        audit(file, as_json=True)
        head = list(log.events())[-1]["hash"]
        assert printed_json() == {
            "ok": True,
            "events": 9,
            "head": head,
            "problems": [],
            "notes": [],
        }


def test_a_folder_that_is_no_evidence_does_not_pass(tmp_path):
    with pytest.raises(BadInput, match=r"holds no audit\.jsonl"):
        audit(tmp_path)


def test_only_a_head_from_elsewhere_shows_a_careful_cut(log, capsys, printed_json):
    *_, kept, last = (event["hash"] for event in log.events())
    audit(log.folder, head=[kept, last[:12].upper()])
    log.path.write_text("".join(log.path.read_text().splitlines(keepends=True)[:-1]))
    (log.folder / "audit.head").unlink()
    audit(log.folder, head=[kept])
    capsys.readouterr()
    with pytest.raises(Mismatch, match=f"no event has the hash {last}"):
        audit(log.folder, head=[last], as_json=True)
    assert printed_json()["ok"] is False
    with pytest.raises(BadInput, match="not a hash"):
        audit(log.folder, head=[""])


def test_audit_finds_an_approval_that_its_signer_did_not_sign(log):
    shown = hold(log, FIRST, 3)
    approve(log, FIRST, 3, shown, method="signature", signers={"reviewer": "ssh-ed25519 AAAA"})
    with pytest.raises(Mismatch, match="GO-3"):
        audit(log.folder)


def test_history_lists_outcomes_and_each_approval_once(log, capsys, printed_json):
    seal(log, "b2", "Second\npost")
    for _ in range(2):
        approve(log, "b2", 1, hold(log, "b2", 1), method="auto", by=[])
    approve(log, "b2", 3, hold(log, "b2", 3), method="telegram", by=["telegram:1111"], note="fine")
    log.append("outcome", "b2", outcome="cancelled", by="telegram:2222", cause="a typo")
    history(log.folder, as_json=True)
    releases = printed_json()["releases"]
    assert [(r["release"], r["outcome"], r["approvers"], len(r["approvals"])) for r in releases] == [
        (FIRST, "live", ["reviewer"], 2),
        ("b2", "cancelled", ["telegram:1111"], 2),
    ]
    history(log.folder)
    title, auto, tap, outcome = capsys.readouterr().out.splitlines()[-4:]
    assert title.endswith("UTC  b2  cancelled  Second\\npost")
    assert auto.endswith("auto") and tap.endswith("telegram:1111 (telegram)  fine")
    assert outcome == "  cancelled by telegram:2222: a typo"


def test_a_release_that_a_later_seal_replaced_is_abandoned(log):
    for release in ("b2", "c3"):
        seal(log, release, "Draft")
    assert [(one.outcome, one.state) for one in read_history(log.events()).releases[1:]] == [
        ("unfinished", "abandoned"),
        ("unfinished", "unfinished"),
    ]


def test_history_warns_of_a_damaged_log(log, capsys):
    log.path.write_text(log.path.read_text().replace("reviewer", "somebody"))
    history(log.folder)
    assert "damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    "events, codes",
    [
        (["run", "run", 0], [None, 0]),
        (["run", "rollback", 5, 0], [5, 0]),
        (["run", "rollback", 0], [None, 0]),
        ([3, "seal", 0, "run"], [0, None]),
    ],
)
def test_each_end_goes_to_its_own_start(tmp_path, events, codes):
    log = AuditLog(tmp_path)
    for event in events:
        start(log, command=event) if isinstance(event, str) else log.append("end", "", exit_code=event)
    assert [start.exit_code for start in read_history(log.events()).starts] == codes


def test_the_report_shows_starts_approvals_and_causes(log):
    start(log)
    start(log)
    log.append("phase", FIRST, phase="verify")
    causes = [{"cause": "the query is lost", "count": 4758, "examples": ["https://example.org/a?v=1"]}]
    log.append("sweep", FIRST, of="candidate", checked=80000, failed=4758, unknown=0, causes=causes)
    log.append("end", FIRST, exit_code=6, cause="many URLs failed")
    report(log.folder)
    text = Page(log.folder / "report.html").text
    for expected in (
        "The chain and its kept files verify",
        "Done 1 Killed 1 Verification failed 1",
        "Verification failed in verify",
        "Approved by GO file reviewer",
        f"HOLD-2 of {FIRST}",
        "80,000 URLs checked 4,758 failed",
        "4,758 the query is lost https://example.org/a?v=1",
    ):
        assert expected in text
    assert check_audit(log.folder).problems == []


@pytest.mark.parametrize(
    "value", [MARKUP, None, 7, [MARKUP, 1, {"count": "x"}], {MARKUP: 1}, "\udcff"], ids=ascii
)
def test_any_field_stays_text(tmp_path, value):
    log = AuditLog(tmp_path)
    keys = "command user host resume_at title base gate sha256 method by note reason what summary phase"
    keys += " of checked failed unknown causes source to cause outcome exit_code"
    for kind in ("start", "seal", "phase", "hold", "approval", "ignored", "write", "sweep", "switch"):
        log.append(kind, MARKUP, {"HOLD-1.txt": MARKUP.encode()}, **dict.fromkeys(keys.split(), value))
    for kind in ("rollback", "outcome", "end", "unknown"):
        log.append(kind, MARKUP, **dict.fromkeys(keys.split(), value))
    history(tmp_path)
    report(tmp_path)
    page = Page(tmp_path / "report.html")
    assert MARKUP in page.text
    assert "script" not in page.tags
    assert all(address.startswith(("#", "data:")) for address in page.addresses)


def test_the_report_shows_neither_a_swapped_file_nor_a_secret(log, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2-hunter2")
    hold(log, FIRST, 3, "token hunter2-hunter2")
    next(log.folder.glob("releases/*/HOLD-1.*")).write_text("forged evidence")
    report(log.folder, output=tmp_path / "out/page.html")
    text = Page(tmp_path / "out/page.html").text
    assert "The audit found 1 problem" in text and "token [masked]" in text
    assert "forged evidence" not in text


def test_the_report_replaces_no_other_kind_of_file(log):
    with pytest.raises(BadInput, match="not an HTML file"):
        report(log.folder, output=log.path)


def test_the_gates_of_a_script_are_listed(tmp_path, capsys):
    log = AuditLog(tmp_path)
    approve(log, "", 7, hold(log, "", 7))
    history(tmp_path)
    assert capsys.readouterr().out.startswith("Gates of a script\n  gate 7")


def test_an_approval_without_its_facts_is_a_problem_and_no_crash(log):
    shown = hold(log, FIRST, 3)
    log.append("approval", FIRST, {"GO-3": shown.encode()}, gate=3, sha256=shown, signers=7)
    with pytest.raises(Mismatch, match="lacks the details"):
        audit(log.folder)
