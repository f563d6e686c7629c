import json

import pytest

from runner.release.release import Mapping, Serving
from tests.support.sites import write_files
from tests.targets.hosts import described

UNFOLDABLE = [Mapping(f"/{n}", f"/?{n}", 301) for n in range(3100)]


def findings(stage, *arguments, **others):
    found = [str(error) for error in stage.target.check(stage.release(*arguments, **others))]
    assert stage.asked() == []
    return found


def test_a_sound_project_has_no_findings_and_the_evidence_names_the_cli(stage):
    assert findings(stage) == []
    assert described(stage.target).place.endswith("at site.test, www.site.test, with Vercel CLI 58.10.0")
    assert 0 < stage.target.behaviour.max_rate <= 100


def test_all_findings_come_at_once(stage, monkeypatch):
    stage.quirks.rolling_release = stage.quirks.protected = True
    monkeypatch.delenv("VERCEL_AUTOMATION_BYPASS_SECRET")
    stage.configure(
        domains=["www.site.test", "other.test", "site.vercel.app"], cli="./none", bulk_redirects=0
    )

    found = findings(stage, mappings=UNFOLDABLE)

    causes = [
        "site.vercel.app moves to each new",
        "not an executable",
        "rolling releases",
        "VERCEL_AUTOMATION_BYPASS_SECRET is not set",
        "does not hold other.test",
        "1,062 mappings do not fit",
    ]
    assert [cause in error for cause, error in zip(causes, found, strict=True)] == [True] * len(causes), found


@pytest.mark.parametrize("cli", ["npx", "npx vercel", "pnpm dlx vercel", "./npx", "./link"])
def test_a_cli_that_fetches_itself_is_refused_unrun(stage, cli):
    write_files(stage.folder, {"npx": f"#!/bin/sh\ntouch {stage.folder}/ran"}).joinpath("npx").chmod(0o755)
    (stage.folder / "link").symlink_to("npx")
    stage.configure(cli=cli)

    (error,) = findings(stage)

    assert "fetches whatever version is newest" in error
    assert not (stage.folder / "ran").exists()


@pytest.mark.parametrize(
    ("keys", "variables", "cause"),
    [
        ({"project": "other"}, {}, "has no project other"),
        ({"team": "other"}, {}, "Not authorized for this scope"),
        ({}, {"VERCEL_TOKEN": "expired_token"}, "check that VERCEL_TOKEN has not expired"),
        ({}, {"VERCEL_TOKEN": "Bearer token"}, "set it to the token alone"),
        ({}, {"VERCEL_TOKEN": ""}, "VERCEL_TOKEN"),
        ({}, {"SSL_CERT_FILE": "/missing.pem"}, "SSL_CERT_FILE"),
    ],
)
def test_wrong_access_is_named(stage, monkeypatch, keys, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    stage.configure(**keys)

    (error,) = findings(stage)

    assert cause in error


def test_bulk_redirects_are_held_to_the_plan(stage, capsys):
    assert findings(stage, mappings=UNFOLDABLE) == []
    assert "more than the plan includes" in capsys.readouterr().err
    stage.configure(bulk_redirects=26_000)
    assert findings(stage, mappings=UNFOLDABLE) == []
    assert capsys.readouterr().err == ""
    stage.quirks.plan = "hobby"
    assert findings(stage, mappings=UNFOLDABLE[:2000]) == []
    (error,) = findings(stage, mappings=UNFOLDABLE)
    assert "Hobby plan has no bulk redirects" in error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("builds.json", {"target": "preview"}, "built for preview"),
        ("builds.json", {"builds": [{"error": {}}]}, "a build that failed"),
        ("builds.json", [], "builds.json:1: the file is not"),
        ("functions/a.func/.vc-config.json", {"filePathMap": {"x": "node_modules/x"}}, "--standalone"),
        ("config.json", {"version": 3, "routes": [{"src": "/a"}] * 2048}, "needs 2,048 routes"),
        ("config.json", {"version": 3, "routes": {"src": "/a"}}, "config.json:1: routes is not"),
        ("config.json", {"version": 3, "overrides": {"a.txt": "b"}}, "overrides.a.txt is not"),
    ],
)
def test_build_output_that_could_not_ship_is_refused(stage, name, content, cause):
    files = {"config.json": '{"version": 3}', "static/a.txt": "a", name: json.dumps(content)}

    (error,) = findings(stage, files, serving=Serving(prebuilt=True))

    assert cause in error
