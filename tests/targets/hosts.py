"""Every target, on a server whose first site has no marker."""

import os
import shlex
import shutil
import threading
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from runner.checks.sweep.job import Sweep
from runner.checks.sweep.sweep import sweep
from runner.release.release import Release, Serving
from runner.release.settings import Config
from runner.targets.protocol import Target
from runner.targets.registry import open_target
from tests.support.nginx_site import config_of, get, nginx_site
from tests.support.servers import REPOSITORY, Nginx, free_port, wait_until
from tests.support.sites import release_of, write_files
from tests.support.vercel import vercel_site
from tests.support.workers import worker_site

FIRST_SITE = {"index.html": "before the first release", "old.html": "only in the first site"}
EXAMPLE = REPOSITORY / "examples/command-target"
_builds = count()


@dataclass
class Host:
    config: Config
    target: Target
    server: object
    path: str = ""

    @property
    def live_url(self):
        return self.config.site.live_url

    def build(self, files, mappings=(), rules=(), headers=(), **serving):
        site_dir = write_files(self.config.folder / f"build-{next(_builds)}", files)
        return release_of(
            site_dir, mappings, rules=rules, headers=headers, serving=Serving(**serving)
        ), site_dir

    def deploy(self, files, mappings=(), **serving):
        release, site_dir = self.build(files, mappings, **serving)
        assert self.target.check(release) == []
        return release, self.target.deploy(release, site_dir)

    def ship(self, files, mappings=(), **serving):
        release, deployment = self.deploy(files, mappings, **serving)
        self.target.switch(deployment, rollback=False)
        return release, deployment

    def worker_ids(self):
        master = self.server.nginx.process.pid
        return set(Path(f"/proc/{master}/task/{master}/children").read_text().split())

    def sweep(self, release, endpoint=None):
        live = self.target.endpoint(self.live_url)
        settings, behaviour = self.config.verify, self.target.behaviour
        return sweep(
            Sweep(
                release=release, endpoint=endpoint or live, live=live, settings=settings, behaviour=behaviour
            )
        )

    def assert_sweep_passes(self, release, endpoint=None):
        report = self.sweep(release, endpoint)
        assert not report.explain(), "\n".join(report.explain())
        assert report.checked > len(release.mappings)


def has(target, deployment):
    return deployment in target.deployments([deployment])


def described(target, release=None):
    """As for a seal that is made now."""
    return target.describe(SimpleNamespace(release=release or Release({}), footprint=target.footprint()))


def adopt(target, folder):
    """The target's part of `release-runner adopt`, with none of its checks."""
    target.switch(base := target.disks.copy_served(folder), rollback=False)
    return base


@contextmanager
def empty_nginx_host(folder, **options):
    with nginx_site(folder, **options) as site:
        yield Host(site.config, open_target(site.config), site)


@contextmanager
def nginx_host(folder, **options):
    with empty_nginx_host(folder, **options) as host:
        adopt(host.target, write_files(folder / "first", FIRST_SITE))
        yield host


@contextmanager
def command_host(folder):
    """The example as it ships, on real nginx. Its `ssh` runs the remote command on this machine."""
    with command_server(folder) as host, mock.patch.dict(os.environ, PATH=host.path):
        yield host


@contextmanager
def command_server(folder, live=""):
    """Its commands need `.path` as their PATH. `live` goes into the live server's block."""
    port, root = free_port(2), folder / "server"
    first = root / "releases/first"
    write_files(first / "site", FIRST_SITE)
    write_files(first, {"nginx/server.conf": f"root {first}/site;"})
    (root / "live").symlink_to("releases/first")
    http = (EXAMPLE / "nginx.conf").read_text().replace("/srv/www/example", str(root))
    for each, more in ((port, live), (port + 1, "")):
        http = http.replace("listen 80;", f"listen 127.0.0.1:{each}; {more}", 1)
    write_files(folder, {"bin/ssh": '#!/bin/sh\nshift 3\neval "$*"\n'})
    (folder / "bin/ssh").chmod(0o755)
    shutil.copy(EXAMPLE / "host.sh", folder)
    write_files(folder, {"host-from-anywhere/host.sh": f"#!/bin/sh\ncd {folder} && . ./host.sh\n"})
    (folder / "host-from-anywhere/host.sh").chmod(0o755)
    path = f"{folder / 'bin'}:{os.environ['PATH']}"
    with Nginx(folder / "nginx", http, port) as nginx:
        settings = f"HOST=unused.invalid ROOT={root} NGINX='{shlex.join(nginx.command)}'"
        Path(folder / "host.env").write_text(f"{settings} PREVIEW_URL=http://127.0.0.1:{port + 1}\n")
        table = tomllib.loads((EXAMPLE / "release.toml").read_text())["deploy"]
        config = config_of(folder, f"http://127.0.0.1:{port}", table)
        yield Host(config, open_target(config), nginx, path)


@contextmanager
def vercel_host(folder):
    with vercel_site(folder, first_site=FIRST_SITE) as vercel:
        yield Host(vercel.config, open_target(vercel.config), vercel)


@contextmanager
def cloudflare_host(folder):
    with worker_site(FIRST_SITE) as worker:
        config = config_of(folder, worker.live_url, worker.deploy_table, verify={"max_rate": 0})
        yield Host(config, open_target(config), worker)


@contextmanager
def polling(url, path, pause=0):
    """Yields the list of what a client that keeps asking has seen: (status, body), or an error."""
    seen, done = [], threading.Event()

    def poll():
        while not done.wait(pause):
            try:
                reply = get(url, path)
                seen.append((reply.status, reply.body))
            except Exception as error:
                seen.append(repr(error))

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        wait_until(lambda: seen, "the first answer")
        yield seen
        so_far = len(seen)
        wait_until(lambda: len(seen) > so_far + 1, "a last answer")
    finally:
        done.set()
        thread.join()
