"""`[cutover] watch`: live is still checked after its sweep has passed."""

import json
import signal

import pytest

from tests.run.sites import NEW_HOME, OLD_HOME, failing_on_live, unknown_on_live


@pytest.fixture
def watched(folder):
    with failing_on_live(folder) as project:
        (folder / "broken").unlink()
        project.configure(gates={"auto": [1, 2, 3, 4]}, cutover={"watch": 3000})
        project.runner = project.start()
        project.runner.says("watching http")
        yield project


@pytest.mark.parametrize("edit", [{"dist/draft.html": "draft"}, {"typo": ""}], ids=["a draft", "a typo"])
def test_a_restart_looks_at_live_whatever_the_inputs_say(watched, folder, edit):
    watched.runner.kill()
    (folder / "broken").touch()
    watched.write(edit)
    watched.configure(verify={"alow": []} if "typo" in edit else {})
    assert "410" in watched.cli("run", expect=8).stderr
    assert watched.live().body == OLD_HOME


def test_a_restart_goes_on_watching_with_no_terminal_and_a_failure_rolls_back(watched, folder):
    watched.runner.kill()
    assert watched.live().body == NEW_HOME
    watched.configure(cutover={"watch": 1})  # shortens the pause between rounds, and not the watch
    runner = watched.start()
    runner.says("watching http")
    runner.process.send_signal(signal.SIGHUP)
    (folder / "broken").touch()
    assert "410" in runner.ended(8).output
    assert watched.live().body == OLD_HOME


def test_a_new_release_cuts_the_watch_short_and_ends_its_own(watched):
    watched.write({"index.html": "second"}, "dist")
    watched.configure(cutover={"watch": 1})
    assert "watching http" in watched.cli("run").stdout
    assert "taken over from the watch" in watched.runner.ended(0).output  # or `run || rollback` would undo it
    assert "already live" in watched.cli("run").stdout and watched.live().body == b"second"


def test_a_rollback_cuts_the_watch_short(watched):
    watched.cli("rollback")
    watched.runner.ended(0)
    assert watched.live().body == OLD_HOME


def test_a_watch_that_ends_in_doubt_does_not_pass(folder):
    with unknown_on_live(folder) as project:
        (folder / "busy").unlink()
        project.configure(gates={"auto": [1, 2, 3, 4]}, cutover={"watch": 4})
        runner = project.start()
        runner.says("watching http")
        (folder / "busy").touch()
        runner.ended(75)


def test_a_clock_that_is_set_back_does_not_lengthen_the_watch(watched):
    watched.runner.kill()
    file, day = watched.served.root / "records/site", 86400
    ledger = json.loads(file.read_text())
    # What a watch of one second leaves if the clock then goes back by a day.
    ledger["entries"][-1]["changed_at"] += day
    ledger["watch_ends"] = ledger["entries"][-1]["changed_at"] + 1
    file.write_text(json.dumps(ledger))
    watched.configure(cutover={"watch": 1})
    assert "for 1 s" in watched.cli("run").stdout
