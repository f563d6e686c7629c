"""`[cutover] watch`: live is still checked after its sweep has passed."""

import pytest

from tests.release.sites import NEW_HOME, OLD_HOME, failing_on_live


@pytest.fixture
def watched(folder):
    with failing_on_live(folder) as project:
        (folder / "broken").unlink()
        project.configure(gates={"auto": [1, 2, 3, 4]}, cutover={"watch": 3000})
        project.runner = project.start()
        project.runner.says("watching http")
        yield project


def test_a_restart_goes_on_watching_and_a_failure_rolls_back(watched, folder):
    watched.runner.kill()
    assert watched.live().body == NEW_HOME
    (folder / "broken").touch()
    watched.configure(cutover={"watch": 1})  # shortens the pause between rounds, and not the watch
    assert "410" in watched.cli("run", expect=8).stderr
    assert watched.live().body == OLD_HOME


def test_a_new_release_cuts_the_watch_short_and_ends_its_own(watched):
    watched.write({"index.html": "second"}, "dist")
    watched.configure(cutover={"watch": 1})
    assert "watching http" in watched.cli("run").stdout
    watched.runner.ended(5)
    assert "already live" in watched.cli("run").stdout and watched.live().body == b"second"


def test_a_rollback_cuts_the_watch_short(watched):
    watched.cli("rollback")
    watched.runner.ended(5)
    assert watched.live().body == OLD_HOME
