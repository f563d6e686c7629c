import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from runner.checks.browser.check import check_in_browser
from runner.release.deployment import Endpoint
from tests.checks.browser.jobs import job_for
from tests.support.servers import Nginx, free_port, program
from tests.support.sites import write_files


@dataclass
class TwoSites:
    """Live and the candidate on one real nginx, with a log of the requests to each."""

    folder: Path
    port: int
    stack: ExitStack

    def __post_init__(self):
        self.live_url, self.candidate_url = (f"http://127.0.0.1:{self.port + n}" for n in range(2))

    def serve(self, live, candidate, *, on_live="", on_candidate="", http="", tls=""):
        servers = "".join(
            f"""server {{ listen 127.0.0.1:{self.port + n} {tls}; {extra}
                root {write_files(self.folder / side, files)}; access_log {self.folder}/{side}.log seen; }}"""
            for n, (side, files, extra) in enumerate(
                [("live", live, on_live), ("candidate", candidate, on_candidate)]
            )
        )
        http += f"""include {Path(program("nginx")).parents[1]}/etc/nginx/mime.types;
            gzip on; gzip_min_length 1;
            log_format seen '$request_method $request_uri $http_x_key';{servers}"""
        self.stack.enter_context(Nginx(self.folder / "nginx", http, self.port))
        return self

    def check(self, job=None, **settings):
        servers = {
            "url": self.live_url,
            "candidate": Endpoint(self.candidate_url),
            "live": Endpoint(self.live_url),
        }
        usual = job_for(self.folder / "live", self.folder / "candidate", **settings)
        return check_in_browser(replace(usual, **{"folder": self.folder, **servers, **(job or {})}))[0]

    def log(self, side):
        return (self.folder / f"{side}.log").read_text().splitlines()


@pytest.fixture
def sites(folder):
    with ExitStack() as stack:
        yield TwoSites(folder, free_port(2), stack)


@pytest.fixture
def other_host():
    """A TCP and a UDP port that note whether anything reached them."""

    class OtherHost:
        port = free_port()
        address = f"127.0.0.1:{port}"

        def contacts(self):
            found = []
            for name, receive in (("TCP", tcp.accept), ("UDP", lambda: udp.recv(100))):
                try:
                    receive()
                    found.append(name)
                except BlockingIOError:
                    pass
            return found

    with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        for listener in (tcp, udp):
            listener.bind(("127.0.0.1", OtherHost.port))
            listener.setblocking(False)
        tcp.listen()
        yield OtherHost()
