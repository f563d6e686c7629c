"""Levels, excuses, the cache, and lines that depend on the facts alone."""

import os
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runner.checks.site.findings import ServerQuestion
from runner.checks.site.questions import ask
from runner.checks.site.verdict import SiteVerdict
from runner.checks.sweep.exchange import Reply
from runner.release.settings.inspect import InspectConfig
from runner.system.errors import Refused
from tests.checks.site.builds import HOME, build, found, inspected, page, verdict

OLD = {f"p{n}.html": page(f'<a href="/p{n + 1}.html#x">a</a>') for n in range(150)} | HOME
NEW = {**OLD, "p7.html": page("<img src=/x.png>")}
BROKEN = {"index.html": page("<img src=/x.png>"), "old/a.html": page("<img src=/x.png><img src=/y.png>")}


def test_a_level_can_be_set():
    assert found(NEW, OLD, levels={"missing_asset": "person"}) == ["person missing_asset /x.png"]
    assert found(NEW, OLD, levels={"missing_asset": "off"}) == []


@pytest.mark.parametrize(
    ("kind", "path", "left"),
    [
        ("missing_asset", "/x.png", ["/y.png"]),
        ("missing_asset", "/old/*", ["/x.png"]),
        ("missing_asset", "/?.png", ["/x.png", "/y.png"]),
        ("broken_link", "*", ["/x.png", "/y.png"]),
    ],
)
def test_an_excuse_names_the_page_or_what_it_lacks(kind, path, left):
    judged = verdict(BROKEN, allow=[{"kind": kind, "path": path, "reason": "The archive is frozen"}])
    assert [one.finding.subject for one in judged.judged] == left
    assert ("The archive is frozen" in "".join(judged.concerns().evidence)) == (len(left) == 1)


def test_what_a_server_may_answer_blocks_only_once_the_candidate_has_not():
    inspection = inspected(NEW, OLD)
    judge = partial(SiteVerdict, inspection, InspectConfig(), blocks=lambda text: None)
    early = judge(is_final=False).concerns()
    assert not early.blocks and "unless the candidate answers it" in early.warnings[0]
    assert judge().concerns().blocks
    assert judge(inspection.questions).judged == []


def test_findings_that_are_not_shown_still_change_the_lines():
    def lines(last):
        links = "".join(f'<a href="/{name}">a</a>' for name in [*"abcdef", last])
        return verdict({"index.html": page(links)}).concerns().needs_person

    assert len(lines("y")) == 6 and lines("y")[:5] == lines("z")[:5] and lines("y") != lines("z")


def test_a_release_parses_only_what_changed_and_says_the_same(tmp_path):
    verdict(OLD, None, tmp_path)
    new, old = build(NEW), build(OLD)
    inspected(new, old, tmp_path)
    assert (new.files.read, old.files.read) == (["p7.html"], [])
    assert repr(verdict(NEW, OLD, tmp_path).concerns()) == repr(verdict(NEW, OLD).concerns())
    verdict(HOME, None, tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_base_that_could_not_be_read_is_not_remembered_so(tmp_path):
    assert not verdict(NEW, build(OLD, unreadable=OLD), tmp_path).concerns().blocks
    assert verdict(NEW, OLD, tmp_path).concerns().blocks


def test_a_page_edited_since_it_was_hashed_is_refused():
    with pytest.raises(Refused, match=r"p7\.html has changed"):
        inspected(build(NEW, unreadable={"p7.html"}), OLD)


@pytest.mark.parametrize("damage", ["swapped", "cut", "writable", "pipe", "link"])
def test_a_doubtful_cache_entry_is_not_believed(tmp_path, damage):
    cache = tmp_path / "cache"
    verdict(OLD, None, cache)
    before = set(cache.iterdir())
    expected = repr(verdict(NEW, OLD, cache).concerns())
    (entry,) = set(cache.iterdir()) - before
    if damage in ("swapped", "cut"):
        entry.write_bytes(min(before).read_bytes() if damage == "swapped" else entry.read_bytes()[:-9])
    elif damage == "writable":
        entry.chmod(0o664)
    else:
        moved = entry.rename(tmp_path / "moved")
        os.mkfifo(entry) if damage == "pipe" else entry.symlink_to(moved)
    new = build(NEW)
    inspected(new, OLD, cache)
    assert new.files.read == ["p7.html"]
    assert repr(verdict(NEW, OLD, cache).concerns()) == expected


@pytest.mark.root
def test_nor_is_an_entry_of_another_account(tmp_path):
    verdict(HOME, None, tmp_path)
    os.chown(next(tmp_path.iterdir()), 1, 1)
    new = build(HOME)
    inspected(new, None, tmp_path)
    assert new.files.read == ["index.html"]


SCRAPS = st.sampled_from([
    '<a href="', '<img srcset="', '<base href="', '<link rel=canonical href="', '">', "//", "http://", "/",
    "..", "[", "]", ":", "%", "%00", "%ff", "#", "?", "@", "\\", "\n", "\0", "é", "\u2028", "x", ".", " ",
    "url(", ")", "\\d800 ", "<style>", "import('./", "'", "<script type=module>", "Sitemap: ", "Disallow: ",
    "User-agent: *",
])  # fmt: skip
TEXTS = st.lists(SCRAPS, max_size=14).map("".join)


@settings(max_examples=200)
@given(st.tuples(TEXTS, TEXTS, TEXTS))
@example(("", r"a { b: \d800 url(c) \00DFFFa(d) }", ""))
def test_no_text_crashes_a_check_or_breaks_a_line(texts):
    files = dict(zip(("index.html", "a.3f2a9c1e.css", "robots.txt"), texts, strict=True))
    files["index.html"] = "<link rel=manifest href=/a.webmanifest>" + texts[0]
    files["a.webmanifest"] = r'{"icons": [{"src": "\ud800"}]}'
    judged = verdict(files)
    concerns = judged.concerns()
    assert all(line.isprintable() for line in concerns.needs_person + concerns.warnings + concerns.evidence)
    assert len(judged.to_json()) == len(judged.judged)
    assert found(files, files) == []


PAGE_FOR_ANYTHING = Reply(200, "text/html", "ab")


@pytest.mark.parametrize(
    ("outcome", "for_anything", "answers"),
    [
        (Reply(200, "image/png", "cd"), Reply(404), {"page", "asset", "anything"}),
        (Reply(200, "text/html", "cd"), PAGE_FOR_ANYTHING, {"page", "anything"}),
        (PAGE_FOR_ANYTHING, PAGE_FOR_ANYTHING, {"page"}),
        (Reply(401), Reply(404), {"page", "asset", "anything"}),
        (Reply(401), Reply(401), set()),
        (Reply(410), Reply(404), {"anything"}),
        (Reply(404), Reply(404), set()),
        (Reply(500), Reply(404), set()),
        (Reply(0), Reply(404), set()),
    ],
)
def test_what_counts_as_a_servers_answer(outcome, for_anything, answers):
    questions = [ServerQuestion("/x", wants, False, False) for wants in ("page", "asset", "anything")]
    answered, unknown = ask(lambda paths: dict.fromkeys(paths, for_anything) | {"/x": outcome}, questions, "")
    assert {question.wants for question in answered} == answers
    assert bool(unknown) == (outcome.status == 0)
