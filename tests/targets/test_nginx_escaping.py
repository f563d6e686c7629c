"""Real nginx against the routing model, on generated names, sources and targets."""

from urllib.parse import quote

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from runner.release.release import Mapping, Release
from runner.release.routing.router import Router, encode_path
from tests.support.nginx_site import get
from tests.support.servers import readable_folder
from tests.targets.hosts import empty_nginx_host

HOSTILE = [*" \"'$%;{}\\#?&+~^()[]|.=\t\n\r", "$uri", "${x}", "$1", "%2F", "%25", "\\n", "中", "é", "a", "A"]
pieces = st.sampled_from(HOSTILE) | st.characters(codec="utf-8", exclude_characters="\0/*")
segments = st.lists(pieces, min_size=1, max_size=4).map("".join).filter(lambda name: name not in (".", ".."))
paths = st.lists(segments, min_size=1, max_size=3).map(lambda parts: "/" + "/".join(parts))
sources = st.tuples(paths, st.sampled_from(["", "", "/", "*", "/*"])).map("".join)
queries = segments.map(lambda text: quote(text, safe="$&'()+;=?"))
targets = st.tuples(
    st.sampled_from(["", "https://other.site.test"]),
    paths.map(encode_path),
    st.sampled_from(["", "/:splat"]),
    st.just("") | queries.map("?".__add__),
    st.just("") | queries.map("#".__add__),
).map("".join)
rows = st.builds(Mapping, sources, targets, st.sampled_from([301, 302, 303, 307, 308]))
# Each example costs a reload, so there are few, they are large, and they are not shrunk.
few_and_large = settings(max_examples=8, phases=[Phase.generate])


@pytest.fixture(scope="module")
def host():
    with readable_folder() as folder, empty_nginx_host(folder) as host:
        yield host


def assert_answers_as_the_model(host, mappings, path, query=""):
    reply = get(host.live_url, encode_path(path) + (f"?{query}" if query else ""))
    answer = Router(Release({}, mappings=tuple(mappings))).answer(path, query)
    expected = (answer.status, answer.location) if answer.rule else (404, None)
    assert (reply.status, reply.headers["Location"]) == expected, (path, answer)


@few_and_large
@given(st.lists(rows, min_size=40, max_size=60, unique_by=lambda row: row.source), paths, queries)
def test_any_redirect_answers_as_the_model_says(host, mappings, rest, query):
    host.ship({"index.html": ""}, mappings)
    for row in mappings:
        start = row.source.removesuffix("*")
        for path in (start, start.swapcase(), f"{start}x{rest}"):
            assert_answers_as_the_model(host, mappings, path)
        assert_answers_as_the_model(host, mappings, start, query)


@few_and_large
@given(st.lists(paths, min_size=30, max_size=40), st.booleans())
def test_any_file_is_served_and_can_be_the_404_page(host, names, clean_urls):
    files = {f"{n}{name}{('.html', '/index.html', '')[n % 3]}": str(n) for n, name in enumerate(names)}
    release, _ = host.ship(files, clean_urls=clean_urls, not_found=next(iter(files)))
    for path, name in release.page_paths.items():
        assert get(host.live_url, encode_path(path))[::2] == (200, files[name].encode()), path
    assert get(host.live_url, "/missing")[::2] == (404, b"0")


def test_sources_that_nginx_would_normalise_and_rows_longer_than_a_parameter(host):
    sources = ["/a/b", "/a//b", "/a/./b", "/a/c/../b", "/s/*", "/s//t/*", "/" + 'é"' * 700]
    mappings = [Mapping(source, f"/{n}/" + "$" * (n == 6) * 3000, 308) for n, source in enumerate(sources)]
    host.ship({"index.html": ""}, mappings)
    for source in sources:
        assert_answers_as_the_model(host, mappings, source.replace("*", "x"))
