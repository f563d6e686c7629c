"""An ordinary user's first release of an Astro site, with the README's lines, and then under systemd."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.generators import TOOLS, Source
from tests.support.launcher import COMMAND
from tests.support.servers import free_port, is_listening, wait_until
from tests.support.sites import write_files
from tests.support.systemd import ASK_EVERY

pytestmark = pytest.mark.root


def test_an_astro_site_goes_live_with_two_lines_and_its_nginx_outlives_every_run(machine):
    machine.add_user("writer")
    # Above the site, so that Astro finds the packages and writes its caches elsewhere.
    machine.run("mount", "--mkdir", "--bind", "-o", "ro", TOOLS / "node_modules", "/home/writer/node_modules")
    site, port = write_files(machine.path("/home/writer/blog"), Source("astro").files()), free_port(2)
    machine.run("chown", "-R", "writer", "/home/writer/blog")
    quiet = {"ASTRO_TELEMETRY_DISABLED": "1", "ASTRO_DISABLE_UPDATE_CHECK": "true"}
    quiet["NPM_CONFIG_UPDATE_NOTIFIER"] = "false"

    def typed(line, **options):
        return machine.shell(f"cd ~/blog; {line}", account="writer", env=quiet, **options).stdout

    def page(path="/guide/tides/"):
        return httpx.get(f"http://127.0.0.1:{port}{path}")

    def unit_of_nginx():
        pid = (site / ".served/release/nginx/nginx.pid").read_text().strip()
        return pid, typed(f"ps -o user=,uunit= -p {pid}", expect=None).split()

    typed(f"release-runner init --one-approval --serve --port {port}")
    typed(r"sed -i '/^\[browser]/d' release.toml")  # it has tests of its own, and is slow
    with ThreadPoolExecutor() as threads:
        run = threads.submit(typed, "release-runner run release.toml")
        wait_until(lambda: run.done() or (site / "state/blog/HOLD-3.txt").exists(), "HOLD-3", 280)
        assert not run.done(), run.result()
        hold = json.loads(typed("release-runner status release.toml --wait --json"))["hold"]
        typed(f"release-runner approve release.toml --sha {hold['sha256']}")
        assert "is live" in run.result()
    assert "twice a day" in page().text
    asset = next((site / "dist/_astro").glob("*.css"))
    assert "immutable" in page(f"/_astro/{asset.name}").headers["Cache-Control"]

    # A unit of the user's takes over, and a release in a unit does not take nginx with it.
    (site / "release.toml").write_text(
        (site / "release.toml").read_text().replace("\nbuild =", "\n# build =")
    )
    typed(typed("release-runner install-units release.toml --user").partition("Next: ")[2].splitlines()[0])
    ended = "systemctl --user show --property=ActiveState --value release-runner@blog"
    wait_until(lambda: typed(ended).strip() == "inactive", "the unit's end", every=ASK_EVERY)
    first, place = unit_of_nginx()
    assert place == ["writer", "release-runner-serve@blog.service"] and page().status_code == 200

    typed("release-runner serve release.toml --stop")
    assert not is_listening(port)
    typed("systemctl --user start release-runner@blog")
    wait_until(lambda: typed(ended).strip() == "inactive", "the unit's end", every=ASK_EVERY)
    second, place = unit_of_nginx()
    assert second != first and place[1] == "release-runner-serve@blog.service"

    typed(f"kill -KILL {second}")
    wait_until(lambda: not is_listening(port), "the workers' end")
    wait_until(lambda: is_listening(port), "the restart")

    # As at a reboot.
    uid = typed("id -u").strip()
    machine.run("systemctl", "stop", f"user@{uid}")
    assert not is_listening(port)
    machine.run("systemctl", "start", f"user@{uid}")
    wait_until(lambda: is_listening(port), "nginx after the manager's start")
    assert page().status_code == 200


def test_the_system_manager_runs_it_in_the_sandbox_with_none_of_the_credentials(machine, folder):
    machine.add_user("writer")
    write_files(machine.path("/home/writer/blog"), {"dist/index.html": "home"})
    machine.run("chown", "-R", "writer", "/home/writer/blog")
    port, file = free_port(2), "/home/writer/blog/release.toml"
    machine.shell(f"cd ~/blog; PATH= {COMMAND[0]} init --serve --port {port}", account="writer")
    machine.shell(f"printf '[gates]\\nauto = [1, 2, 3, 4]' >> {file}")
    token = write_files(folder, {"token": "token-5be07c1d"}) / "token"
    machine.run(*COMMAND, "install-units", file, "--credential", f"TOKEN={token}")
    machine.run("systemctl", "start", "release-runner@blog")
    wait_until(
        lambda: machine.run("systemctl", "is-active", "release-runner@blog", expect=None).returncode,
        "its end",
        every=ASK_EVERY,
    )
    assert httpx.get(f"http://127.0.0.1:{port}/").text == "home"
    assert "TOKEN" not in machine.run("systemctl", "cat", "release-runner-serve@blog").stdout
    password = machine.path("/home/writer/blog/.served/release/nginx/password").read_text().strip()
    assert "is live" in machine.journal() and password not in machine.journal()
