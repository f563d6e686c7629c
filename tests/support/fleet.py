"""Web servers with real sshd, rsync and nginx, behind an nginx balancer."""

import hashlib
import os
import re
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.nginx_site import NginxSite, get
from tests.support.servers import REPOSITORY, Nginx, free_port, running, wait_until


def descendants(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        children = [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        return [*children, *(below for child in children for below in descendants(child))]
    return []


def reload(nginx):
    old = set(descendants(nginx.process.pid))
    subprocess.run(nginx.reload, check=True, capture_output=True)
    wait_until(lambda: not old & set(descendants(nginx.process.pid)), "the old workers to end")


class WebServer(NginxSite):
    """It answers 421 to any Host but the site's, and names itself in `X-Server`."""

    def __init__(self, folder, site_host, **blocks):
        super().__init__(folder, folder / "www", free_port(4))
        self.name, self.site_host, self.blocks = folder.name, site_host, blocks
        self._sshd = ExitStack()

    def http_block(self, **blocks):
        blocks = {**self.blocks, **blocks}
        guard = f'if ($http_host != "{self.site_host}") {{ return 421; }} add_header X-Server {self.name};'
        own = {role: f"{guard} {blocks.get(role, '')}" for role in ("live", "preview")}
        return super().http_block(**{**blocks, **own})

    def __enter__(self):
        self.nginx = Nginx(self.folder / "nginx", self.http_block(), self.port).__enter__()
        self.start_sshd()
        return self

    def __exit__(self, *error):
        self.stop_sshd()
        self.nginx.__exit__(*error)

    def start_sshd(self):
        command = [REPOSITORY / "scripts/start-sshd", self.folder, str(self.port + 3)]
        self.sshd = self._sshd.enter_context(running(command, self.port + 3, self.folder / "sshd.log"))

    def stop_sshd(self):
        """With its open connections. nginx goes on serving."""
        sessions = descendants(self.sshd.pid) if self.sshd.poll() is None else []
        self._sshd.close()
        for pid in sessions:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def reload(self):
        reload(self.nginx)

    def logins(self):
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")

    def get(self, path, url=None):
        return get(url or self.live_url, path, {"Host": self.site_host})

    @property
    def table(self):
        own = {key: value for key, value in self.deploy_table.items() if key != "target"}
        return {"host": self.name, "live_url": self.live_url, **own}


class Fleet:
    def __init__(self, folder, port, servers):
        self.folder, self.port, self.servers = folder, port, servers
        self.live_url = f"http://127.0.0.1:{port}"

    @property
    def deploy_table(self):
        return self.deploy_table_for(self.servers)

    def deploy_table_for(self, servers):
        return {
            "target": "nginx",
            "root": "/overruled-by-each-server",
            "reload": ["false"],
            "ssh": ["ssh", "-F", str(self.folder / "ssh_config")],
            "servers": [server.table for server in servers],
        }

    def balancer_block(self, servers=None):
        """Round robin, and no second try on another server, so that each server's errors reach visitors."""
        upstream = " ".join(f"server 127.0.0.1:{each.port} max_fails=0;" for each in servers or self.servers)
        return f"""upstream web {{ {upstream} }}
            server {{ listen 127.0.0.1:{self.port};
                location / {{
                    proxy_pass http://web; proxy_set_header Host $http_host; proxy_next_upstream off;
                    proxy_set_header Connection close;
                }}
            }}"""

    def balance(self, servers):
        self.balancer.configure(self.balancer_block(servers))
        reload(self.balancer)

    def editions(self):
        return [edition_of(server.get("/")) for server in self.servers]

    def answers(self, path):
        return [server.get(path).body.decode() for server in self.servers]


def edition(name):
    """A page, and the script with a hashed name that it needs. No visitor asks for the third file."""
    script = f"assets/app-{hashlib.sha256(name.encode()).hexdigest()[:8]}a.js"
    page = f'<!doctype html><title>Home</title><script src="/{script}"></script><p>edition {name}</p>'
    return {"index.html": page, script: f"// {name}", f"{name}.txt": name}


def edition_of(reply):
    return re.search(r"edition (\w+)", reply.body.decode())[1]


class Visitors(threading.Thread):
    """Load the home page and then its script. The balancer sends the two to different servers."""

    def __init__(self, url):
        super().__init__()
        self._url, self._done = url, threading.Event()
        self.errors = []
        self.pages = []  # (server, edition), in order
        self.mixed = 0  # scripts that came from a server whose last page was of another edition

    def run(self):
        latest = {}
        while not self._done.wait(0.02):
            try:
                page = get(self._url, "/")
                assert page.status == 200, f"/ answered {page.status}"
                server, name = page.headers["X-Server"], edition_of(page)
                self.pages.append((server, name))
                latest[server] = name
                script = get(self._url, re.search(r'src="(.*?)"', page.body.decode())[1])
                other = script.headers["X-Server"]
                assert script[::2] == (200, f"// {name}".encode()), f"{other} lacks the script of {name}"
                self.mixed += latest.get(other, name) != name
            except Exception as error:
                self.errors.append(repr(error))

    def servers_that_showed(self, name):
        return list(dict.fromkeys(server for server, shown in self.pages if shown == name))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *error):
        self._done.set()
        self.join()
        assert kind or (self.pages and not self.errors), self.errors[:5]


@contextmanager
def fleet_in(folder, count=3, **blocks):
    """`blocks` are those of `NginxSite.http_block`, for every server."""
    port = free_port()
    with ExitStack() as stack:
        servers = [
            stack.enter_context(WebServer(folder / f"web{number + 1}", f"127.0.0.1:{port}", **blocks))
            for number in range(count)
        ]
        fleet = Fleet(folder, port, servers)
        fleet.balancer = stack.enter_context(Nginx(folder / "balancer", fleet.balancer_block(), port))
        yield fleet
