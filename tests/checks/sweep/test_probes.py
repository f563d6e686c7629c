import json

import pytest

from runner.checks.sweep.probes import await_marker, compare_responses, record_responses
from runner.release.deployment import Endpoint
from runner.release.release import MARKER_PATH, marker_bytes
from runner.system.errors import Transient
from tests.checks.sweep.server import http
from tests.checks.sweep.world import settings_of, verdicts
from tests.support.servers import free_port

SETTINGS = settings_of(patience=0)
OLD, NEW = (http(200, marker_bytes(name)) for name in ("old", "new"))


def test_the_marker_must_answer_alike_several_times_in_a_row(other):
    other.replies[MARKER_PATH] = [OLD, NEW, NEW, OLD, http(429), b"", NEW]
    assert await_marker(Endpoint(other.url), "new", SETTINGS, timeout=90)
    assert len(other.seen) == 11


@pytest.mark.parametrize(
    ("reply", "wanted", "arrives"),
    [
        (OLD, "new", False),
        (http(404), None, True),
        (http(200, b"<p>the old site's fallback"), None, True),
        (NEW, None, False),
        (http(500), None, False),
        (b"", None, False),
    ],
)
def test_no_marker_is_an_answer_but_an_error_is_not(other, reply, wanted, arrives):
    other.replies[MARKER_PATH] = reply
    assert await_marker(Endpoint(other.url), wanted, SETTINGS, timeout=60 if arrives else 0.2) == arrives


def test_recorded_responses_hold_another_server_to_what_was_steady(server, other):
    server.replies |= {
        "/clock": [http(200, b"1"), http(200, b"2")],
        "/a": http(301, headers={"Location": f"{server.url}/a/"}),
        "/caf%C3%A9": http(200, b"x"),
    }
    paths = ["/", "/a", "/clock", "/café", "/none"]
    recorded = json.loads(json.dumps(record_responses(Endpoint(server.url), paths, SETTINGS)))
    other.replies = server.replies | {"/clock": http(200, b"3"), "/a": http(301, headers={"Location": "/a/"})}
    report = compare_responses(Endpoint(other.url), recorded, SETTINGS)
    assert (report.checked, report.findings) == (5, [])

    other.replies |= {"/": http(200, b"x"), "/a": http(301, headers={"Location": "/"}), "/clock": http(404)}
    assert verdicts(compare_responses(Endpoint(other.url), recorded, SETTINGS)) == [
        "failed /: has other bytes",
        "failed /a: leads elsewhere",
        "failed /clock: answers 404, not 200",
    ]


def test_a_site_that_is_down_cannot_be_recorded():
    with pytest.raises(Transient, match="cannot be reached"):
        record_responses(Endpoint(f"http://127.0.0.1:{free_port()}"), ["/"], SETTINGS)
