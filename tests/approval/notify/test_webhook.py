import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from runner.approval.notify.notice import Alert
from runner.approval.notify.opening import open_notifiers
from runner.approval.notify.posting import Undelivered
from tests.support.servers import free_port, wait_until


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if status := self.server.statuses.pop(0) if self.server.statuses else 200:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook(site, monkeypatch):
    with HTTPServer(("127.0.0.1", free_port()), Receiver) as server:
        server.bodies, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/T0/secret-path")
        site.sections = {"webhook": {}}
        yield server
        server.shutdown()


def stages(hook):
    return [f"{body['event']} {body['stage']}" for body in hook.bodies]


def test_holds_stops_and_cutovers_are_posted_once_across_restarts(site, hook):
    site.run("working", "waiting")
    site.run("working", "waiting", "working", "countdown", "countdown", "stopped")
    site.run("working", "switching")
    site.run("working", "published")
    for _ in range(2):
        site.run("working", "failed", cause="no credentials")
    site.run("working", "published")
    for _ in range(2):
        site.run("rolled_back")
    assert stages(hook) == [
        *("hold waiting", "cutover countdown", "stop stopped"),
        *("cutover published", "stop failed", "cutover rolled_back"),
    ]


def test_the_body_is_escaped_for_slack_and_screened(site, hook):
    site.run("waiting", title="<!channel> & co", changes=("/DRAFT/",), audit_head="e" * 64)
    (body,) = hook.bodies
    assert body.pop("text").startswith("&lt;!channel&gt; &amp; co\nWaiting for approval at gate 3\n")
    assert body == {
        "format": 1,
        "event": "hold",
        "stage": "waiting",
        "mrkdwn": False,
        "unfurl_links": False,
        "name": "blog",
        "release": "a1" * 12,
        "title": "<!channel> & co",
        "review_url": "",
        "gate": 3,
        "sha256": "3" * 64,
        "live_url": "https://www.example.org",
        "preview_url": "http://localhost:8081",
        "cause": "",
        "changes": ["[withheld by the content guard]"],
        "summary": [],
        "commit": "",
        "seconds_left": 0,
        "exit_code": None,
        "audit_head": "e" * 64,
    }


@pytest.mark.parametrize("status, tries", [(503, 2), (429, 2), (307, 1), (404, 1), (None, 1)])
def test_only_a_passing_refusal_is_sent_again(site, hook, capsys, status, tries):
    hook.statuses.append(status)
    site.show("waiting", 3)
    site.show("failed")
    wait_until(lambda: "stop failed" in stages(hook), "the second post")
    site.end()
    assert stages(hook) == ["hold waiting"] * tries + ["stop failed"]
    warning = capsys.readouterr().err
    assert "Webhook" in warning and "secret-path" not in warning


def test_a_receiver_that_is_down_is_a_warning(site, capsys):
    site.sections = {"webhook": {"url": f"http://127.0.0.1:{free_port()}/secret-path"}}
    site.run("waiting", "switching", "published")
    assert capsys.readouterr().err == "Webhook: no connection (ConnectError); the release goes on\n"


def test_an_alert_says_whether_it_arrived_and_passes_the_guard(site, hook):
    alert = Alert("blog", "", "drifted", "Live has drifted", "https://www.example.org", "/DRAFT/ answers 404")
    (site.notifier,) = open_notifiers(site.config(), blocks=site.blocks)
    hook.statuses.append(503)
    with pytest.raises(Undelivered, match="HTTP 503"):
        site.notifier.send(alert)
    site.notifier.send(alert)
    assert stages(hook) == ["monitor drifted"] * 2 and "DRAFT" not in json.dumps(hook.bodies)
