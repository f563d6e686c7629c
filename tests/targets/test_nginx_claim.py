"""The runner changes and deletes only what it made for this site."""

import shutil

import pytest

from runner.targets.nginx.claim import ForeignRoot
from runner.targets.registry import open_target
from tests.support.fleet import fleet_in
from tests.support.nginx_site import config_of
from tests.support.project import Project, nginx_project
from tests.support.sites import write_files
from tests.targets.hosts import empty_nginx_host
from tests.targets.test_nginx_servers import host_of

OTHERS = {"releases/20240101120000/index.html": "Capistrano's", "trees/oak/a.jpg": "a tree"}
UNATTENDED = {"auto": [1, 2, 3, 4]}


def everything_in(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in [folder, *folder.rglob("*")]}


def test_a_root_with_somebody_elses_files_or_another_sites_claim_is_refused_before_any_write(folder):
    with nginx_project(folder, adopted=False) as alpha:
        root = write_files(alpha.served.root, OTHERS)
        alpha.configure(gates=UNATTENDED)
        before = everything_in(root)
        for verb in ("doctor", "run"):
            assert "did not write: releases/20240101120000" in alpha.cli(verb, expect=3).stderr
        assert everything_in(root) == before

        shutil.rmtree(root)
        alpha.cli("run")
        site = {"dir": "dist", "live_url": alpha.served.media_url}
        beta = Project(folder / "beta/project", {**alpha.settings, "site": site})
        beta.write({"index.html": "<title>Beta</title>beta"}, "dist")
        before = everything_in(root)
        for verb, *arguments in (["doctor"], ["run"], ["rollback"], ["adopt", beta.folder / "dist"]):
            said = beta.cli(verb, *arguments, expect=3).stderr
            assert said.count(f"belongs to the site at 127.0.0.1:{alpha.served.port}") == 1
        assert everything_in(root) == before

        clone = Project(folder / "elsewhere", dict(alpha.settings))
        shutil.copytree(alpha.folder / "dist", clone.folder / "dist")
        assert "already live" in clone.cli("run").stdout


def test_a_root_without_a_claim_goes_to_the_site_that_serves_it_or_switches_it(folder):
    with empty_nginx_host(folder) as host:
        _, live = host.ship({"index.html": "home"})
        moved = open_target(config_of(folder, host.server.media_url, host.server.deploy_table))
        with pytest.raises(ForeignRoot, match=r"delete .*/release-runner\.site"):
            moved.disks.require_own()
        (host.server.root / "release-runner.site").unlink()
        moved.disks.mend(lambda release_id: None)
        moved.deploy(*host.build({"index.html": "a candidate"}))
        host.target.disks.mend(lambda release_id: None)
        with pytest.raises(ForeignRoot):
            moved.disks.require_own()

        (host.server.root / "release-runner.site").unlink()
        moved.switch(live, rollback=False)
        with pytest.raises(ForeignRoot):
            host.target.prune([])


def assert_pruning_spares_others(host, root):
    first = host.target.deploy(*host.build({"index.html": "first"}))
    host.target.deploy(*host.build({"index.html": "second"}))
    write_files(root, OTHERS)
    host.target.prune([first.id])
    assert host.target.deployments() == [first]
    assert {name: (root / name).read_text() for name in OTHERS} == OTHERS
    assert {path.read_text() for path in root.glob("trees/*/index.html")} == {"first"}


def test_pruning_spares_what_others_have_put_into_the_root(folder):
    with empty_nginx_host(folder) as host:
        assert_pruning_spares_others(host, host.server.root)


def test_the_same_holds_on_a_server_of_a_fleet(folder):
    with fleet_in(folder, 1) as fleet:
        host, root = host_of(fleet), write_files(fleet.servers[0].root, OTHERS)
        with pytest.raises(ForeignRoot, match=r"web1:.* holds files that the runner did not write"):
            host.target.disks.require_own()
        shutil.rmtree(root)
        assert_pruning_spares_others(host, root)
