"""Routes and bulk redirects must mean exactly what the mappings mean, however little room there is."""

from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from runner.release.release import MARKER_PATH, Mapping, Release
from runner.release.routing import router as model
from runner.release.routing.router import encode_path
from runner.release.urls import normal
from runner.system.errors import Refused
from runner.targets.vercel import folding
from runner.targets.vercel.folding import fit
from tests.support.vercel_edge import Router

# Few pieces, so that sources resemble each other, and every one that a pattern or a header gives a meaning.
PIECES = [*"aAb1/.-_$|()[]{}\\^+?#%&:;=@~ '\"é日", "%41", "$1", ".png", "(.*)x"]
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
statuses = st.sampled_from([301, 308])


@st.composite
def families(draw):
    """Mappings that invite a fold: a moved folder, a changed ending, or one target for all."""
    head, tail, status = "/" + draw(texts), draw(texts), draw(statuses)
    before = draw(st.sampled_from(["/", "https://m.test/", "/find?q="])) + encode_path(draw(texts))
    after = encode_path(draw(st.just(tail) | texts)) + draw(st.sampled_from(["", "?v=$1", "#top"]))
    repeats = draw(st.booleans())
    middles = draw(st.lists(texts, min_size=1, max_size=6))
    return [
        Mapping(head + one + tail, before + encode_path(one * repeats) + after, status) for one in middles
    ]


@st.composite
def splats(draw):
    target = f"/{encode_path(draw(texts))}{draw(st.sampled_from([':splat', '']))}{encode_path(draw(texts))}"
    return [Mapping(f"/{draw(texts)}*", target, draw(statuses))]


def near(path):
    yield from (path, path + "/", path + "a", path[:-1], path.swapcase(), "/a" + path, path.replace(".", "b"))


@settings(max_examples=300)
@example([[Mapping("/x/a", "/y/a1", 301), Mapping("/x/b", "/y/b1", 301)]], 1, 4096, "")  # not `$11`
@example([[Mapping("/a", "/$1", 301)]], 1, 4096, "")
@example([[Mapping("/a*", "/:splat/b", 301)]], 0, 4096, "/c")  # neither //b nor //c/b
@given(st.lists(families() | splats(), max_size=5), st.integers(0, 12), st.sampled_from([150, 4096]), texts)
def test_folding_is_exactly_equivalent(groups, spare, longest, other):
    by_source = {row.source: row for group in groups for row in group}
    rows = [row for row in by_source.values() if not row.target.startswith("//")]  # no reader gives those
    room = sum(row.is_splat + row.target.startswith("/:splat/") for row in rows) + spare
    with mock.patch.object(folding, "LONGEST_PATTERN", longest):
        redirects = fit(rows, room)

    assert len(redirects.routes) <= room
    assert all(len(route["src"]) <= longest for route in redirects.routes)
    router, table = Router(redirects.routes, redirects.bulk), model.Router(Release({}, mappings=tuple(rows)))
    sources = [row.source.removesuffix("*") for row in rows]
    crossed = [one[:cut] + two[cut:] for one in sources for two in sources for cut in (2, 4)]
    for path in {*crossed, *(one + other for one in sources), *(p for one in sources for p in near(one))} - {
        ""
    }:
        status, headers, _ = router.route(encode_path(path))
        answer = table.answer(path)
        expected = (answer.status, normal(answer.location or ""))
        assert (status, normal(headers.get("Location", ""))) == expected, path


def test_a_moved_folder_takes_a_few_routes_and_matches_only_its_files():
    names = [f"{year}/episode-{n}.{kind}" for year in range(2020, 2025) for n in range(200) for kind in "ab"]
    redirects = fit([Mapping(f"/assets/{name}", f"https://m.test/site/{name}", 308) for name in names], 100)

    assert len(redirects.routes) < 20
    assert redirects.bulk == []
    router = Router(redirects.routes)
    assert router.route("/assets/2024/episode-7.a")[1] == {"Location": "https://m.test/site/2024/episode-7.a"}
    assert router.route("/assets/2024/episode-200.a")[0] == 404


def test_a_route_takes_each_spelling_that_clients_use_so_odd_sources_get_routes_first():
    odd = "/z café's (1)"
    redirects = fit([Mapping("/a", "/1", 301), Mapping("/b", "/2", 302), Mapping(odd, "/3", 307)], 1)

    assert [row["source"] for row in redirects.bulk] == ["/a", "/b"]
    for spelling in (odd, encode_path(odd), quote(odd), quote(odd).lower()):
        assert Router(redirects.routes).route(spelling)[:2] == (307, {"Location": "/3"})


def test_the_marker_is_never_redirected():
    assert fit([Mapping(MARKER_PATH, "/", 308)], 0) == ([], [])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([Mapping("/a/*", "/", 301), Mapping("/b/*", "/", 301)], "2 splats need a Vercel route each"),
        ([Mapping("/" + "a" * 5000, "/", 301)], "too long for Vercel"),
        ([Mapping("/" + "a" * 5000 + "*", "/", 301)], "too long for Vercel"),
    ],
)
def test_what_cannot_fit_is_refused(rows, cause):
    with pytest.raises(Refused, match=cause):
        fit(rows, 1)
