"""Compatibility with the real earlier versions, which `make setup` installs from this history.

1. What was written against their commands, flags, exit codes, JSON and release.toml keeps working, and inputs
   that are served the same keep their release ID.
2. What they stored opens whole, between releases and from each gate.
"""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import servers
from tests.support.launcher import EARLIER
from tests.support.project import COMMAND, NEW_SITE, OLD_SITE, Project, nginx_project
from tests.support.vercel import Vercel

FIRST, SECOND = VERSIONS = "815bf53", "efc4a85"
MEDIA = {"a.png": b"\x89PNG one", "b/é c.mp3": b"ID3 two"}
REDIRECTS = "source,target,status\n/old,/about/,301\n/blog/*,/about/:splat,302\n"
FLAGS = """
import json, typer.main
from runner.cli.app import build_app
commands = typer.main.get_command(build_app()).commands
flags = [[name, flag] for name, one in commands.items() for each in one.params for flag in each.opts]
print(json.dumps([[name, flag if flag.startswith("-") else "an argument"] for name, flag in flags]))
"""


def program(version, name="release-runner"):
    return [servers.program(f"{EARLIER}{version}/venv/bin/{name}")]


@contextmanager
def on_nginx(folder, version):
    with nginx_project(folder, adopted=False, media=MEDIA, redirects=REDIRECTS) as project:
        project.command = program(version)
        project.cli("adopt", project.write(OLD_SITE, "old"))
        yield project


@contextmanager
def on_vercel(folder, version):
    """Its ledger is in the mapping store, where nginx's is in files."""
    with Vercel(folder / "vercel", first_site=OLD_SITE) as vercel:
        vercel.quirks.names_latest_build = False  # the earlier version takes that for a move of live
        deploy, live_url, secrets = vercel.settings()
        settings = {"name": "site", "site": {"dir": "dist", "live_url": live_url}, "deploy": deploy}
        with Project(folder / "project", {**settings, "mappings": {"file": "m.csv"}}, env=secrets) as project:
            project.write(NEW_SITE, "dist")
            project.write({"m.csv": REDIRECTS})
            project.command, project.vercel = program(version), vercel
            yield project


def shape(value, path=""):
    """Each path of a JSON document that has a value, with that value's type."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else (("[]", one) for one in value)
        return {found for key, inner in items for found in shape(inner, f"{path}/{key}")}
    return set() if value is None else {(path, type(value).__name__)}


@pytest.mark.parametrize(
    ("version", "host", "gate"),
    [
        *((FIRST, on_nginx, gate) for gate in (1, 3, 4)),
        *((SECOND, on_nginx, gate) for gate in (2, 4)),
        *((version, on_vercel, 3) for version in VERSIONS),
    ],
)
def test_a_release_that_waits_at_a_gate_goes_on_with_this_version(folder, version, host, gate):
    with host(folder, version) as project:
        earlier = project.start()
        sha256, release = earlier.reach(gate), project.sealed_release()
        project.command = COMMAND
        if gate > 2:  # it has deployed, and the two versions share the locks of the site and the preview
            assert "the lock ends with that runner" in project.cli("run", expect=3).stderr
        earlier.kill()
        assert project.json("status")["release"] == release
        project.go(gate, sha256)
        given = {number: project.sha256(number) for number in range(1, gate + 1)}

        runner = project.release()

        # A HOLD whose text has changed costs its approval, and one that has not keeps it.
        assert runner.approved == [n for n in (1, 2, 3, 4) if project.sha256(n) != given.get(n)]
        assert project.live_release() == project.sealed_release() == release
        assert project.live("/old").status == 301
        assert host is on_nginx or len(project.vercel.deployments_of(release)) == 1
        if gate == 4:
            project.cli("rollback")
            assert project.live().body.decode() == OLD_SITE["index.html"]
        project.cli("audit")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("host", [on_nginx, on_vercel])
def test_a_site_goes_on_between_releases(folder, host, version):
    with host(folder, version) as project:
        project.release()
        first = project.live_release()
        project.write({"index.html": "<title>Second</title>second"}, "dist")
        project.release()
        second = project.live_release()
        verbs = ["status", "history", "plan", "doctor", "verify"]
        before = {verb: project.json(verb) for verb in verbs}

        project.command = COMMAND
        after = {verb: project.json(verb) for verb in verbs}
        assert {verb: shape(before[verb]) - shape(after[verb]) for verb in verbs} == {v: set() for v in verbs}
        assert after["plan"]["release"] == second
        assert [one["release"] for one in after["history"]["releases"]] == [
            one["release"] for one in before["history"]["releases"]
        ]
        assert project.release().approved == [] and project.live_release() == second

        project.write({"index.html": "<title>Third</title>third"}, "dist")
        assert project.release().approved == [1, 2, 3, 4]
        project.cli("rollback", "--to", first)
        assert (project.live_release(), project.live("/old").status) == (first, 301)
        project.cli("audit")
        project.cli("report")


@pytest.mark.parametrize("version", VERSIONS)
def test_what_the_earlier_version_rolled_back_does_not_ship_on_its_old_go(folder, version):
    with on_nginx(folder, version) as project:
        project.release()
        project.cli("rollback")
        project.command = COMMAND
        project.configure(gates={"auto": [1, 2, 3, 4]})
        assert project.start().next_hold() and project.live_release() is None


CSV = "\ufeffFrom;To\n/é a;https://x.test/?a=1#b\n/B/;/about/\n/b/*;/about/:splat\n"
NETLIFY = "# old\n/a /about/ 302\n/b/* /about/:splat\n/b/c /about/c\n"
VERCEL = '{"cleanUrls": true, "redirects": [{"source": "/a/:path*", "destination": "/about/:path*"}]}'
STORE = {"dir": "media", "store": "out", "public_url": "http://127.0.0.1:9/m", "keys": "content"}
FULL = {
    "site": {"fallback": "index.html"},
    "media": {**STORE, "site_path": "/assets"},
    "steps": [{"name": "index", "command": ["true"], "check": ["true"]}],
}


@pytest.mark.parametrize(
    ("version", "name", "text", "settings"),
    [
        *((version, "m.csv", CSV, FULL) for version in VERSIONS),
        (FIRST, "m.csv", CSV, {"format": 1, "site": {"clean_urls": True, "not_found": "a.css"}}),
        (SECOND, "m.map", "/a /about/;\n", {"site": {"live_url": "http://127.0.0.1:9/docs"}}),
        # Under format 1 these files were served differently, unless they were Cloudflare's.
        (SECOND, "_redirects", "/a /about/\n/b/* /about/:splat\n", {"mappings": {"old_host": "cloudflare"}}),
        (SECOND, "_redirects", NETLIFY, {"format": 2}),
        (SECOND, "dist/_headers", "/*\n  X-A: 1\n", {"format": 2}),
        (SECOND, "vercel.json", VERCEL, {"mappings": {"like_old_host": True}}),
    ],
)
def test_inputs_that_are_served_the_same_keep_their_release_id(tmp_path, version, name, text, settings):
    site = {"dir": "dist", "live_url": "http://127.0.0.1:9"}
    deploy = {"target": "nginx", "root": "www", "preview_url": "http://127.0.0.1:10", "reload": ["true"]}
    project = Project(tmp_path, {"name": "site", "site": site, "deploy": deploy, "mappings": {"file": name}})
    project.configure(**settings)
    project.write({name: text})
    project.write({**NEW_SITE, "ü/e\u0301 x.html": "odd name", "empty": ""}, "dist")
    project.write(MEDIA, "media")
    now = project.json("plan", "--offline")["release"]
    project.command = program(version)
    assert re.fullmatch("[0-9a-f]{24}", now) and project.json("plan", "--offline")["release"] == now


@pytest.mark.parametrize("version", VERSIONS)
def test_every_command_and_flag_is_still_there(tmp_path, version):
    def flags(python):
        printed = subprocess.check_output([*python, "-c", FLAGS], cwd=tmp_path)
        return set(map(tuple, json.loads(printed)))

    earlier = flags(program(version, "python"))
    assert ("rollback", "--to") in earlier and earlier <= flags([sys.executable])
