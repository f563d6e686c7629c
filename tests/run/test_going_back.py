"""`rollback` takes down no good release, and neither it nor the check of a switch needs the ledger."""

import shutil
import signal
from pathlib import Path

import pytest

from tests.run.sites import NEW_HOME, OLD_HOME, failing_on_live
from tests.run.test_way_back import UNATTENDED, just_after_the_switch, ship
from tests.support import servers


def test_run_or_rollback_keeps_a_good_release_however_the_next_start_fails(blog):
    blog.configure(gates=UNATTENDED)
    good = ship(blog, "Good")

    def fails_and_changes_nothing(code):
        blog.cli("run", expect=code)
        assert "--to previous" in blog.cli("rollback").stdout and blog.live_release() == good

    blog.write({"index.html": "<title>Next</title><script src=/missing.js></script>"}, "dist")
    fails_and_changes_nothing(6)
    blog.configure(site={"build": ["false"]})
    fails_and_changes_nothing(3)
    blog.configure(site={"build": None})
    blog.file.write_text(blog.file.read_text() + "\n[verify]\nnot TOML\n")
    shutil.rmtree(blog.state)  # as in a new checkout
    fails_and_changes_nothing(2)

    blog.configure()
    ship(blog, "Regretted")
    blog.cli("rollback")
    assert blog.live_release() == good


@pytest.mark.parametrize(
    ("settings", "code"), [({"site": {"build": ["false"]}}, 3), ({"verify": {"alow": []}}, 2)]
)
def test_run_or_rollback_keeps_a_good_release_whose_switch_the_failed_start_finished(blog, settings, code):
    just_after_the_switch(blog, 'kill -KILL "$1"').finish(-signal.SIGKILL)
    blog.configure(**settings)
    blog.cli("run", expect=code)
    assert "--to previous" in blog.cli("rollback").stdout and blog.live().body == NEW_HOME


def test_a_release_is_checked_and_rolled_back_with_its_database_stopped(folder):
    with servers.postgresql() as database, failing_on_live(folder) as project:
        project.configure(ledger={"store": database.new_database()})
        with database.connect() as connection:
            data = Path(connection.execute("SHOW data_directory").fetchone()[0])
        stop = f"kill -QUIT $(head -1 {data}/postmaster.pid)"
        said = just_after_the_switch(project, stop).finish(8).output
        assert "410" in said and "the ledger cannot be read" in said and project.live().body == OLD_HOME


def test_a_good_release_that_loses_its_ledger_is_told_as_live_and_can_be_rolled_back(blog):
    said = just_after_the_switch(blog, ": > ../www/records/site").finish(4).output
    assert "live was switched to" in said and "rebuild-ledger" in said and blog.live().body == NEW_HOME
    blog.cli("rollback", "--to", "previous")
    assert blog.live().body == OLD_HOME
    blog.cli("rebuild-ledger")
    blog.cli("doctor")


def test_a_lost_ledger_is_reported_and_its_rebuild_remembers_that_live_is_broken(folder):
    with failing_on_live(folder) as project:
        (folder / "broken").unlink()
        project.configure(gates=UNATTENDED)
        ship(project, "First"), ship(project, "Second")
        (folder / "broken").touch()
        project.cli("rollback", expect=6)
        (project.served.root / "records/site").unlink()
        said = project.cli("doctor", expect=None).stderr
        assert "the ledger was lost" in said and "live is broken" in said
        project.cli("rebuild-ledger")
        said = project.cli("doctor", expect=6).stderr
        assert "the ledger was lost" not in said and "live is broken" in said
