"""`release-runner inspect`, on real builds."""

import json
from typing import get_args

import pytest

from runner.checks.site.findings import WORDING
from runner.release.settings.inspect import SiteCheckKind
from tests.support import launcher
from tests.support.generators import ASTRO_WITH_A_POST, GENERATORS, URL, Source
from tests.support.servers import REPOSITORY
from tests.support.sites import write_files


def inspect(*arguments, expect=0):
    done = launcher.run([*launcher.COMMAND, "inspect", *arguments])
    assert done.returncode == expect, done.stderr
    return done


@pytest.mark.parametrize("generator", [*GENERATORS, "astro"])
def test_a_real_build_has_no_finding_and_nor_has_an_everyday_edit(generator):
    source = Source(generator)
    edited = ASTRO_WITH_A_POST if generator == "astro" else source.with_everyday_edit()
    for arguments in ([source.built()], [edited.built(), "--base", source.built()]):
        report = json.loads(inspect(*arguments, "--url", URL, "--json").stdout)
        assert report["findings"] == [] and report["pages"] and len(report["notes"]) == 1


@pytest.mark.parametrize(
    ("generator", "lost"),
    [
        ("hugo", "images/paper.svg"),
        ("mkdocs", "assets/javascripts/bundle.*.js"),
        ("vitepress", "assets/chunks/framework.*.js"),
        ("vitepress", "assets/inter-italic-greek.*"),
        ("vite", "assets/knots-*.js"),
        ("vite", "assets/tides-*.css"),
        ("vite", "assets/buoy-*.svg"),
    ],
)
def test_a_file_that_a_real_build_has_lost_blocks(tmp_path, generator, lost):
    source = Source(generator)
    (file,) = source.build_into(tmp_path / "dist").glob(lost)
    file.unlink()
    done = inspect(tmp_path / "dist", "--base", source.built(), "--json", expect=6)
    report, path = json.loads(done.stdout), f"/{file.relative_to(tmp_path / 'dist')}"
    assert report["blocked"] and path in done.stderr
    for finding in report["findings"]:
        assert (finding["kind"], finding["level"], finding["path"]) == ("missing_asset", "block", path)
        lines = (tmp_path / "dist" / finding["file"]).read_text().split("\n")
        assert file.name in lines[finding["line"] - 1]


def test_with_no_url_the_site_is_where_the_base_says(tmp_path):
    staging = Source("hugo").build_into(tmp_path / "dist", "https://staging.example")
    done = inspect(staging, "--base", Source("hugo").built(), expect=6)
    assert "findings need a person" in done.stderr and 'kind = "other_host"' in done.stderr
    output = done.stdout
    assert "WARNING, needs a person: index.html:7: the canonical https://staging.example/ is on" in output


def test_redirects_and_excuses_come_from_the_folder_or_the_release_file(tmp_path):
    old = write_files(tmp_path / "old", {"index.html": "Home", "a.html": "A"})
    new = write_files(tmp_path / "new", {"index.html": "<img src=x.png>", "_redirects": "/a.html / 301"})
    done = inspect(new, "--base", old, expect=6)
    assert "WARNING" not in done.stdout and "name that file with --rules" in done.stderr
    rules = f"""
        name = "site"
        site = {{ dir = "dist", live_url = "{URL}" }}
        deploy = {{ target = "nginx", root = "www", preview_url = "http://127.0.0.1:1", reload = ["true"] }}
        [[inspect.allow]]
        kind = "missing_asset"
        path = "/x.png"
        reason = "It comes later"
    """
    write_files(tmp_path, {"release.toml": rules})
    output = inspect(new, "--base", old, "--rules", tmp_path / "release.toml").stdout
    assert "It comes later" in output
    done = inspect(new, "--rules", tmp_path / "release.toml", "--url", f"{URL}/docs")
    assert "the image /docs/x.png" in done.stdout


def test_a_name_beyond_ascii_is_read_in_any_locale(tmp_path, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}.items():
        monkeypatch.setenv(name, value)
    write_files(tmp_path, {"é.html": "<img src=x.png>"})
    assert json.loads(inspect(tmp_path, "--json").stdout)["findings"][0]["file"] == "é.html"


def test_a_url_may_have_a_path(tmp_path):
    old = write_files(tmp_path / "old", {"index.html": '<script src="/docs/a.js"></script>Hi', "a.js": ""})
    new = write_files(tmp_path / "new", {"index.html": '<script src="/a.js"></script>Hi', "a.js": ""})
    assert "0 findings" in inspect(old, "--url", f"{URL}/docs/").stdout
    assert "the script /a.js is not" in inspect(new, "--base", old, "--url", f"{URL}/docs/", expect=6).stderr


def test_bad_arguments_name_the_cause(tmp_path):
    assert f"{tmp_path} is empty" in inspect(tmp_path, expect=2).stderr
    write_files(tmp_path, {"index.html": "Home"})
    assert "nowhere does not exist" in inspect(tmp_path, "--base", "nowhere", expect=2).stderr
    assert "--url must be a URL" in inspect(tmp_path, "--url", "example.org", expect=2).stderr


def test_a_finding_does_not_repeat_a_secret(tmp_path):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    page = f'<p>Hello<script src="/{secret}.js"></script><script src="/lost.js"></script>'
    site = write_files(tmp_path / "dist", {"index.html": page})
    done = inspect(site, "--json", expect=6)
    assert secret not in done.stdout + done.stderr
    assert "index.html:1: missing asset [withheld" in done.stderr and "/lost.js" in done.stderr
    assert [one["path"] for one in json.loads(done.stdout)["findings"]] == ["/", "/lost.js"]


def test_every_kind_has_its_words_and_is_documented():
    page = (REPOSITORY / "docs/reference/site-checks.md").read_text()
    assert [kind for kind in get_args(SiteCheckKind) if kind not in WORDING or f"`{kind}`" not in page] == []
