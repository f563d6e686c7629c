"""A served file that was edited or deleted on the server is found, and `run` writes it again."""

import os

from tests.run.test_fleet import edit, release_host
from tests.support.fleet import fleet_in
from tests.support.project import NEW_SITE, nginx_project

UNATTENDED = {"auto": [1, 2, 3, 4]}


def test_the_remedy_of_monitor_and_doctor_repairs_live(folder):
    with nginx_project(folder, adopted=False) as project:
        project.configure(gates=UNATTENDED)
        project.write({"app-1a2b3c4d.js": "// one"}, "dist")
        project.cli("run")
        (project.folder / "dist/app-1a2b3c4d.js").unlink()
        project.write({"app-5e6f7a8b.js": "// two"}, "dist")
        project.cli("run")
        site = project.served.root / "releases" / project.live_release() / "site"

        project.configure(gates={"auto": []})
        (site / "about/index.html").write_text("edited by hand")
        (site / "a.css").unlink()
        assert "release again" in project.cli("monitor", expect=6).stderr
        assert "were edited, added or deleted" in project.cli("doctor", expect=6).stderr
        said = project.cli("run").stdout
        assert "have been written again" in said and "already live" not in said
        assert project.live("/about/").body.decode() == NEW_SITE["about/index.html"]
        project.cli("monitor")
        project.cli("doctor")

        (site / "app-1a2b3c4d.js").unlink()
        assert "list them in withdraw" in project.cli("run", expect=3).stderr
        project.configure(site={"withdraw": ["app-1a2b3c4d.js"]})
        project.release()
        project.cli("doctor")


def test_a_start_that_takes_up_a_watch_repairs_damage_and_rolls_nothing_back(folder):
    with nginx_project(folder) as project:
        project.configure(gates=UNATTENDED, cutover={"watch": 300})
        runner = project.start()
        runner.says("watching")
        runner.kill()
        (project.served.root / "releases" / project.live_release() / "site/index.html").unlink()
        runner = project.start()
        runner.says("watching")
        assert project.live().body.decode() == NEW_SITE["index.html"]
        runner.kill()


def test_one_damaged_server_of_a_fleet_is_named_and_repaired(folder):
    with fleet_in(folder, 2) as fleet, release_host(fleet, "host", "sqlite:///ledger.db") as project:
        edit(project, "new")
        project.release()
        site = fleet.servers[1].root / "releases" / project.live_release() / "site"
        (site / "new.txt").write_text("NEW")
        (site / "index.html").unlink()
        said = project.cli("doctor", expect=6).stderr
        assert "deleted in web2:" in said and "web1:" not in said
        project.cli("run")
        assert (fleet.editions(), fleet.answers("/new.txt")) == (["new"] * 2, ["new"] * 2)


def test_damage_during_a_wait_does_not_go_live_though_the_candidate_was_hashed_a_moment_before(folder):
    with nginx_project(folder, adopted=False) as project:
        project.configure(gates={"auto": [1, 2, 3]})
        runner = project.start()
        runner.reach(4)
        page = project.served.root / "releases" / project.sealed_release() / "site/about/index.html"
        before = page.stat()
        page.write_text(NEW_SITE["about/index.html"].upper())
        os.utime(page, ns=(before.st_atime_ns, before.st_mtime_ns))
        runner.finish()
        assert project.live("/about/").body.decode() == NEW_SITE["about/index.html"]
