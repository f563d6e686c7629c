"""A stateful stand-in for Vercel, on loopback: its API, each deployment's URL, and the live domain.

    with Vercel(folder / "vercel") as vercel:
        table, live_url, environment = vercel.settings()    # `vercel.deploy_toml()` is the table as text
        vercel.quirks.protected = True                      # the switches: see vercel_project.Quirks
        vercel.refuse("POST .*/promote/.*", 429)            # one-shot faults
        vercel.lose_reply()                                 # of the request that makes a deployment
        vercel.hook = lambda moment, request: ...           # "before" and "after"; may raise Drop

It starts with one deployment, `first`, which is live and has no marker. `requests` logs the API, and
`visits` the pages. `project` holds the state; `project.settle()` lets builds and jobs end.
`real_cli=True` gives the runner the real CLI, in a network namespace, instead of a quick imitation.
"""

import json
import os
import re
import shlex
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from runner.targets.registry import ReleaseToml
from tests.support.servers import REPOSITORY, program, readable_folder
from tests.support.vercel_cli import VERSION
from tests.support.vercel_edge import Output
from tests.support.vercel_project import PROJECT_NAME, TEAM, Project, error
from tests.support.vercel_wire import Drop, Reply, serving

__all__ = ["Drop", "Vercel", "vercel_site"]

TOKEN = "loopback_vercel_token_5e81"
BYPASS_SECRET = "loopback-bypass-secret-c40a"
BYPASS_HEADER = "x-vercel-protection-bypass"
DOMAINS = ("www.site.test", "site.test")
FIRST_SITE = {"index.html": "<!doctype html><title>Before</title><p>The site before its first release"}
REAL_CLI = REPOSITORY / "tests/vercel-cli/node_modules/vercel/dist/vc.js"
# A user namespace only where it is needed: inside one, root cannot read another account's checkout.
IN_NAMESPACE = "unshare --net true 2>/dev/null || user=--map-root-user\nexec unshare $user --net"


class Settings(NamedTuple):
    deploy: dict
    live_url: str
    environment: dict


class Vercel:
    def __init__(self, folder, *, real_cli=False, domains=DOMAINS, first_site=FIRST_SITE):
        """The live URL serves the first of `domains`. With `first_site=None`, nothing is deployed yet."""
        self.folder, self.domains = Path(folder), list(domains)
        self.project = Project(domains, self._open_host)
        self.quirks = self.project.quirks
        self.requests, self.visits, self.hook = [], [], lambda moment, request: None
        self._real_cli, self._first_site = real_cli, first_site
        self._faults, self._lock, self._servers = [], threading.RLock(), ExitStack()

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.api_url = "http://" + self._servers.enter_context(serving(self._api))
        self.live_url = "http://" + self._servers.enter_context(serving(self._live))
        self.cli = self._write_cli()
        self.first = self._first_site and self.add_deployment(self._first_site, live=True)
        return self

    def __exit__(self, *_):
        self._servers.close()

    def settings(self, **keys):
        table = {"target": "vercel", "project": PROJECT_NAME, "team": TEAM, "domains": self.domains}
        table |= {"cli": str(self.cli), "api": self.api_url, "listing_delay": 1, **keys}
        secrets = {"VERCEL_TOKEN": TOKEN, "VERCEL_AUTOMATION_BYPASS_SECRET": BYPASS_SECRET}
        return Settings(table, self.live_url, secrets)

    def deploy_toml(self, **keys):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in self.settings(**keys).deploy.items())
        return "[deploy]\n" + "".join(lines)

    def configure(self, folder, **keys):
        """A validated ReleaseToml for `folder`/dist, with these `[deploy]` keys."""
        site = {"dir": "dist", "live_url": self.live_url}
        content = {"name": "site", "site": site, "deploy": self.settings(**keys).deploy}
        return ReleaseToml.model_validate(content, context={"file": folder / "release.toml"})

    @property
    def live(self):
        """The deployment that the live URL serves."""
        return self.project.deployments.get(self.project.aliases[self.domains[0]])

    def deployments_of(self, release_id):
        """Those that work, or still may."""
        working = [made for made in self.project.deployments.values() if made.state in ("READY", "BUILDING")]
        return [made for made in working if made.meta.get("releaseId") == release_id]

    def add_deployment(self, pages, *, live=False, meta=None, state="READY", **others):
        """As somebody else would deploy, and promote."""
        with self._lock:
            made = self.project.add(Output.of_site(pages), meta, state=state, **others)
            if live:
                self.project.make_live(made.id)
            return made

    def count(self, pattern):
        """How many API requests match, as "METHOD /path"."""
        return sum(bool(re.fullmatch(pattern, str(request))) for request in self.requests)

    def refuse(self, pattern, status, *, times=1, headers=None):
        """Answer the next matching requests with an error, without applying them."""
        self._faults += [("before", pattern, error(status, "refused", "Refused by a test", headers))] * times

    def lose_request(self, pattern):
        self._faults.append(("before", pattern, None))

    def lose_reply(self, pattern="POST /v13/deployments"):
        """Apply the next matching request that succeeds, and close the connection."""
        self._faults.append(("after", pattern, None))

    def _api(self, request):
        self.requests.append(request)
        self.hook("before", request)
        with self._lock:
            self.project.tick()
            if request.headers.get("authorization") != f"Bearer {TOKEN}":
                return error(403, "forbidden", "Not authorized", invalidToken=True)
            reply = self._fault("before", request) or self.project.answer(request)
        self.hook("after", request)
        if reply.status < 400:
            self._fault("after", request)
        return reply

    def _fault(self, moment, request):
        for fault in self._faults:
            if fault[0] == moment and re.fullmatch(fault[1], str(request)):
                self._faults.remove(fault)
                if fault[2] is None:
                    raise Drop
                return fault[2]
        return None

    def _open_host(self, made):
        return self._servers.enter_context(serving(lambda request: self._own_url(made, request)))

    def _own_url(self, made, request):
        if self.quirks.protected and request.headers.get(BYPASS_HEADER) != BYPASS_SECRET:
            return Reply(401, b"Authentication Required")
        return self._page(made, request)

    def _live(self, request):
        return self._page(self.live, request)

    def _page(self, made, request):
        with self._lock:
            self.visits.append(request)
            if self.quirks.challenges:
                self.quirks.challenges -= 1
                return Reply(429, b"Security Checkpoint", {"x-vercel-mitigated": "challenge"})
        if made is None or made.state != "READY":
            return Reply(404, b"", {"x-vercel-error": "DEPLOYMENT_NOT_FOUND"})
        return made.output.answer(request)

    def _write_cli(self):
        command = [sys.executable, "-IS", Path(__file__).with_name("vercel_cli.py")]
        if self._real_cli:
            assert REAL_CLI.exists(), "the Vercel CLI is not installed: run `make setup`"
            # In a folder of its own, because the path of a socket must be short.
            bridge = self._servers.enter_context(readable_folder()) / "api.socket"
            self._servers.enter_context(serving(self._api, bridge))
            bridge.chmod(0o666)
            command += ["isolate", bridge, self.api_url.rpartition(":")[2], program("node"), REAL_CLI]
            start = IN_NAMESPACE
        else:
            command.append("imitate")
            start = f'[ "$1" != --version ] || exec echo {VERSION}\nexec'  # every start of the runner asks
        cli = self.folder / "vercel"
        cli.write_text(f'#!/bin/sh\n{start} {shlex.join(map(str, command))} "$@"\n')
        cli.chmod(0o755)
        return cli


@contextmanager
def vercel_site(folder, **options):
    """A running stand-in that also has `config`, `deploy_table` and `environment`, which is exported."""
    with (
        Vercel(folder / "vercel", **options) as vercel,
        mock.patch.dict(os.environ, vercel.settings().environment),
    ):
        vercel.config = vercel.configure(folder)
        vercel.deploy_table, _, vercel.environment = vercel.settings()
        yield vercel
