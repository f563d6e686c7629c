"""A change that was undone is known again when it returns, and nothing else is taken for it."""

import hashlib

import pytest

from runner.approval.review.comparing import compare
from runner.machine import undone
from runner.machine.ledger import Move, Undone
from runner.release import difference
from runner.release.release import File, Mapping, Release
from runner.stores.contents.reader import Folder, Reader
from tests.machine.test_going_back import A_LIVE, B_LIVE, B_ROLLED_BACK, TO_B
from tests.machine.test_rollback import moved
from tests.machine.world import A, B, C
from tests.support.sites import write_files

BUNDLE = "assets/app-0a1b2c3d.js"


def bundle(price, word, name):
    return {BUNDLE: "", f"assets/app-{name}.js": f"show({{price: {price}}}); more(); greet('{word}')"}


def site(price="10", sidebar="Home", story="Once upon a time", unit="euros a month", **more):
    texts = {"prices": f"It costs {price} {unit}.</p><p>{story}", "about": "About us", "index": "Hello"}
    pages = {f"{name}.html": f"<nav>{sidebar}</nav><p>{text}</p>" for name, text in texts.items()}
    others = {"data.json": "{}", "feed.xml": price + story, **bundle(10, "hello", "0a1b2c3d")}
    return {**pages, **others, **{name.replace("_", "."): text for name, text in more.items()}}


@pytest.fixture
def warnings(tmp_path_factory):
    def built(files):
        redirect = files.get("redirect")
        files = {name: text for name, text in sorted(files.items()) if name != "redirect" and text}
        tree = {
            name: File(hashlib.sha256(text.encode()).hexdigest(), len(text)) for name, text in files.items()
        }
        folder = write_files(tmp_path_factory.mktemp("site"), files)
        mappings = (Mapping("/old", redirect, 301),) if redirect else ()
        return Release(tree, mappings=mappings), Reader(tree, [Folder(folder, tree)])

    def changes(files):
        (old, read_old), (new, read_new) = built(site()), built(files)
        found = compare(old, read_old, new, read_new, live_url="https://a.example", blocks=lambda _: False)
        return undone.changes_of(new, difference.compare(old, new), found)

    return lambda ending, first, then: undone.warnings(Undone("B", ending), changes(first), changes(then))


@pytest.mark.parametrize("ending", ["rejected", "rolled_back"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"price": "99"}, "{+99+}"),
        ({"sidebar": "All for 99"}, "on /"),
        ({"draft_html": "<p>Not yet"}, "draft.html"),
        ({"data_json": '{"price": 99}'}, "data.json"),
        ({"terms_pdf": "%PDF"}, "terms.pdf"),
        ({"data_json": ""}, "the drop of data.json"),
        ({"redirect": "/wrong"}, "/wrong"),
    ],
)
def test_a_change_is_known_again_beside_others(warnings, ending, change, named):
    (line,) = warnings(ending, site(**change), site(**change, story="Long ago"))
    assert line.startswith(f"{ending.replace('_', ' ')} before") and named in line and "ago" not in line
    assert warnings(ending, site(**change), site(story="Long ago")) == []


def test_an_edit_is_known_again_when_the_next_word_changes_too(warnings):
    assert warnings("rolled_back", site("99"), site("99", unit="dollars a month"))
    assert not warnings("rolled_back", site("99"), site("199"))


def test_a_removal_is_known_again_when_other_words_take_its_place(warnings):
    assert warnings("rolled_back", site(unit="euros"), site(unit="euros only"))


def test_a_change_is_known_again_in_a_bundle_with_another_name(warnings):
    wrong = site(**bundle(99, "hello", "1111aaaa"))
    (line,) = warnings("rolled_back", wrong, site(**bundle(99, "welcome", "2222bbbb")))
    assert line.startswith("rolled back before") and "{+99+}" in line
    assert warnings("rolled_back", wrong, site(**bundle(10, "welcome", "2222bbbb"))) == []


def test_a_file_whose_edits_cannot_be_read_may_still_hold_the_change(warnings):
    (line,) = warnings("rolled_back", site(data_json="[99]"), site(data_json="[99, 5]"))
    assert line == "changed again, and may still hold what was rolled back: data.json (release B)"


def test_a_corrected_release_is_not_blamed_for_its_sidebar(warnings):
    news = {"sidebar": "Home, News", "sitemap_xml": "<urlset/>"}
    assert warnings("rejected", site("99", **news), site("12", **news)) == []
    (line,) = warnings("rejected", site(post_html="<p>Teh", **news), site(post_html="<p>The", **news))
    assert line == "new in a release that was rejected, and changed since: post.html (release B)"


def test_a_person_undoes_each_release_that_a_rollback_passes_and_a_failed_sweep_undoes_none():
    c_live = moved(B_LIVE, Move("switch", B, C))
    assert [one.release for one in moved(c_live, Move("rollback", C, A)).undone] == ["B", "C"]
    assert [one.release for one in B_LIVE.moved_by_hand(A, 1).undone] == ["B"]
    assert moved(B_LIVE, Move("rollback", B, A, failure="a page is missing")).undone == ()
    assert moved(A_LIVE.begun(TO_B, 1), Move("rollback", B, A)).undone == ()  # it never arrived
    assert moved(B_ROLLED_BACK, TO_B).undone == ()
