import pytest

from runner.checks.browser.choosing import pages_to_load
from runner.checks.browser.page_loads import (
    BLANK,
    PageResult,
    failed_request,
    judge_pages,
    uncaught_error,
)
from runner.checks.guard.guard import Guard
from runner.release.changes.comparison import WITHHELD
from runner.release.settings.trials import BrowserAllowance
from tests.checks.browser.jobs import job_for
from tests.support.sites import write_files


def site(footer="Harbour"):
    def page(layout, words):
        return (
            f"<link rel=stylesheet href=/a.css><body class='{layout}'><p>{words}</p><footer>{footer}</footer>"
        )

    posts = {f"posts/{n}/index.html": page(f"post post-{n}", f"Post {n}") for n in range(40)}
    others = {"index.html": page("home", "Home"), "posts/map/index.html": page("wide", "Map")}
    return posts | others | {"a.css": "p { color: red }"}


def chosen(folder, new, **settings):
    return pages_to_load(
        job_for(write_files(folder / "old", site()), write_files(folder / "new", new), **settings)
    )


def test_only_edited_pages_join_the_named_ones(tmp_path):
    edits = {"posts/7/index.html": site()["posts/7/index.html"] + "More", "café.html": "new", "a.png": "new"}
    edits["posts/8/index.html"] = site()["posts/8/index.html"].replace(
        "Post 8", "<a href=/café.html>Post 8</a>"
    )
    home, named, *edited = chosen(tmp_path, site() | edits, pages=["/app/"])
    assert (home, named, sorted(edited)) == ("/", "/app/", ["/caf%C3%A9.html", "/posts/7/"])


@pytest.mark.parametrize("new", [site() | {"a.css": "p { color: blue }"}, site(footer="Marina")])
def test_a_shared_style_or_template_brings_one_page_of_each_layout(tmp_path, new):
    picked = chosen(tmp_path, new)
    assert len(picked) == 3 and "/posts/map/" in picked and picked == chosen(tmp_path, new)


def test_a_page_that_did_not_change_stands_for_none_that_did(tmp_path):
    new = site(footer="Marina") | {name: site()[name] for name in ("index.html", "posts/0/index.html")}
    assert len(chosen(tmp_path, new, pages=["/posts/0/"])) == 4


def test_many_edits_are_bounded_and_leave_room_for_the_layouts(tmp_path):
    edits = {name: text + name for name, text in site().items() if "map" not in name}
    picked = chosen(tmp_path, site() | edits, sample=4)
    assert len(picked) == 5 and "/posts/map/" in picked


@pytest.mark.parametrize(
    "before, after",
    [
        ("TypeError: e.map is not a function", "TypeError: Qt.map is not a function"),
        ("Error: no /assets/index-B3x_9aQ-.js here", "Error: no /assets/index-Dk2mZZpa.js here"),
        ("Error: bad /main.3f9a1c77.min.js", "Error: bad /main.90ab12cd.min.js"),
    ],
)
def test_a_rebuild_does_not_make_an_old_error_new(before, after):
    assert uncaught_error(before) == uncaught_error(after)


def test_different_faults_stay_different():
    errors = [
        "TypeError: e.map is not a function",
        "TypeError: e.sort is not a function",
        "Error: #418",
        "Error: #423",
    ]
    assert len({uncaught_error(message) for message in errors}) == len(errors)
    paths = ["/logo.png", "/icon.png", "/assets/About-B3x_9aQa.js", "/assets/Home-B3x_9aQa.js"]
    assert len({failed_request(path, "answers 404") for path in paths}) == len(paths)


def test_times_and_random_ids_stay_out_of_the_evidence_and_a_message_stays_one_line():
    first = uncaught_error("Error: job 6f1d3c52-8a0e-5b7c-9d41-2e6b0c7a9f13 at 1790000000123 \x1b[2J\nGO")
    second = uncaught_error("Error: job 0a0d3c52-1111-5b7c-9d41-2e6b0c7a9fff at 1790000009999 \x1b[2J\nGO")
    assert first.text == second.text == r"uncaught Error: job # at # \x1b[2J"


def test_a_script_of_another_host_excuses_only_what_it_could_explain():
    def level(fault, refused_on_live):
        page = PageResult(
            "/", frozenset({fault}), refused=frozenset({"cdn"}), refused_on_live=refused_on_live
        )
        found = judge_pages([page], [], Guard(None).blocks)
        return "blocks" if found.blocks else "person" if found.needs_person else None

    same, none = frozenset({"cdn"}), frozenset()
    assert level(BLANK, same) == level(uncaught_error("TypeError: x is null"), same) == "blocks"
    assert level(BLANK, none) == level(uncaught_error("ReferenceError: $ is not defined"), same) == "person"
    assert level(failed_request("/a.js", "answers 404"), none) == "blocks"


def test_an_allowance_excuses_its_finding_on_its_pages_and_is_shown():
    faults = frozenset({failed_request("/api/me", "answers 401"), BLANK})
    allowance = BrowserAllowance(path="/app/*", finding="/api/me", reason="nobody is signed in")
    found = judge_pages(
        [PageResult("/", faults), PageResult("/app/", faults)], [allowance], Guard(None).blocks
    )
    assert [error.cause for error in found.blocks] == [
        "in the browser, on /, /app/: the page is blank, and on live it has content",
        "in the browser, on /: the request for /api/me answers 401",
    ]
    assert found.evidence[-1] == (
        "Browser: allowed on /app/: the request for /api/me answers 401 (nobody is signed in)"
    )


@pytest.mark.parametrize("allow", [[], [BrowserAllowance(finding="uncaught", reason="known")]])
@pytest.mark.parametrize("is_compared", [True, False])
def test_a_fault_does_not_repeat_a_secret_that_a_script_put_together(allow, is_compared):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    page = PageResult("/", frozenset({uncaught_error(f"Error: bad key {secret}")}), is_compared=is_compared)
    found = judge_pages([page], allow, Guard(None).blocks)
    said = "\n".join([*map(str, found.blocks), *found.shown, *found.evidence])
    assert secret not in said and f"on /: {WITHHELD}" in said
