"""The real Vercel CLI against the stand-in. It is slow, so each test proves several things."""

import json
import os
import shutil
import subprocess

import pytest

from runner.release.release import MARKER_PATH, Mapping, Serving
from runner.system.errors import Refused, Transient
from runner.targets.vercel.layout import lay_out
from tests.support.sites import release_of, write_files
from tests.support.vercel_edge import OUTPUT
from tests.targets.hosts import described


def test_a_lost_reply_leaves_one_deployment_that_takes_no_traffic(real_stage):
    stage, vercel = real_stage, real_stage.vercel
    stage.quirks.root_directory = "apps/web"
    rows = [Mapping(f"/old/{n}", f"/new/{n * 7919 % 100_003}x", 301) for n in range(2100)]
    release = stage.release({"index.html": "home", "ü & $1.txt": "odd", ".env.html": "dot"}, rows)
    write_files(stage.folder, {".env": "SECRET=1", "dist/added-after-the-seal.html": "late"})
    assert "Vercel CLI 58.10.0" in described(stage.target).place
    before = stage.target.footprint()
    vercel.lose_reply()

    deployment = stage.target.deploy(release, stage.site)

    (made,) = vercel.deployments_of(release.id)
    assert deployment.id == made.id
    assert stage.target.footprint() == before
    static = {OUTPUT + "static/" + name for name in [*release.site, MARKER_PATH[1:]]}
    assert set(made.output.files) == {*static, OUTPUT + "config.json", "apps/web/bulk-redirects.json"}
    assert stage.get(made.url + MARKER_PATH).json() == {"release": release.id}
    bulk = made.output.bulk[0]
    assert stage.get(f"{made.url}{bulk['source']}?v=1").headers["location"] == bulk["destination"] + "?v=1"


def test_build_output_keeps_its_functions_links_modes_and_crons(real_stage):
    stage = real_stage
    own = {
        "version": 3,
        "routes": [{"handle": "filesystem"}, {"src": "/.*", "dest": "/render"}],
        "crons": [{"path": "/nightly", "schedule": "0 3 * * *"}],
        "images": {"sizes": [640]},
    }
    function = "functions/render.func/"
    files = {"config.json": json.dumps(own), "static/logo.svg": "<svg/>", function + ".vc-config.json": "{}"}
    write_files(stage.site, {**files, function + "run": "#!/bin/sh", function + "store/a/index.js": "a"})
    write_files(stage.site, {function + "node_modules/b.js": "b"})
    (stage.site / function / "run").chmod(0o755)
    links = {function + "node_modules/a": "../store/a", "functions/nightly.func": "render.func"}
    for link, destination in links.items():
        (stage.site / link).symlink_to(destination)
    release = _release_through_links(stage)
    stage.quirks.listing_lag = 1000

    deployment = stage.target.deploy(release, stage.site)

    output = stage.vercel.project.deployments[deployment.id].output
    assert output.links == {OUTPUT + link: destination for link, destination in links.items()}
    assert output.modes[OUTPUT + function + "run"] & 0o111
    assert not output.modes[OUTPUT + function + "store/a/index.js"] & 0o111
    assert {**output.config, "routes": output.config["routes"][-2:]} == own
    assert stage.get(deployment.url + "/anything").text == "function render"
    assert stage.get(deployment.url + "/old").headers["location"] == "/new"
    assert stage.get(deployment.url + MARKER_PATH).json() == {"release": release.id}
    assert stage.target.footprint()["crons"] == "none"
    stage.target.switch(deployment, rollback=False)
    stage.vercel.project.settle()
    assert stage.target.footprint()["crons"] == "0 3 * * * /nightly"


def _release_through_links(stage):
    flat = shutil.copytree(stage.site, stage.folder / "flat")
    return release_of(flat, [Mapping("/old", "/new", 308)], serving=Serving(prebuilt=True))


def test_what_the_cli_says_tells_a_passing_fault_from_a_refusal(real_stage):
    stage = real_stage
    stage.configure(listing_delay=0)
    stage.vercel.lose_request("POST /v13/deployments")
    with pytest.raises(Transient, match="lists no new deployment"):
        stage.deploy()
    stage.vercel.refuse("POST /v13/deployments", 402)
    with pytest.raises(Refused, match="Refused by a test"):
        stage.deploy()
    assert list(stage.vercel.project.deployments) == [stage.vercel.first.id]


def test_the_routes_satisfy_vercels_own_schema(real_stage):
    """The stand-in is lenient. `vercel build` holds the routes of a vercel.json to the real rules."""
    stage = real_stage
    rows = [Mapping(f"/é ({n})$[+]/^{{|}}\\.png", "/new", 308) for n in range(2100)]
    pages = dict.fromkeys(("a.html", "a/index.html", "404.html"), "")
    serving = Serving(clean_urls=True, not_found="404.html")
    release = stage.release(pages, [*rows, Mapping("/s/*", "/:splat", 301)], serving=serving)
    routes = lay_out(release, None).config["routes"]

    def build(routes):
        project = {"projectId": "prj_loopback", "orgId": "team_loopback", "settings": {}}
        files = {"vercel.json": json.dumps({"routes": routes}), ".vercel/project.json": json.dumps(project)}
        command = [stage.vercel.cli, "build", "--prod", "--api", stage.vercel.api_url]
        quiet = {"VERCEL_TELEMETRY_DISABLED": "1", "NO_UPDATE_NOTIFIER": "1"}
        environment = {"PATH": os.environ["PATH"], "HOME": str(stage.folder), **quiet}
        folder = write_files(stage.site, files)
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    built = build(routes)

    assert built.returncode == 0, built.stderr
    assert "4096" in build([{**routes[1], "src": "/" * 4097}]).stderr
