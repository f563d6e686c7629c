import os
import re
import subprocess
import sys

import pytest

from runner.cli.setup import init
from runner.run.release_file import load_config
from runner.targets.nginx.layout import include_lines
from tests.support import launcher
from tests.support.servers import Nginx, free_port
from tests.support.sites import write_files


def cli(*arguments, expect=0, cwd=None, path=""):
    """With no PATH there is no Chromium to start."""
    done = launcher.run([*launcher.COMMAND, *arguments], cwd=cwd, env={**os.environ, "PATH": str(path)})
    assert done.returncode == expect, done.stderr
    return done


def filled_in(file, text):
    values = {
        "dir": "dist",
        "store": "s3://bucket",
        "live_url": "https://a.test",
        "public_url": "https://m.test",
    }
    text = re.sub(r'(\w+) = "REPLACE_ME"', lambda found: f'{found[1]} = "{values[found[1]]}"', text)
    file.write_text(text.replace("REPLACE_ME", "account"))
    return load_config(file)


def test_doctor_names_each_placeholder_and_nothing_else(tmp_path):
    write_files(tmp_path, {"_site/index.html": "", "media/a.png": ""})
    said = cli("init", cwd=tmp_path).stdout
    refusal = cli("doctor", "release.toml", cwd=tmp_path, expect=2).stderr
    assert re.findall(r"^release.toml:\d+: (\S+)", refusal, re.M) == [
        "site.live_url",
        "media.store",
        "media.public_url",
    ]

    file = tmp_path / "release.toml"
    config = filled_in(file, file.read_text())
    assert (config.site.dir.name, config.media.keys) == ("_site", "content")
    assert all(line.partition("  #")[0] in said for line in include_lines(config.deploy.root))


def test_nginx_takes_the_printed_blocks_as_they_are(tmp_path):
    blocks = re.search(r"(?ms)^include .*^}$", cli("init", tmp_path / "blog").stdout)[0]
    assert "listen 80;" in blocks and "listen 127.0.0.1:8008;" in blocks
    port = free_port(2)  # a test of the configuration opens the ports
    blocks = blocks.replace(":8008;", f":{port + 1};").replace(" 80;", f" 127.0.0.1:{port};")
    subprocess.run(Nginx(tmp_path / "nginx", blocks, port).test, check=True)


WRANGLER_FILES = {
    "wrangler.jsonc": """{
        // "name": "old",
        "name": "blog", "account_id": "0a1b",
        "routes": [{ "pattern": "www.example.org", "custom_domain": true }],
        "assets": { "directory": "./web/", "not_found_handling": "single-page-application", },
    }""",
    "wrangler.toml": """name = "blog"
account_id = '0a1b'
routes = [{ pattern = "www.example.org", custom_domain = true }]
[assets]
directory = "web"  # built
not_found_handling = "single-page-application"
""",
}


@pytest.mark.parametrize("name", WRANGLER_FILES)
def test_a_wrangler_configuration_leaves_nothing_to_fill_in(tmp_path, name):
    write_files(tmp_path, {name: WRANGLER_FILES[name]})
    assert "nginx" not in cli("init", cwd=tmp_path).stdout
    config = load_config(tmp_path / "release.toml")
    site, deploy = config.site, config.deploy
    assert (deploy.target, deploy.account, deploy.worker) == ("cloudflare", "0a1b", "blog")
    assert (site.dir, site.live_url) == (tmp_path / "web", "https://www.example.org")
    assert (site.fallback, site.clean_urls, config.mappings.old_host) == ("index.html", True, "cloudflare")


@pytest.mark.parametrize("target", ["cloudflare", "vercel", "command"])
def test_it_writes_the_keys_of_the_target_that_is_asked_for(tmp_path, target):
    cli("init", tmp_path, "--target", target)
    file = tmp_path / "release.toml"
    text = file.read_text().replace('live_url = "REPLACE_ME"', 'live_url = "https://a.test"')
    file.write_text(text.replace("REPLACE_ME", "a.test"))
    assert load_config(file).deploy.target == target


def test_with_serve_nothing_is_left_to_fill_in(tmp_path):
    write_files(tmp_path, {"dist/index.html": ""})
    assert "add --serve" in cli("init", tmp_path, "--port", "9000", expect=2).stderr
    assert "REPLACE_ME" not in cli("init", tmp_path, "--serve", "--port", "9000").stdout
    config = load_config(tmp_path / "release.toml")
    assert config.site.live_url == "http://127.0.0.1:9000"
    assert config.deploy.review_url().startswith("http://127.0.0.1:9001/")


@pytest.mark.parametrize(("folder", "name"), [('my "blog".org', "my-blog-org"), ("博客", "site")])
def test_it_is_valid_once_filled_in_and_so_is_every_commented_line(tmp_path, folder, name):
    cli("init", tmp_path / folder)
    file = tmp_path / folder / "release.toml"
    text = file.read_text()
    assert (filled_in(file, text).name, load_config(file).media) == (name, None)
    everything = filled_in(file, re.sub(r"^# (?=\w+ = |\[\w+\]$)", "", text, flags=re.M))
    assert (everything.media.keys, everything.gates.auto) == ("content", [1, 2, 4])


@pytest.mark.browser
def test_the_browser_is_on_only_where_it_really_works(tmp_path):
    def has_browser(name):
        file = tmp_path / name / "release.toml"
        return filled_in(file, file.read_text()).browser is not None

    assert "[browser] is on" in cli("init", tmp_path / "works", path=os.environ["PATH"]).stdout
    assert "apt install chromium" in cli("init", tmp_path / "none").stdout
    write_files(tmp_path, {"chromium": "#!/bin/sh\nexit 1\n"}).joinpath("chromium").chmod(0o755)
    assert "does not start" in cli("init", tmp_path / "broken", path=tmp_path).stdout
    assert [has_browser(name) for name in ("works", "none", "broken")] == [True, False, False]


def test_without_the_extra_the_browser_stays_off_and_the_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "playwright", None)
    init(tmp_path)
    assert "release-runner[browser]" in capsys.readouterr().out
    assert "\n# [browser]\n" in (tmp_path / "release.toml").read_text()


def test_it_never_overwrites(tmp_path):
    write_files(tmp_path, {"release.toml": "mine"})
    assert "exists" in cli("init", tmp_path, expect=3).stderr
    assert "not a folder" in cli("init", tmp_path / "release.toml", expect=2).stderr
    assert (tmp_path / "release.toml").read_text() == "mine"
