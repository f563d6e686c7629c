"""The nginx target after a full disk, a power cut, a reload that fails inside nginx, and damaged files."""

import errno
import os
import socket
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

from runner.checks.sweep.adoption import require_served
from runner.release.deployment import Endpoint
from runner.release.release import Mapping
from runner.system.errors import Refused, Transient
from runner.targets.nginx import probe
from tests.support.nginx_site import get
from tests.support.project import nginx_project
from tests.support.sites import write_files
from tests.targets.hosts import empty_nginx_host, has


def version(name):
    return {"index.html": name, f"assets/{name}-BX3kq9_a.js": name}, [Mapping("/go", f"/{name}", 308)]


def served(url):
    (only,) = {get(url, "/").body.decode(), get(url, "/go").headers["Location"][1:]}
    return only


def two_releases(host):
    """As a run leaves them: `new` is live and on the preview."""
    host.releases = {}
    for name in ("old", "new"):
        release, deployment = host.deploy(*version(name))
        host.target.preview(deployment)
        host.target.switch(deployment, rollback=False)
        host.releases[release.id] = release
        setattr(host, name, deployment)
    return host


@pytest.fixture
def host(folder):
    with empty_nginx_host(folder) as host:
        yield two_releases(host)


def nginx_could_restart(host):
    return subprocess.run(host.server.nginx.test, capture_output=True).returncode == 0


@contextmanager
def small_disk(folder, size="2m"):
    folder.mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size},nr_inodes=300,mode=755", "tmpfs", folder], check=True
    )
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """Take every block, and then every inode."""
    for size in (4096, 0):
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            for _ in count():
                (disk / f"filler-{os.urandom(8).hex()}").write_bytes(bytes(size * 16))


@pytest.mark.root
def test_a_rollback_works_on_a_full_disk_and_no_switch_forward_is_made_without_a_reserve(folder):
    with small_disk(folder / "disk") as disk, empty_nginx_host(folder, root=disk / "www") as host:
        two_releases(host)
        fill(disk)
        host.target.switch(host.old, rollback=True)
        assert served(host.live_url) == "old"
        assert nginx_could_restart(host)

        fill(disk)
        with pytest.raises(Refused, match=r"(?s)No space left.*check the free space"):
            host.target.switch(host.new, rollback=False)
        assert host.target.current() == host.old

        for filler in disk.glob("filler-*"):
            filler.unlink()
        host.target.switch(host.new, rollback=False)
        assert len(os.listdir(disk / "www/reserve")) == 8


def test_each_emptied_file_is_reported_and_then_mended(host):
    root, release = host.server.root, host.releases[host.new.id]
    own = ("tables.conf", "live/server.conf", "preview/server.conf", "deployment.json")
    for path in [
        root / "http/release-runner.conf",
        *(root / "releases" / host.new.id / name for name in own),
    ]:
        path.write_bytes(b"")
        (error,) = host.target.check(release)
        assert "empty or missing" in error.cause
        assert path.read_bytes() == b"", "a check writes nothing"
        host.target.disks.mend(lambda release_id: None)
        assert host.target.check(release) == []
        assert host.target.find(host.new.id) == host.new
        assert served(host.live_url) == "new"


def test_a_rollback_mends_what_it_needs_by_itself(host):
    root = host.server.root
    for path in [*root.glob("http/*"), *root.glob("releases/*/*.conf"), *root.glob("releases/*/live/*")]:
        path.write_bytes(b"")
    assert host.target.deployments() == [host.new, host.old]
    host.target.switch(host.old, rollback=True)
    assert served(host.live_url) == "old"
    assert nginx_could_restart(host)


@pytest.mark.parametrize("way_out", ["the ledger", "a rollback", "removing the link"])
def test_a_deployment_that_kept_no_rules_has_a_way_out(host, way_out):
    """As the runner's first version wrote them."""
    folder = host.server.root / "releases" / host.new.id
    (folder / "release.json").unlink()
    (folder / "tables.conf").write_bytes(b"")
    host.target.disks.mend(host.releases.get if way_out == "the ledger" else lambda release_id: None)
    if way_out == "a rollback":
        host.target.switch(host.old, rollback=True)
    elif way_out == "removing the link":
        assert f"{host.server.root}/live" in host.target.check(host.releases[host.old.id])[0].remedy
        (host.server.root / "live").unlink()
    assert nginx_could_restart(host)
    host.ship(*version("next"))
    assert served(host.live_url) == "next"


def test_an_edit_by_hand_is_not_undone(host):
    path = host.server.root / "releases" / host.new.id / "live/server.conf"
    path.write_text(edited := path.read_text() + "location = /hotfix { return 410; }\n")
    host.target.disks.mend(host.releases.get)
    assert path.read_text() == edited


def test_a_reload_that_fails_inside_nginx_is_named_and_moves_nothing(host, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, monkeypatch.context() as patch:
        patch.setattr(probe, "PATIENCE_SECONDS", 0.5)
        host.server.configure(after=f"server {{ listen 127.0.0.1:{taken.getsockname()[1]}; }}")
        assert nginx_could_restart(host), "`nginx -t` does not notice a port that is in use"
        for move in (
            lambda: host.target.switch(host.old, rollback=False),
            lambda: host.target.preview(host.old),
        ):
            with pytest.raises(Refused, match=r"(?s)reload failed inside nginx.*error log"):
                move()
            assert host.target.current() == host.new
        host.server.configure()
    host.target.switch(host.old, rollback=False)
    assert served(host.live_url) == "old"


def test_a_link_that_nginx_never_loaded_is_not_called_a_finished_switch(host, monkeypatch):
    (host.server.root / "live").unlink()
    (host.server.root / "live").symlink_to(f"releases/{host.old.id}/live")  # killed before its reload
    monkeypatch.setattr(probe, "PATIENCE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        host.server.configure(after=f"server {{ listen 127.0.0.1:{taken.getsockname()[1]}; }}")
        with pytest.raises(Transient, match="reload failed inside nginx"):
            host.target.switch(host.old, rollback=False)


def test_a_cache_in_front_of_live_is_not_taken_for_a_failed_reload(host, capsys):
    stale = (
        f"""location = /.well-known/release-runner.json {{ return 200 '{{"release": "{host.new.id}"}}'; }}"""
    )
    text = host.server.http_block().replace(f"listen 127.0.0.1:{host.server.port};", "listen unix:live.sock;")
    text = text.replace("unix:live.sock", f"unix:{host.config.folder}/live.sock")
    host.server.nginx.configure(f"{text}\nserver {{ listen 127.0.0.1:{host.server.port}; {stale} }}")
    host.target.switch(host.old, rollback=True)
    assert host.target.current() == host.old
    assert not capsys.readouterr().err


def test_a_damaged_page_shows_in_the_proof_of_the_way_back_but_bars_no_rollback(host):
    assert not host.target.disks.damaged_places(host.old)
    (host.server.root / "releases" / host.old.id / "site/assets/old-BX3kq9_a.js").write_text("odd")
    assert host.target.disks.damaged_places(host.old)
    assert has(host.target, host.old)
    host.target.switch(host.old, rollback=True)
    assert served(host.live_url) == "old"


@pytest.mark.parametrize("damaged", ["index.html", "a/b/edited.html", "a/b/same.html", "gone/page.html"])
def test_the_way_back_is_hashed_wherever_it_shares_no_folder_with_the_candidate(host, damaged):
    both = {"index.html": "home", "a/b/same.html": "same", "shared/page.html": "shared"}
    _, base = host.deploy({**both, "a/b/edited.html": "before", "gone/page.html": "gone"})
    _, candidate = host.deploy({**both, "a/b/edited.html": "after"})
    assert not host.target.disks.damaged_places(base, beside=candidate)
    file = host.server.root / "releases" / base.id / "site" / damaged
    file.unlink()  # it may be a hard link to the candidate's
    file.write_text("odd")
    assert host.target.disks.damaged_places(base, beside=candidate)


@pytest.mark.parametrize("more", ["", "location = / { return 302 /en/; } error_page 404 =302 /;"])
def test_only_the_folder_that_is_served_today_passes_for_adoption(folder, more):
    files = {"index.html": "home", "a b/index.html": "a", "50x.html": "oops", ".env": "x", "own/x.css": "x"}
    today = write_files(folder / "today", files)
    rules = r"location ~ /\. { return 404; } location = /50x.html { internal; } location /own/ { deny all; }"

    def check(candidate):
        copy = host.target.disks.copy_served(candidate)
        assert host.target.current() is None
        return require_served(
            Endpoint(host.live_url), host.target.disks.files(copy), candidate, host.config.verify
        )

    with empty_nginx_host(folder, serving=today, live=rules + more) as host:
        assert check(today) == {".env"}
        for name, change in {"edited": {"index.html": "draft"}, "added": {"new.html": ""}}.items():
            with pytest.raises(Refused, match=r"is not what .* serves today: it differs at"):
                check(write_files(folder / name, {**files, **change}))
        with pytest.raises(Refused, match="serves none of those files"):
            check(write_files(folder / "denied", {"own/x.css": "x"}))


def test_doctor_names_emptied_files_and_run_mends_them_with_nothing_to_release(folder):
    with nginx_project(folder, adopted=False) as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        project.cli("run")
        root = project.served.root
        for path in [*root.glob("http/*"), *root.glob("releases/*/tables.conf")]:
            path.write_bytes(b"")
        assert "`release-runner run` and `rollback` write it again" in project.cli("doctor", expect=3).stderr
        assert "already live" in project.cli("run").stdout
        subprocess.run(project.served.nginx.test, check=True, capture_output=True)
