"""The browser check, with real Chromium and real nginx. Loads are costly, so each test shows much."""

import pytest
import trustme

from runner.checks.browser.check import require_browser_starts
from runner.release.deployment import Endpoint
from runner.release.release import Serving
from runner.release.settings.trials import BrowserConfig
from runner.system.errors import Refused, Transient
from tests.support.servers import free_port
from tests.support.sites import release_of

pytestmark = pytest.mark.browser


def causes(concerns):
    return [error.cause for error in concerns.blocks]


def test_a_new_error_a_failed_request_and_a_blank_page_block(sites):
    app = '<div id=app></div><script type=module src="/app.js"></script>'
    sites.serve(
        {"index.html": app, "app.js": "app.innerText = 'Hello'"},
        {"index.html": app, "app.js": "fetch('/data.json?t=' + Date.now()); app.draw()"},
    )
    found = sites.check()
    assert causes(found) == [
        "in the browser, on /: the page is blank, and on live it has content",
        "in the browser, on /: uncaught TypeError: app.draw is not a function",
        "in the browser, on /: the request for /data.json answers 404",
    ]
    assert {error.exit_code for error in found.blocks} == {6}


def test_what_live_has_too_stops_nothing_even_on_a_page_that_moved(sites):
    def post(name):
        return f"<p>A post</p><img src=lost.png><script>const {name} = {{}}; {name}.track()</script>"

    sites.serve(
        {"index.html": "home", "old/post/index.html": post("e")},
        {"index.html": "home", "new/post/index.html": post("t")},
    )
    found = sites.check()
    assert not (found.blocks or found.needs_person or found.warnings)
    assert found.evidence == ("Browser: loaded 2 pages: /, /new/post/", "Browser: 2 faults that live has too")


def test_a_fault_that_does_not_show_again_leaves_no_trace(sites):
    # The first answer takes the only request that this location allows in a minute.
    once = (
        """location = /once.js { limit_req zone=once; limit_req_status 418; error_page 418 =200 /fine.js; }"""
    )
    sites.serve(
        {"index.html": "home"},
        {"index.html": "home <script src=/once.js></script>", "once.js": "throw Error('x')", "fine.js": ""},
        http="limit_req_zone $server_port zone=once:32k rate=1r/m;",
        on_candidate=once,
    )
    found = sites.check()
    assert sites.log("candidate").count("GET /once.js -") == 2
    assert (found.blocks, found.evidence) == ((), ("Browser: loaded 1 page: /",))


def test_nothing_reaches_another_host_and_secrets_reach_only_their_own(sites, other_host):
    other = other_host.address
    page = f"""<link rel=preconnect href="http://{other}"><link rel=dns-prefetch href="//{other}">
        <link rel=prefetch href="http://{other}/a"><p>Home</p>
        <img src="http://{other}/b"><img src="/away"><iframe src="http://{other}/c"></iframe>
        <script src="{sites.live_url}/absolute.js"></script><iframe src="/folder"></iframe>
        <script type=speculationrules>{{"prefetch": [{{"urls": ["http://{other}/d"]}}]}}</script>
        <script>
          new WebSocket("ws://{other}/");
          navigator.sendBeacon("http://{other}/e");
          new Worker("/worker.js");
          navigator.serviceWorker.register("/worker.js?service");
          open("http://{other}/f");
          const call = new RTCPeerConnection({{iceServers: [
            {{urls: "stun:{other}"}},
            {{urls: "turn:{other}?transport=tcp", username: "a", credential: "b"}}]}});
          call.createDataChannel("a");
          call.setLocalDescription();
          fetch("/slow.txt");
        </script>"""
    worker = f"""fetch("http://{other}/g").catch(() => {{}}); new WebSocket("ws://{other}/");
        fetch("/from-worker.txt" + location.search)"""
    files = {"worker.js": worker, "from-worker.txt": "", "absolute.js": "", "folder/index.html": "inside"}
    sites.serve(
        {"index.html": "home"},
        {"index.html": page, "slow.txt": "x" * 1000, **files},
        on_candidate=f"""location = /away {{ return 302 http://{other}/h; }}
            location = /slow.txt {{ limit_rate 600; }}""",
    )
    found = sites.check({"candidate": Endpoint(sites.candidate_url, {"X-Key": "for-preview"})}, sample=0)
    assert other_host.contacts() == []
    assert not (found.blocks or found.needs_person or found.warnings)
    asked = ["/absolute.js", "/folder/", "/away", "/from-worker.txt", "/from-worker.txt?service"]
    assert {f"GET {path} for-preview" for path in asked} <= set(sites.log("candidate"))
    assert sites.log("live") == ["GET / -"]


def test_an_error_that_a_refused_script_may_explain_needs_a_person_and_does_not_block(sites, other_host):
    page = f"<p>Home</p><script src='http://{other_host.address}/chart.js'></script><script>Chart()</script>"
    found = sites.serve({"index.html": "home"}, {"index.html": page}).check()
    assert not found.blocks
    (line,) = found.needs_person
    assert "Chart is not defined" in line and other_host.address in line


def test_a_page_that_hangs_blocks_and_one_that_leaves_the_site_does_not(sites, other_host):
    leaves = f"<meta http-equiv=refresh content='0; url=http://{other_host.address}/'>"
    sites.serve(
        {"index.html": "home", "shop.html": "shop"},
        {"index.html": "home <script>while (true);</script>", "shop.html": leaves},
    )
    assert causes(sites.check(timeout=4)) == ["in the browser, on /: the page does not finish loading"]


def test_with_no_base_a_fault_is_a_warning_and_a_private_ca_is_trusted_only_when_named(sites):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(sites.folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(sites.folder / "own.pem")
    keys = f"ssl_certificate {sites.folder}/own.pem; ssl_certificate_key {sites.folder}/own.pem;"
    sites.serve({}, {"index.html": "home <script>throw Error(origin)</script>"}, http=keys, tls="ssl")
    job = {
        "has_base": False,
        "url": "https://www.example.invalid",
        "live": Endpoint("https://www.example.invalid"),
        "candidate": Endpoint(sites.candidate_url.replace("http:", "https:")),
    }
    found = sites.check({**job, "ca_file": sites.folder / "ca.pem"})
    assert not found.blocks
    assert "uncaught Error: https://www.example.invalid" in found.warnings[0]
    with pytest.raises(Transient, match="CERTIFICATE_VERIFY_FAILED"):
        sites.check(job)


def test_a_candidate_that_does_not_answer_never_passes(sites):
    sites.serve({"index.html": "home"}, {"index.html": "home"})
    with pytest.raises(Transient, match="gives no answer"):
        sites.check({"candidate": Endpoint(f"http://127.0.0.1:{free_port()}")})


def test_a_browser_that_is_missing_or_does_not_start_is_named(folder):
    with pytest.raises(Refused, match="no executable called no-chromium"):
        require_browser_starts(BrowserConfig(chromium="no-chromium"), folder)
    (folder / "broken").write_text("#!/bin/sh\necho 'libnss3.so is missing' >&2; exit 1\n")
    (folder / "broken").chmod(0o755)
    with pytest.raises(Refused, match=r"does not start:\s+libnss3.so is missing"):
        require_browser_starts(BrowserConfig(chromium="./broken"), folder)


def test_one_server_of_a_fleet_is_asked_by_the_sites_name_and_the_rest_of_the_host_stays_live(sites):
    page = "home <script src=/shared.js></script><iframe src=/docs/folder></iframe>"
    sites.serve(
        {"shared.js": ""},
        {"docs/index.html": page, "docs/folder/index.html": "inside"},
        on_candidate='if ($host != "site.invalid") { return 421; }',
    )
    release = release_of(sites.folder / "candidate/docs", serving=Serving(base="/docs"))
    server = Endpoint(sites.candidate_url, {"Host": "site.invalid"}, asked_as="http://site.invalid")
    found = sites.check({"release": release, "candidate": server, "has_base": False}, sample=0)
    assert (found.warnings, found.evidence) == ((), ("Browser: loaded 1 page: /docs/",))
    assert "GET /docs/folder/ -" in sites.log("candidate") and sites.log("live") == ["GET /shared.js -"]
