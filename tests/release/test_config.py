from datetime import UTC, datetime

import pytest

from runner.cli.common import locate
from runner.release.settings import policy
from runner.run.release_file import load_config
from tests.release.projects import MEDIA, RELEASE_TOML, assert_refusals, project, refusals


def mistakes(folder, text):
    (folder / "release.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return refusals(folder, load_config, folder / "release.toml")


def test_relative_paths_start_at_the_files_folder(tmp_path, monkeypatch):
    project(tmp_path / "blog", more=MEDIA)
    monkeypatch.chdir(tmp_path)
    config = load_config((tmp_path / "blog/release.toml").relative_to(tmp_path))
    assert (config.site.dir, config.media.dir) == (tmp_path / "blog/dist", tmp_path / "blog/media")
    assert config.place("site", "live_url") == "blog/release.toml:5"


def test_a_file_from_a_windows_editor_reads_the_same(tmp_path):
    clean = project(tmp_path)
    (tmp_path / "release.toml").write_bytes(RELEASE_TOML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(tmp_path / "release.toml") == clean


def test_every_mistake_is_reported_at_once_with_its_line(tmp_path):
    text = """\
name = "my site"
[site]
dir = "dist"
live_ur = "https://www.example.org"
build = "npm run build"
[deploy]
target = "nginx"
root = "/srv/REPLACE_ME"
reload = ["nginx"]
[verify]
allow = [
    { path = "/a", reason = "retired" },
    { path = "/b", reson = "retired" },
]
[[steps]]
name = "index"
command = ["a"]
check = ["a"]
[[steps]]
name = "index"
command = ["a", 1]
check = ["a"]
"""
    assert_refusals(
        mistakes(tmp_path, text),
        ("release.toml:1", "only letters, digits"),
        ("release.toml:4", "unknown key site.live_ur", "did you mean live_url?"),
        ("release.toml:5", "list of words"),
        ("release.toml:6", "deploy.preview_url is missing"),
        ("release.toml:8", "placeholder REPLACE_ME"),
        ("release.toml:13", "did you mean reason?"),
        ("release.toml:20", "same name as the one on line 16"),
        ("release.toml:21", "each item of steps.command: must be text"),
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "phrase"),
    [
        ("[site]", "[Site]", 3, "did you mean site?"),
        ("live_url", "live-url", 5, "did you mean live_url?"),
        ("reload =", "relaod =", 11, "did you mean reload?"),
        ('root = "www"', 'root = "www"\nclean_urls = true', 10, "move clean_urls under [site]"),
        ('root = "www"', 'root = "www"\nwindow_ends = 1', 10, "above the first table"),
        ('root = "www"', 'root = "www"\nzzz = 1', 10, "the keys here are"),
        ('"nginx"\n', '"apache"\n', 8, "must be one of 'nginx', 'vercel', 'cloudflare', 'command'"),
        ('target = "nginx"\n', "", 7, "deploy.target is missing"),
        ("dir =", "dir\u00a0=", 4, "no-break"),
        ('"dist"', "dist", 4, "put text in quotes"),
        ('"dist"', "“dist”", 4, "straight quotes"),
        ('"dist"', '"C:\\site"', 4, "single quotes"),
        ('"dist"', '"dist"\nclean_urls = True', 5, "lower case"),
        ('"dist"', '"dist"\ndir = "out"', 5, "once"),
        ('"dist"', '"di\\u0000st"', 4, "NUL"),
        ("https://www.example.org", "www.example.org", 5, "must be a URL"),
        ("https://www.example.org", "https://www..example.org", 5, "must be a URL"),
        ("\n\n[site]", "\ncutover.patience = inf\n[site]", 2, "finite"),
        ("\n\n[site]", "\nverify.timeout = 99999999\n[site]", 2, "86400"),
        ("\n\n[site]", '\nverify.access = [{ origin = "https://*.a.test:x" }]\n[site]', 2, "a host"),
        ("https://www.example.org", "https://www.example.org/a/../b", 5, "must have a plain path"),
        ("\n\n[site]", "\nwindow_ends = 2027-03-01T02:00:00\n[site]", 2, "no time zone"),
        ("\n\n[site]", "\nformat = 3\n[site]", 2, "upgrade release-runner"),
        ("\n\n[site]", "\n[steps]\n[site]", 2, "[[steps]]"),
    ],
)
def test_a_mistake_names_its_line_and_the_way_out(tmp_path, old, new, line, phrase):
    assert_refusals(mistakes(tmp_path, RELEASE_TOML.replace(old, new, 1)), (f"release.toml:{line}", phrase))


@pytest.mark.parametrize(
    "typed",
    ["2027-03-01T02:00:00Z", "2027-03-01 03:00:00+01:00", '"2027-03-01 02:00 UTC"', '"2027-03-01t02:00z"'],
)
def test_spellings_of_one_moment(tmp_path, typed):
    (tmp_path / "release.toml").write_text(f"window_ends = {typed}\n{RELEASE_TOML}")
    assert load_config(tmp_path / "release.toml").window_ends == datetime(2027, 3, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    "value", ["REPLACE_ME", "/srv/replace-me", "CHANGEME", "<folder>", "TODO", "YOUR_SITE"]
)
def test_placeholders_are_refused(tmp_path, value):
    found = mistakes(tmp_path, RELEASE_TOML.replace('"www"', f'"{value}"'))
    assert_refusals(found, ("release.toml:9", "placeholder"))


def test_text_that_only_resembles_a_placeholder_passes(tmp_path):
    more = '[guard]\npatterns = [{ name = "unfinished", text = "REPLACE_ME" }]'
    config = project(tmp_path, more=more, site='build = ["./replace-media", "todo", "exchangemenu"]')
    assert config.guard.patterns[0].text == "REPLACE_ME"


@pytest.mark.parametrize(
    "more",
    ['token = "hunter22"', '[mappings]\nstore = "postgresql://me:hunter22@db/site"', "token = hunter22"],
)
def test_a_secret_is_refused_and_not_repeated(tmp_path, more):
    [error] = mistakes(tmp_path, RELEASE_TOML + more)
    assert error.startswith("release.toml:1") and "hunter22" not in error


def test_a_file_that_cannot_be_read_names_the_cause(tmp_path):
    assert_refusals(refusals(tmp_path, load_config, tmp_path / "a.toml"), ("a.toml:1", "No such file"))
    assert_refusals(mistakes(tmp_path, RELEASE_TOML.encode("utf-16")), ("release.toml:1", "not UTF-8"))
    assert_refusals(mistakes(tmp_path, b"\n# caf\xe9\n"), ("release.toml:2", "not UTF-8"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, [("policy.toml:1", "No such file")]),
        ("auto = [1]\nstarters = me\n", [("policy.toml:2", "not valid TOML")]),
        ("\nformat = 2\n", [("policy.toml:2", "upgrade")]),
        (
            'starter_may_aprove = true\n[signers]\nops = "key"\n'
            "[quorum]\n4 = 0\nlast = 2\n[telegram]\nuser = {}\n",
            [
                ("policy.toml:1", "did you mean starter_may_approve?"),
                ("policy.toml:3", "SSH public key"),
                ("policy.toml:5", "quorum.4: must be greater"),
                ("policy.toml:6", "the key quorum.last"),
                ("policy.toml:8", "did you mean users?"),
            ],
        ),
    ],
)
def test_the_policy_is_reported_as_release_toml_is(tmp_path, monkeypatch, text, expected):
    monkeypatch.setattr(policy, "HOST_POLICY", tmp_path / "absent.toml")
    monkeypatch.setenv(policy.VARIABLE, str(tmp_path / "policy.toml"))
    if text:
        (tmp_path / "policy.toml").write_text(text)
    assert_refusals(refusals(tmp_path, policy.load_policy), *expected)


@pytest.mark.parametrize("state", ["../shared", "", "~nobody-of-that-name/state"])
def test_stop_and_approve_find_the_runners_state_folder_also_through_a_link(tmp_path, state):
    config = project(tmp_path / "sites/blog", more=f'[paths]\nstate = "{state}"')
    (tmp_path / "current").symlink_to("sites/blog")
    file = tmp_path / "current/release.toml"
    assert locate(file).state == load_config(file).paths.state / config.name
