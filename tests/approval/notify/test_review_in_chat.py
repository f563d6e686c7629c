"""The summary in the chat message, and review.html attached to it."""

import pytest

from tests.support.telegram import TOKEN

PAGE = '<p>Tide <ins>tables</ins> <a href="http://localhost:8081/tides/">é</a>'.encode()
SUMMARY = ("Pages: 1 changed", "Changed text on /: 🌊 twice [-a-]{+each+} day")


def test_the_message_has_the_changed_words_and_the_page_of_the_open_hold(site, telegram):
    site.show("waiting", 1, summary=SUMMARY, commit="3f2a9c1e07 Mend a typo", page=b"the first")
    site.end()
    for _ in range(2):  # a restart sends nothing again
        site.run("waiting", summary=SUMMARY, commit="3f2a9c1e07 Mend a typo", page=PAGE)
    [message], [attached] = telegram.messages, telegram.documents
    assert "\n".join(SUMMARY) in message.text and "Commit 3f2a9c1e07 Mend a typo" in message.text
    assert (attached.document, attached.reply_to, attached.silent) == (
        ("review.html", PAGE),
        message.id,
        True,
    )
    assert "HOLD-3 333333333333" in attached.text and telegram.answered["sendDocument"] == 2

    entities = next(sent["entities"] for method, sent in telegram.requests if method == "editMessageText")
    units = message.text.encode("utf-16-le")
    assert [
        (one["type"], units[2 * one["offset"] :][: 2 * one["length"]].decode("utf-16-le")) for one in entities
    ] == [
        ("bold", "Tide tables"),
        ("strikethrough", "a"),
        ("bold", "each"),
    ]


def test_long_lines_are_shortened_and_none_is_left_out(site, telegram):
    lines = (*(f"! Line {number} {'🌊' * 900}" for number in range(25)), "Changed text on /: [-a-]{+each+}")
    site.run("waiting", summary=lines, title="T" * 900, commit="c" * 900, preview_url="http://a/" + "p" * 480)
    [message] = telegram.messages
    assert all(f"! Line {number} 🌊" in message.text for number in range(25)) and lines[-1] in message.text


@pytest.mark.parametrize("leak", ["a DRAFT", "DR<ins>AFT</ins>", "&#68;RAFT", f"<a href='/{TOKEN}'>"])
def test_what_the_guard_blocks_reaches_the_chat_neither_in_the_summary_nor_in_the_page(
    site, telegram, capsys, leak
):
    site.run(
        "waiting", summary=("Pages: 1 new", f"New page: DRAFT {TOKEN}"), commit="DRAFT", page=leak.encode()
    )
    assert "Pages: 1 new\n[withheld by the content guard]" in telegram.messages[0].text
    assert not telegram.documents and "review.html is not attached" in capsys.readouterr().err
    assert "RAFT" not in str(telegram.requests) and TOKEN not in str(telegram.requests)


def test_a_guard_that_blocks_the_preview_link_costs_the_page_only_its_links(site, telegram):
    site.blocks = lambda text: "localhost" if "localhost" in text else None
    site.run("waiting", page=PAGE)
    assert telegram.documents[0].document[1] == PAGE.replace(b"http://localhost:8081", b"")


@pytest.mark.parametrize("trouble", ["no right", "too large", "lost reply"])
def test_a_page_that_cannot_be_sent_is_tried_once_and_costs_no_button(site, telegram, capsys, trouble):
    telegram.may_send_documents = trouble != "no right"
    telegram.largest_upload = 5000 if trouble == "too large" else telegram.largest_upload
    if trouble == "lost reply":
        telegram.lose_next_reply("sendDocument")
    for _ in range(2):
        site.run("waiting", page=PAGE * 100)
    assert list(telegram.messages[0].buttons) == ["Approve", "Reject"]
    assert capsys.readouterr().err.count("review.html may be missing") == 1
