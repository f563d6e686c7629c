"""Releases to three servers behind a balancer, under steady load."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fleet import Visitors, edition, fleet_in
from tests.support.project import Project
from tests.support.servers import readable_folder, wait_until
from tests.support.sites import write_files


def release_host(fleet, name, database, servers=None):
    settings = {
        "name": "site",
        "site": {"dir": "dist", "live_url": fleet.live_url},
        "deploy": fleet.deploy_table_for(servers or fleet.servers),
        "ledger": {"store": database},
        "gates": {"auto": [1, 2, 3]},
        "cutover": {"patience": 2},
    }
    return Project(fleet.folder / name, settings)


def edit(project, name):
    shutil.rmtree(project.folder / "dist", ignore_errors=True)
    project.write(edition(name), "dist")


@pytest.fixture
def site(postgres):
    """Two servers serve a plain folder, as before the runner came. The third is new, and takes no traffic."""
    with readable_folder() as folder:
        html = write_files(folder / "html", edition("old"))
        with fleet_in(folder, live=f"if (-f {folder}/traps$uri) {{ return 500; }}") as fleet:
            for server in fleet.servers[:2]:
                server.configure(serving=html)
                server.reload()
            fleet.balance(fleet.servers[:2])
            fleet.database = postgres.new_database()
            with release_host(fleet, "first", fleet.database, fleet.servers[:2]) as project:
                yield fleet, project


def adopt_and_include(fleet, project):
    project.cli("adopt", fleet.folder / "html")
    for server in fleet.servers[:2]:
        server.configure()
        server.reload()


def test_no_visitor_meets_an_error_in_an_adoption_a_release_or_a_rollback(site):
    """crash/test_fleet.py has a release that fails on the first server."""
    fleet, project = site
    with Visitors(fleet.live_url) as visitors:
        adopt_and_include(fleet, project)
        project.configure(deploy=fleet.deploy_table)
        edit(project, "new")
        run = project.start()
        run.reach(4)
        assert fleet.editions() == ["old"] * 3, "the new server is filled with no approval"
        assert all(server.preview_url in project.hold(3) for server in fleet.servers)
        fleet.balance(fleet.servers)

        run.finish()
        assert fleet.editions() == ["new"] * 3
        assert len({server.get("/").headers["ETag"] for server in fleet.servers}) == 1

        with release_host(fleet, "second", fleet.database) as other:
            assert "nothing to adopt" in other.cli("adopt", fleet.folder / "html", expect=3).stderr
            other.cli("rollback", "--to", "previous")
        assert fleet.editions() == ["old"] * 3
    assert visitors.mixed, "no script was asked of a server that had another release"


def test_a_lost_server_is_named_keeps_no_other_from_going_back_and_is_mended_by_another_host(site):
    fleet, project = site
    lost = fleet.servers[1]
    adopt_and_include(fleet, project)
    edit(project, "new")
    with Visitors(fleet.live_url) as visitors, release_host(fleet, "second", fleet.database) as other:
        other.configure(deploy=project.settings["deploy"])
        edit(other, "new")
        run = project.start()
        run.reach(4)
        lost.stop_sshd()
        assert "server web2 cannot be reached" in run.finish(75).output
        assert visitors.servers_that_showed("new") == []

        # This time it is lost in the middle of its own switch, with the new release loaded.
        lost.start_sshd()
        stalled = fleet.folder / "stalled"
        stall = f'"$@" && if [ -e {lost.root}/live/../site/new.txt ] && mkdir {stalled}; then sleep 600; fi'
        table = fleet.deploy_table_for(fleet.servers[:2])
        table["servers"][1]["reload"] = ["sh", "-c", stall, "-", *lost.nginx.reload]
        project.configure(deploy=table)
        run = project.start()
        while (hold := wait_until(lambda: stalled.exists() or run.open_hold(), "web2's reload")) is not True:
            run.approve(hold)
        assert "another runner" in other.cli("run", expect=3).stderr
        lost.stop_sshd()
        run.finish(8)
        assert [server.get("/new.txt").status for server in fleet.servers[:2]] == [404, 200]
        assert "web2" in project.cli("status", expect=None).stdout
        assert "server web2 missed a switch or a rollback" in project.cli("doctor", expect=4).stderr

        lost.start_sshd()
        run = other.start()
        assert run.next_hold(), run.output
        assert lost.get("/new.txt").status == 404


def test_a_server_that_is_lost_between_its_link_and_its_reload_is_reloaded_by_the_next_start(site):
    fleet, project = site
    lost, cut = fleet.servers[1], fleet.folder / "cut"
    adopt_and_include(fleet, project)
    table = fleet.deploy_table_for(fleet.servers[:2])
    stall = f'if rmdir {cut} 2>/dev/null; then sleep 600; fi; "$@"'
    table["servers"][1]["reload"] = ["sh", "-c", stall, "-", *lost.nginx.reload]
    project.configure(deploy=table)
    edit(project, "new")
    project.release()

    cut.mkdir()
    with ThreadPoolExecutor() as threads:
        rollback = threads.submit(project.cli, "rollback", expect=None)
        wait_until(lambda: not cut.exists(), "web2's reload")
        lost.stop_sshd()
        rollback.result()
    assert [server.get("/new.txt").status for server in fleet.servers[:2]] == [404, 200]

    lost.start_sshd()
    edit(project, "next")
    project.configure(gates={"auto": []})
    run = project.start()
    assert run.next_hold(), run.output
    assert lost.get("/new.txt").status == 404


def test_while_the_first_server_is_watched_the_commands_that_look_call_nothing_wrong(site):
    fleet, project = site
    adopt_and_include(fleet, project)
    edit(project, "new")
    project.release()
    project.configure(cutover={"watch": 3000})
    edit(project, "next")
    run = project.start()
    run.pass_gate(4)
    run.says("watching web1")
    assert "A switch is under way: web1 has" in project.cli("releases").stdout
    project.cli("verify", "--live")
    write_files(fleet.folder / "traps", {"new.txt": ""})
    project.cli("verify", "--live", expect=6)
