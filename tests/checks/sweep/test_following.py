"""The following of redirects, and the readers that rest on it."""

import gzip

import pytest

from runner.checks.sweep.adoption import require_served
from runner.checks.sweep.comparing import EXCESS_BYTES, Expected
from runner.checks.sweep.exchange import HttpRequest, converse, follow, within
from runner.checks.sweep.site_client import SiteClient
from runner.release.deployment import Endpoint
from runner.release.routing.rules import MAX_HOPS
from runner.release.urls import ServedSite
from tests.checks.sweep.server import http
from tests.checks.sweep.world import LIVE, PREVIEW, file_of, moved, ok, settings_of
from tests.support.servers import free_port


@pytest.mark.parametrize(
    ("locations", "asked", "status", "loops"),
    [
        ({"/0": "1#top", "/1": f"{LIVE}/2"}, 3, 200, False),
        ({"/0": "https://elsewhere.test/1"}, 1, 308, False),
        ({"/0": "http://[x"}, 1, 308, False),
        ({"/0": ""}, 1, 308, False),
        ({"/0": "/1", "/1": "/0"}, 2, 308, True),
        ({f"/{n}": f"/{n + 1}" for n in range(MAX_HOPS)}, MAX_HOPS + 1, 200, False),
        ({f"/{n}": f"/{n + 1}" for n in range(MAX_HOPS + 1)}, MAX_HOPS + 1, 308, True),
    ],
)
def test_where_a_chain_ends(locations, asked, status, loops):
    urls = []

    def answer(request):
        urls.append(request.url)
        target = request.url.removeprefix(PREVIEW)
        return moved(locations[target]) if target in locations else ok(b"end")

    end = converse(follow(HttpRequest(f"{PREVIEW}/0", 10), within(ServedSite(PREVIEW, LIVE))), answer)
    assert urls == [f"{PREVIEW}/{n}" for n in range(asked)]
    assert (end.reply.status, end.loops) == (status, loops)


def test_any_comparison_takes_a_packed_file_under_its_own_encoding_and_follows_only_if_told(other):
    packed = gzip.compress(b"script")
    other.replies["/game.js.gz"] = http(200, packed, {"Content-Encoding": "gzip"})
    other.replies["/old"] = http(301, headers={"Location": "/game.js.gz"})
    expected = dict.fromkeys(["/game.js.gz", "/old"], Expected(200, *file_of(packed)))

    def differing(**policy):
        compared = SiteClient(Endpoint(other.url), settings_of()).compare(expected, **policy)
        return [f"{target} {fault.cause}" for target, _, fault in compared if fault]

    assert differing() == ["/old answers 301, not 200"]
    assert differing(follows=True) == []


def test_a_server_that_does_not_answer_is_not_asked_for_everything():
    server = SiteClient(Endpoint(f"http://127.0.0.1:{free_port()}"), settings_of(concurrency=1))
    replies = server.spot_check([f"/{n}" for n in range(50)], patient=False).values()
    assert {reply.status for reply in replies} == {0}
    assert sum("cannot be reached" in reply.fault for reply in replies) == 16


def test_adoption_reads_a_large_file_whole_and_once(other, tmp_path):
    film = bytes(EXCESS_BYTES + 1)
    other.replies["/film.mp4"] = http(200, film)
    assert not require_served(Endpoint(other.url), {"film.mp4": file_of(film)}, tmp_path, settings_of())
    assert len(other.asked("/film.mp4")) == 1
