"""How the command target treats commands that fail, stall or print the wrong thing."""

import json
import os
import subprocess

import pytest

from runner.release.deployment import Deployment
from runner.release.release import Mapping, Serving
from runner.system import stopping
from runner.system.errors import Mismatch, Refused, Transient
from runner.targets.registry import open_target
from tests.support.nginx_site import config_of, get
from tests.support.sites import release_of, write_files
from tests.targets.hosts import command_host, has

PUBLISH = """echo '{"id": 7, "release": "'$RELEASE_ID'", "url": "https://7.site.test/"}' > deployed"""
SCRIPTS = {
    "find": "cat deployed 2>/dev/null || echo null",
    "deploy": PUBLISH,
    "current": "cat live 2>/dev/null || echo null",
    "switch": "cp deployed live",
}


@pytest.fixture
def target_with(folder, monkeypatch):
    monkeypatch.setattr(stopping, "sleep", lambda seconds: None)

    def make(settings=None, **scripts):
        commands = {
            name: ["sh", "-c", f"echo >> {name}.calls; {text}"] for name, text in (SCRIPTS | scripts).items()
        }
        table = {"target": "command", **commands, **(settings or {})}
        return open_target(config_of(folder, "https://site.test", table, cutover={"patience": 0.1}))

    return make


@pytest.fixture
def built(folder):
    site_dir = write_files(folder / "dist", {"index.html": "home"})
    return release_of(site_dir), site_dir


def calls(folder, name):
    return len((folder / f"{name}.calls").read_text())


def test_four_commands_are_enough(target_with, built):
    target = target_with(switch='echo "$DEPLOYMENT_ID $ROLLBACK" | grep -x "7 1" && cp deployed live')
    assert target.current() is None
    deployment = target.deploy(*built)
    assert target.preview(deployment).url == "https://7.site.test"
    target.switch(deployment, rollback=True)
    target.prune(())
    assert target.current() == Deployment("7", built[0].id)
    assert has(target, Deployment("before-the-runner"))


@pytest.mark.parametrize("ending", ["exit 1", "exit 75", "kill -9 $$"])
def test_a_deploy_that_fails_after_its_work_makes_no_second_deployment(target_with, built, folder, ending):
    assert target_with(deploy=f"{PUBLISH}; {ending}").deploy(*built).id == "7"
    assert calls(folder, "deploy") == 1


@pytest.mark.parametrize(
    ("script", "error", "words", "attempts"),
    [
        ("echo quota used up >&2; exit 1", Refused, "quota used up", 1),
        ("true", Refused, "does not find release", 1),
        ("exit 75", Transient, "exited 75", 6),
    ],
)
def test_only_exit_75_is_retried(target_with, built, folder, script, error, words, attempts):
    with pytest.raises(error, match=words):
        target_with(deploy=script).deploy(*built)
    assert calls(folder, "deploy") == attempts


def test_a_command_that_hangs_is_ended(target_with):
    with pytest.raises(Transient, match="did not end within"):
        target_with({"timeout": 0.05}, current="sleep 600").current()


@pytest.mark.parametrize(
    ("scripts", "error"),
    [
        ({"switch": "exit 1"}, Refused),
        ({"switch": "true"}, Transient),
        ({"switch": "cp deployed live; exit 1"}, Transient),
        ({"current": "exit 1"}, Transient),
        ({"switch": "[ -e tried ] && exit 1; touch tried; exit 75"}, Transient),
    ],
)
def test_a_switch_is_refused_only_if_live_cannot_have_moved(target_with, built, scripts, error):
    target = target_with(**scripts)
    with pytest.raises(error):
        target.switch(target.deploy(*built), rollback=False)


@pytest.mark.parametrize(
    ("printed", "words"),
    [
        ("", "not one JSON document"),
        ("Logging in...\nnull", "not one JSON document"),
        ("[]", "the value"),
        ('{"id": "a"}', "release: Field required"),
        ('{"id": "a; reboot", "release": null}', "id: String should match"),
        ('{"id": "a", "release": "v1.2"}', "release: String should match"),
        ('{"id": "a", "release": null, "url": "a.site.test"}', "url: .*must be a URL"),
    ],
)
def test_unusable_output_is_never_taken_for_nothing_live(target_with, folder, printed, words):
    (folder / "live").write_text(printed)
    with pytest.raises(Refused, match=rf"\[deploy\] current printed .*{words}"):
        target_with().current()


def test_find_may_not_give_another_release(target_with, built):
    target = target_with()
    target.deploy(*built)
    with pytest.raises(Mismatch, match="was asked for release"):
        target.find("0" * 24)


def test_credentials_reach_the_commands_and_no_message(target_with, built, monkeypatch):
    target = target_with(
        {"credentials": ["HOST_PASS"], "prune": ["./absent"]}, current="echo $HOST_PASS; exit 1"
    )
    missing_program, missing_credential = map(str, target.check(built[0]))
    assert "./absent" in missing_program
    assert "HOST_PASS is not set" in missing_credential
    monkeypatch.setenv("HOST_PASS", "loopback-pass-31c7")
    with pytest.raises(Refused, match=r"\| \[masked\]"):
        target.current()


def test_the_bundle_lists_redirects_so_that_the_first_match_wins(target_with, built, folder):
    rows = [Mapping("/a/*", "/b/:splat", 301), Mapping("/a/b/*", "/", 302), Mapping("/a/z :中", "/c?d", 308)]
    release = release_of(built[1], rows, serving=Serving(clean_urls=True))
    target_with(deploy=f'cp -r "$BUNDLE" copy; echo "$BUNDLE" > where; {PUBLISH}').deploy(release, built[1])
    lines = ["/a/z%20%3A%E4%B8%AD /c?d 308", "/a/b/* / 302", "/a/* /b/:splat 301"]
    assert (folder / "copy/_redirects").read_text().splitlines() == lines
    description = json.loads((folder / "copy/release.json").read_text())
    assert description["redirects"][0] == {"source": "/a/z :中", "target": "/c?d", "status": 308}
    assert (description["format"], description["release"], description["clean_urls"]) == (1, release.id, True)
    assert not os.path.exists((folder / "where").read_text().strip())


def test_the_example_takes_a_refused_configuration_out_again(folder):
    with command_host(folder) as host:
        base = host.target.current()
        _, candidate = host.deploy({"index.html": "new"})
        (folder / "server/releases" / candidate.id / "nginx/server.conf").write_text("nonsense;")
        with pytest.raises(Refused, match="unknown directive"):
            host.target.switch(candidate, rollback=False)
        assert host.target.current() == base
        subprocess.run(host.server.test, check=True, capture_output=True)
        assert get(host.live_url, "/").status == 200


def test_the_example_prunes_all_but_five_and_what_is_in_use(folder):
    with command_host(folder) as host:
        base = host.target.current()
        made = [host.deploy({"index.html": str(number)})[1] for number in range(7)]
        host.target.preview(made[0])
        host.target.prune(())
        assert set(host.target.deployments()) == {base, made[0], *made[2:]}
