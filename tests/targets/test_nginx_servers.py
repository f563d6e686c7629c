"""The nginx target on several servers, through real sshd and rsync."""

import os
import re
import shutil
import subprocess

import pytest

from runner.release.release import Mapping
from runner.run.release_file import load_config
from runner.system.errors import BadInput, Refused, SplitLive, Unreachable
from runner.targets.nginx.target import NginxTarget
from tests.support.fleet import fleet_in
from tests.support.nginx_site import config_of
from tests.support.servers import free_port, readable_folder, wait_until
from tests.support.sites import write_files
from tests.targets.hosts import Host, has
from tests.targets.test_nginx_faults import fill, small_disk
from tests.targets.test_nginx_kills import is_killed

ODD_NAMES = ["a b", "it's", 'say "hi"', "$(x)", "`x`", "*", "-n", "中文", "a\\b", "a\nb", ".hidden"]


def script(name):
    return f"/assets/app-{name.encode().hex()}abcd.js"


def version(name):
    files = {"index.html": name, "docs/a.html": "a", "docs/b.html": name, script(name)[1:]: name}
    return {**files, "same/c.html": "c"}, [Mapping("/go", f"/?{name}", 308)]


def host_of(fleet, servers=None, **keys):
    """Each call is a release host of its own, which knows only what the servers tell it."""
    table = {**fleet.deploy_table_for(servers or fleet.servers), **keys}
    config = config_of(fleet.folder, fleet.live_url, table, ledger={"store": "sqlite:///ledger.db"})
    return Host(config, NginxTarget(config), fleet)


@pytest.fixture(scope="module")
def running_fleet():
    with readable_folder() as folder, fleet_in(folder) as fleet:
        yield fleet


@pytest.fixture
def fleet(running_fleet):
    yield running_fleet
    for server in running_fleet.servers:
        shutil.rmtree(server.root, ignore_errors=True)
        server.configure()
        if server.sshd.poll() is not None:
            server.start_sshd()


def test_one_server_moves_first_and_all_serve_its_assets(fleet):
    host, logins = host_of(fleet), [server.logins() for server in fleet.servers]
    target = host.target
    assert target.current() is None
    _, old = host.ship(*version("old"))
    release, new = host.deploy(*version("new"))
    assert target.find(release.id) == new
    for server in target.servers:
        host.assert_sweep_passes(release, server.preview(new))
    assert (target.current(), fleet.answers("/")) == (old, ["old"] * 3)

    target.disks.prepare_move(old, new)
    target.servers[0].switch(new, rollback=False)
    assert fleet.answers("/") == ["new", "old", "old"]
    assert fleet.answers(script("new")) == ["new"] * 3
    with pytest.raises(SplitLive, match=f"web1 has {new}, web2 has {old}"):
        target.current()

    target.switch(new, rollback=False)
    assert (target.current(), fleet.answers("/")) == (new, ["new"] * 3)
    for path in ("/", "/docs/a.html"):
        assert len({server.get(path).headers["ETag"] for server in fleet.servers}) == 1
    # This release has kept nothing, and no pruning is needed to make that so.
    assert [server.get(script("old")).status for server in fleet.servers] == [404] * 3
    assert [server.logins() for server in fleet.servers] == [count + 1 for count in logins]


def test_only_changed_files_travel_also_from_another_release_host(fleet):
    web, files = fleet.servers[0], {f"{name}/{name}.txt": name for name in ODD_NAMES}
    files |= {f"{name}/other": "other" for name in ODD_NAMES} | {"index.html": ""}

    def inodes(deployment):
        site = web.root / "releases" / deployment.id / "site"
        return {name: (site / name).stat().st_ino for name in files}

    first = host_of(fleet, [web])
    before = first.target.deploy(*first.build(files))
    changed = {f"{name}/other": "OTHER" for name in ODD_NAMES}
    second = host_of(fleet, [web])
    after = second.target.deploy(*second.build(files | changed))
    assert {name for name, inode in inodes(after).items() if inode != inodes(before)[name]} == set(changed)
    assert second.target.find(after.id) == after

    second.target.prune({after.id})
    assert second.target.find(after.id) == after
    assert b"other" not in {path.read_bytes() for path in web.root.rglob("other")}


def test_damage_on_one_server_is_found_and_mended(fleet):
    host = host_of(fleet, fleet.servers[:2])
    release, site_dir = host.build({"index.html": "home", "docs/a.html": "a", "docs/b.html": "b"})
    deployment = host.target.deploy(release, site_dir)
    page = fleet.servers[1].root / "releases" / release.id / "site/docs/a.html"
    added, moved, status = page.with_name("added"), fleet.folder / "moved", page.stat()

    def write_unseen(text):
        page.write_text(text)
        os.utime(page, ns=(status.st_atime_ns, status.st_mtime_ns))

    damages = [
        (lambda: page.rename(moved), lambda: moved.rename(page)),
        (lambda: write_unseen("A"), lambda: write_unseen("a")),
        (lambda: page.chmod(0o600), lambda: page.chmod(0o644)),
        (lambda: page.parent.chmod(0o700), lambda: page.parent.chmod(0o755)),
        (added.touch, added.unlink),
    ]
    for damage, undo in damages:
        damage()
        assert host.target.disks.damaged_places(deployment)
        undo()
    assert not host.target.disks.damaged_places(deployment)
    for damage, _ in damages[1:]:
        damage()
    assert has(host.target, deployment)
    following = host.target.deploy(
        *host.build({"index.html": "next", "docs/a.html": "a", "docs/b.html": "b"})
    )
    assert not host.target.disks.damaged_places(following)
    write_unseen("A")
    assert host.target.deploy(release, site_dir) == host.target.find(release.id) == deployment


def test_a_server_that_is_down_is_named_and_keeps_no_other_from_going_back(fleet):
    host = host_of(fleet)
    _, old = host.ship(*version("old"))
    files, rows = version("new")
    _, new = host.deploy(files | {"assets/draft-1a2b3c4d.js": "no successor"}, rows)
    host.target.disks.prepare_move(old, new)
    assert fleet.answers("/assets/draft-1a2b3c4d.js") == ["no successor"] * 3
    host.target.switch(new, rollback=False)
    fleet.servers[1].stop_sshd()
    release, site_dir = host.build(*version("next"))
    (error,) = host.target.check(release)
    assert isinstance(error, Unreachable)
    with pytest.raises(Unreachable, match="server web2 cannot be reached"):
        host.target.deploy(release, site_dir)
    assert (host.target.current(), host.target.deployments()) == (new, [new, old])

    with pytest.raises(Unreachable, match="web2"):
        host.target.switch(old, rollback=True)
    assert fleet.answers("/") == ["old", "new", "old"]
    fleet.servers[1].start_sshd()
    host.target.servers[1].switch(old, rollback=True)
    assert fleet.answers("/") == ["old"] * 3
    assert fleet.answers(script("new")) == ["new"] * 3
    assert {server.get("/assets/draft-1a2b3c4d.js").status for server in fleet.servers} == {404}


def test_a_new_server_is_filled_from_the_first_that_holds_the_release_whole(fleet):
    release, live = host_of(fleet, fleet.servers[:2]).ship(*version("live"))
    etag = fleet.servers[0].get("/docs/a.html").headers["ETag"]
    (fleet.servers[0].root / "releases" / live.id / "site/docs/a.html").write_text("damaged")
    host, added = host_of(fleet), fleet.servers[2]
    assert (host.target.current(), host.target.servers[2].current()) == (live, None)
    host.target.servers[2].switch(live, rollback=False)
    host.assert_sweep_passes(release, host.target.servers[2].live)
    assert added.get("/docs/a.html").headers["ETag"] == etag


def test_a_folder_on_the_first_server_is_adopted_on_all_with_its_times(fleet):
    served = write_files(fleet.servers[0].folder / "it's served", {"index.html": "home", "a/b.css": "b"})
    (served / "link.html").symlink_to("index.html")
    (served / "dangling").symlink_to("nowhere")
    os.utime(served / "index.html", (1e9, 1e9))
    target = host_of(fleet).target
    base = target.disks.copy_served(served)
    assert sorted(target.disks.files(base)) == ["a/b.css", "index.html", "link.html"]
    target.switch(base, rollback=False)
    assert {server.get("/").headers["ETag"] for server in fleet.servers} == {'"3b9aca00-4"'}

    (served / "a/b.css").chmod(0o600)
    with pytest.raises(BadInput, match=r"web1:.*/a/b\.css: less readable"):
        target.disks.copy_served(served)
    with pytest.raises(BadInput, match=r"web1:.*/missing: no such folder"):
        target.disks.copy_served(served / "missing")


def test_what_nginx_refuses_is_taken_out_again_even_if_the_runner_dies(fleet):
    web = fleet.servers[0]
    host = host_of(fleet, [web])
    _, live = host.ship(*version("live"))
    web.configure(preview=f"root {web.folder};")

    def preview():
        with pytest.raises(Refused, match=r"(?s)nginx on web1 did not take.*remove `root`"):
            host.target.preview(live)

    for at in range(1, 100, 2):  # each command is two processes: its tether, and itself
        killed = is_killed(preview, at)
        wait_until(lambda: not list(web.root.glob(".undo-*")), "the watcher")
        subprocess.run(web.nginx.test, check=True, capture_output=True)
        if not killed:
            break
    assert 5 < at < 99


def test_emptied_files_are_mended_over_ssh(fleet):
    web = fleet.servers[0]
    host = host_of(fleet, [web])
    release, _ = host.ship(*version("live"))
    for path in (web.root / "http/release-runner.conf", web.root / "releases" / release.id / "tables.conf"):
        path.write_bytes(b"")
    assert f"web1:{web.root} is empty" in host.target.check(release)[0].cause
    host.target.disks.mend(lambda release_id: None)
    assert host.target.check(release) == []
    assert web.get("/go").headers["Location"] == "/?live"


@pytest.mark.root
def test_a_server_with_a_full_disk_goes_back(folder):
    with small_disk(folder / "web1") as disk, fleet_in(folder, 1) as fleet:
        host = host_of(fleet)
        old, new = (host.ship(*version(name))[1] for name in ("old", "new"))
        fill(disk)
        host.target.switch(old, rollback=True)
        assert fleet.answers("/") == ["old"]
        fill(disk)
        with pytest.raises(Refused, match=r"server web1: .*No space left"):
            host.target.switch(new, rollback=False)


def test_host_keys_are_checked_whatever_ssh_config_says_and_the_key_may_be_a_credential(fleet, monkeypatch):
    text, own = (fleet.folder / "ssh_config").read_text(), fleet.folder / "own_config"

    def problems(ssh_config):
        own.write_text(f"IdentityAgent none\nStrictHostKeyChecking no\n{ssh_config}")
        host = host_of(fleet, fleet.servers[:1], ssh=["ssh", "-F", own.name])
        return "\n".join(map(str, host.target.check(host.build({"index.html": ""})[0])))

    assert "add that to this account's known_hosts" in problems(text.replace("known_hosts", "none_known"))
    keyless = re.sub(r"IdentityFile .*", "IdentityFile none", text)
    assert "--credential SSH_KEY=FILE" in problems(keyless)
    credentials = fleet.folder / "100% credentials"
    credentials.mkdir(exist_ok=True)
    shutil.copy(fleet.folder / "key", credentials / "SSH_KEY")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(credentials))
    assert problems(keyless) == ""


def test_startup_checks_name_the_server_and_write_nothing(fleet):
    table = fleet.deploy_table
    table["servers"][0]["reload"] = ["no-such-nginx"]
    table["servers"][1]["root"] = "/dev/null/www"
    table["servers"][1]["live_url"] = f"http://127.0.0.1:{free_port()}"
    table["servers"][2]["live_url"] = fleet.live_url
    host = host_of(fleet)
    target = NginxTarget(config_of(fleet.folder, fleet.live_url, table))
    found = "\n".join(map(str, target.check(host.build({"index.html": ""})[0])))
    for words in (
        "`no-such-nginx` is not in the PATH",
        "web2:/dev/null is not a folder",
        "server web2 takes no connection",
        "the ledger and its lock need a store",
        "web3 has the site's",
    ):
        assert words in found
    assert not any(server.root.exists() for server in fleet.servers)


TOML = """name = "site"
[site]
dir = "dist"
live_url = "https://www.example.org"
[deploy]
target = "nginx"
root = "/srv/www"
reload = ["true"]
[[deploy.servers]]
host = "web1"
live_url = "http://127.0.0.1:1"
preview_url = "http://127.0.0.1:2"
[[deploy.servers]]
host = "deploy@web2"
live_url = "http://127.0.0.1:3"
preview_url = "http://127.0.0.1:4"
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"/srv/www"', '"www"', r":7: deploy.root: must start with /"),
        ('"web1"', '"-oProxyCommand=x"', r":10: .*must be a name such as web1"),
        ('"web1"', '"web1:2222"', r"put a port .* in ssh_config"),
        (":3", ":1", r"http://127.0.0.1:1 is given twice"),
        ("reload", 'preview_url = "http://127.0.0.1:5"\nreload', r":8: .*must be left out here"),
        ('preview_url = "http://127.0.0.1:4"', "", r"deploy.servers.preview_url is missing"),
        (TOML[TOML.index("[[") :], "", r"deploy.preview_url is missing"),
    ],
)
def test_a_mistake_in_the_servers_is_placed_and_explained(tmp_path, old, new, message):
    (tmp_path / "release.toml").write_text(TOML.replace(old, new))
    with pytest.raises(BadInput, match=message):
        load_config(tmp_path / "release.toml")
