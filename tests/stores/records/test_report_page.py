"""report.html, in a real Chromium at the size of a phone."""

import pytest

from runner.cli.records import report
from runner.stores.records.audit import AuditLog
from tests.stores.records.logs import approve, hold, start

RELEASES = {"a1" * 12: "Mend the tide table", "b2" * 12: "Add a post on fog", "c3" * 12: "Darken the theme"}


def three_releases_and_a_rollback(folder):
    log, base = AuditLog(folder), None
    for (release, subject), person in zip(RELEASES.items(), ("writer", "editor", "writer"), strict=True):
        start(log, release)
        receipt = {"commit": release[::-1], "subject": subject, "built": True, "dirty": False}
        diff = {"review.diff": f"The diff of {subject}".encode()}
        log.append("seal", release, diff, base=base, title="Harbour", receipt=receipt)
        for gate in (1, 2, 3, 4):
            who = {"by": [person]} if gate == 3 else {"method": "auto", "by": ["auto"]}
            approve(log, release, gate, hold(log, release, gate), **who)
        log.append("switch", release, source=base, to=release, cause=None)
        log.append("outcome", release, outcome="live", cause="")
        log.append("end", release, exit_code=0, cause="")
        before, base = base, release
    log.append("start", release, command="rollback", user="operator", host="web1")
    log.append("rollback", release, source=release, to=before, cause=None)
    log.append("outcome", release, outcome="rolled_back", cause="on request")
    log.append("end", release, exit_code=0, cause="")
    report(folder)
    return folder / "report.html"


@pytest.mark.browser
def test_a_phone_shows_who_approved_and_who_rolled_back_and_a_keyboard_opens_the_diff(chromium, tmp_path):
    with chromium.new_context(viewport={"width": 360, "height": 740}, is_mobile=True) as phone:
        tab = phone.new_page()
        tab.goto(three_releases_and_a_rollback(tmp_path / "blog").as_uri())
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert tab.locator("dd").all_inner_texts() == ["3", "1", "4", "3"]
        assert tab.inner_text("header .verdict strong") == "Live now: Add a post on fog"
        assert tab.inner_text("header .verdict p") == "Approved by editor"
        who, where = tab.locator(".rollback p").all_inner_texts()
        assert who.startswith("By operator 20")
        assert where == "From Darken the theme c3c3c3c3c3c3 to Add a post on fog b2b2b2b2b2b2"
        assert tab.locator("h3").all_inner_texts() == list(RELEASES.values())[::-1]
        assert all(title.bounding_box()["height"] < 40 for title in tab.locator("h3").all())
        for _ in range(20):
            tab.keyboard.press("Tab")
            if tab.evaluate("document.activeElement.innerText") == "The full diff":
                break
        tab.keyboard.press("Enter")
        assert tab.get_by_text("The diff of Darken the theme").is_visible()
