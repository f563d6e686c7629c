"""`verify`: beside other clients, at ten times the size, and through TLS with a delay."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trustme

from bench import bounds, delay
from bench.bounds import CONNECTIONS
from bench.measuring import Race
from bench.rows import Inputs, Site, Target, project_of
from tests.support.nginx_site import get
from tests.support.project import COMMAND, Project
from tests.support.servers import REPOSITORY, Nginx, free_port, program, readable_folder

STREAMS = 4
_WRK_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for url in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format(nil, url:match("//[^/]+(.*)")) end
end
function request() at = at % #requests + 1; return requests[at] end
"""


class Served:
    """A sealed site behind one nginx worker, which counts the requests."""

    def __init__(self, site: Site, project: Project, port: int) -> None:
        self.site, self.project = site, project
        self.url = self._counter = f"http://127.0.0.1:{port}"

    @contextmanager
    def asked_for_every_page(self) -> Iterator[None]:
        before = self._requests()
        yield
        assert self._requests() - before > len(self.site.names)

    def _requests(self) -> int:
        return int(get(self._counter, "/nginx-status").body.splitlines()[2].split()[2])

    def verify(self, race: Race, name: str) -> None:
        with self.asked_for_every_page():
            output = race.time(name, [*COMMAND, "verify", self.project.file, "--base", self.url, "--json"])
        report = json.loads(output)
        assert report["checked"] >= len(self.site.names) and report["failed"] == 0, report

    def url_list(self) -> Path:
        path = self.project.folder / "urls.txt"
        path.write_text("".join(f"{self.url}/{name}\n" for name in self.site.names))
        return path

    def wrk(self, race: Race) -> None:
        """It runs for a time, not through a list, so its seconds come from its rate."""
        script = self.project.write({"wrk.lua": _WRK_SCRIPT}) / "wrk.lua"
        seconds = 1 + len(self.site.names) // 20_000
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--timeout", "60", "-s", script]
        output = race.run("wrk", [program("wrk"), *options, self.url, "--", self.url_list()])[0]
        assert "Non-2xx" not in output and "Socket errors" not in output, output
        rate = float(re.findall(r"Requests/sec:\s+(\S+)", output)[0])
        race.note("wrk", len(self.site.names) / rate)


@contextmanager
def serving(site: Site, *, delayed_tls: bool = False, http2: bool = False) -> Iterator[Served]:
    port, authority = free_port(3), trustme.CA()
    with project_of(site) as project, readable_folder() as folder:
        marker = json.dumps({"release": project.json("seal")["release"]})
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "key.pem")
        http = f"""server {{
            listen 127.0.0.1:{port}; listen 127.0.0.1:{port + 1} ssl; http2 {"on" if http2 else "off"};
            ssl_certificate {folder}/key.pem; ssl_certificate_key {folder}/key.pem;
            root {site.folder};
            location = /.well-known/release-runner.json {{ return 200 '{marker}'; }}
            location = /nginx-status {{ stub_status; }}
        }}"""
        with Nginx(folder, http, port), delay.relaying(port + 2, port + 1, folder / "relay.log"):
            served = Served(site, project, port)
            if delayed_tls:
                served.url = f"https://127.0.0.1:{port + 2}"
                project.configure(verify={"ca_file": folder / "ca.pem", "streams": STREAMS})
            yield served


def verify(inputs: Inputs, race: Race) -> Iterator[Target]:
    with serving(inputs.site) as served:
        urls, folder = served.url_list(), served.project.folder
        lines = (f"url = {url}\noutput = /dev/null\n" for url in urls.read_text().split())
        (folder / "curl.txt").write_text("".join(lines))
        lychee = (
            f"-n --max-concurrency {CONNECTIONS} --host-concurrency {CONNECTIONS} --host-request-interval 0"
        )
        curl = f"-q -Z --parallel-max {CONNECTIONS} -sS --fail --fail-early -K curl.txt"
        for _ in race.rounds():
            served.verify(race, "verify")
            with served.asked_for_every_page():
                output = race.time("lychee", [program("lychee"), *lychee.split(), urls], folder)
            assert f" {inputs.pages} OK" in output, output
            with served.asked_for_every_page():
                race.time("curl -Z", [program("curl"), *curl.split()], folder)
            with served.asked_for_every_page():
                race.time("pycurl alone", [*bounds.COMMAND, "fetch", urls], REPOSITORY)
            served.wrk(race)
        _require_one_wrong_byte_to_fail(served)
    yield Target("verify's speed over lychee's", race.ratio("lychee", "verify"), at_least=2)
    yield Target("pycurl's speed over lychee's", race.ratio("lychee", "pycurl alone"))
    yield Target("verify's speed over curl's", race.ratio("curl -Z", "verify"))
    yield Target("verify's speed over wrk's", race.ratio("wrk", "verify"))
    yield Target("verify's peak, MB", race.megabytes["verify"], at_most=200)


def _require_one_wrong_byte_to_fail(served: Served) -> None:
    page = served.site.folder / served.site.names[-1]
    right = page.read_bytes()
    page.write_bytes(right[:-1] + b"\0")
    assert served.project.json("verify", "--base", served.url, expect=6)["failed"] == 1
    page.write_bytes(right)


def verify_large(inputs: Inputs, race: Race) -> Iterator[Target]:
    site = inputs.site_of(10 * inputs.pages)
    name = f"verify, {len(site.names):,} pages"
    with serving(inputs.site) as small, serving(site) as large:
        for _ in race.rounds():
            small.verify(race, "verify")
            large.verify(race, name)
    shutil.rmtree(site.folder)
    yield Target("time for ten times the pages", race.ratio(name, "verify"), at_most=12)
    yield Target("its peak, MB", race.megabytes[name], at_most=600)


def verify_tls(inputs: Inputs, race: Race) -> Iterator[Target]:
    with (
        serving(inputs.site, delayed_tls=True) as served,
        serving(inputs.site, delayed_tls=True, http2=True) as multiplexing,
    ):
        for _ in race.rounds():
            served.verify(race, "verify")
            multiplexing.verify(race, "verify, HTTP/2")
    shortest = inputs.pages * delay.SECONDS / CONNECTIONS
    assert min(race.seconds["verify"]) > shortest, "the delay is not in force"
    yield Target("% of connections / delay", 100 * shortest / race.median("verify"), at_least=85)
    yield Target("HTTP/2's speed over HTTP/1.1's", race.ratio("verify", "verify, HTTP/2"), at_least=2)
