"""Kills the runner in a release to three servers, while visitors keep coming through the balancer.

The story: a release fails on the first server and is rolled back; it is approved again and goes live; then
`rollback` takes it back. Each start is struck at the first effect that has not been struck in the ledger's
present state, so the kills walk through the whole story, and each restart meets what the last one left.
"""

import re
from collections import Counter
from contextlib import ExitStack

from runner.run.workspace import opened
from runner.stores.records.checking import check_audit
from tests.run.crash.starts import MOMENTS, Killed, Plot, Start
from tests.support.fleet import Visitors, edition, fleet_in
from tests.support.project import Project
from tests.support.servers import readable_folder, wait_until
from tests.support.sites import write_files

# Without --soak: (what the ledger has pending, or "" at rest; the effect; the moment).
SAMPLE = {
    ("", "web2: rsync"): "after",
    ("switch", "web2: link assets"): "before",
    ("switch", "web1: try live"): "after",
    ("rollback", "web1: commit live"): "after",
    ("switch", "web3: reload"): "before",
    ("rollback", "web2: try live"): "lost",
}


class Story(ExitStack):
    """The world of its starts."""

    def __init__(self, services, moment):
        super().__init__()
        _, databases = services
        self.moment, self.struck, self.starts, self.approvals = moment, [], [], 0
        self.state, self.has_failed_on_live = None, False
        self.folder = self.enter_context(readable_folder())
        self.trap = write_files(self.folder, {"traps/new.txt": "", "tmp/.keep": ""}) / "traps/new.txt"
        live = f"if (-f {self.folder}/traps$uri) {{ return 500; }}"
        self.fleet = self.enter_context(fleet_in(self.folder, live=live))
        settings = {
            "name": "site",
            "site": {"dir": "dist", "live_url": self.fleet.live_url},
            "deploy": self.fleet.deploy_table,
            "ledger": {"store": self.enter_context(databases.empty_database())},
            "gates": {"auto": [1, 2, 3]},
            "cutover": {"patience": 2},
        }
        self.host = Project(self.folder / "first", settings)

    def release_base(self):
        self.host.write(edition("old"), "dist")
        assert self.command("run", Plot()).code == 0
        self.host.configure(site={"dir": "next"})
        self.host.write(edition("new"), "next")
        self.approvals = 0

    def command(self, verb, plot):
        self.starts.append(start := Start(self, self.host, [verb, str(self.host.file)], plot))
        self._read_state()
        start.follow()
        assert start.code != 1, f"a bug in the runner\n{start}"
        assert check_audit(self.host.evidence).problems == []
        return start

    def until_done(self, verb):
        """Only a strike, or a rollback that the runner made, is a reason to start again."""
        while True:
            plot = Strike(self)
            start = self.command(verb, plot)
            if start.code == 0 and not plot.has_struck:
                return
            assert plot.has_struck or start.code == 8, f"the restart did not finish\n{start}"

    def moment_for(self, effect):
        if self.moment:
            self._seen[effect.label] += 1
            key, moment = (self.state, effect.label, self._seen[effect.label]), self.moment
            is_worth_it = effect.kind in ("command", "commit") or "/state/" in effect.label
        else:
            key = (self.state[0], effect.label)
            is_worth_it = moment = SAMPLE.get(key)
        if not is_worth_it or key in self.struck:
            return None
        self.struck.append(key)
        return moment

    def _read_state(self):
        with opened(self.host.file) as workspace:
            ledger = workspace.ledger.read()
        self.has_failed_on_live |= "failed its sweep" in ledger.broken
        pending = ledger.pending.kind if ledger.pending else ""
        state = (pending, ledger.arrived, ledger.first_server_passed, self.trap.exists())
        if state != self.state or not self.starts[-1].effects:
            self.state, self._seen = state, Counter()

    # What a Start reports.

    def plain(self, label):
        return re.sub(r"[0-9a-f]{8,}", "#", label.partition("?")[0])

    def before(self, start, effect):
        pass

    def after(self, start, effect, result):
        if effect.label == "COMMIT postgresql site":
            self._read_state()

    def at_gate(self, host, number, sha256):
        pass

    def approve(self, host, number, sha256):
        self.approvals += number == 4
        host.go(number, sha256)


class Strike(Plot):
    """Strikes once. After a lost reply the runner goes on by itself.

    In a soak it is killed at its next commit, or it would finish the story with few strikes.
    """

    def __init__(self, story):
        self.story, self.has_struck, self._after = story, False, None

    def before(self, start, effect):
        if self.has_struck and self.story.moment == "lost" and effect.kind == "commit":
            self._after = effect
        if self.has_struck or not (moment := self.story.moment_for(effect)):
            return None
        self.has_struck = True
        if moment == "before":
            raise Killed
        self._after = effect if moment == "after" else None
        return "lose" if moment == "lost" else None

    def after(self, start, effect):
        if effect == self._after:
            raise Killed

    def at_gate(self, start, number, sha256):
        story = self.story
        wait_until(lambda: story.fleet.editions() == ["old"] * 3, "the base to be live at the gate", 10)
        if story.trap.exists() and story.has_failed_on_live:
            assert story.visitors.servers_that_showed("new") == ["web1"], (
                "a failed release got past the first"
            )
            story.trap.unlink()
        assert story.approvals or not story.visitors.servers_that_showed("new"), "it went live before GO-4"
        super().at_gate(start, number, sha256)


class UpToAGate(Plot):
    def at_gate(self, start, number, sha256):
        raise Killed


def tell(services, moment):
    with Story(services, moment) as story:
        story.release_base()
        try:
            with Visitors(story.fleet.live_url) as story.visitors:
                story.until_done("run")
                assert not story.trap.exists()
                assert story.fleet.editions() == ["new"] * 3
                story.until_done("rollback")
                if (
                    story.fleet.editions() != ["old"] * 3
                ):  # a server's reply was lost: the next start mends it
                    story.command("run", UpToAGate())
                assert story.fleet.editions() == ["old"] * 3
                for server in story.fleet.servers:  # the next reload, whoever asks for it, changes nothing
                    server.reload()
                assert story.fleet.editions() == ["old"] * 3
        except AssertionError as error:
            error.add_note("\n".join([f"struck: {story.struck[-3:]}", *map(str, story.starts[-3:])]))
            raise
        return story


def pytest_generate_tests(metafunc):
    metafunc.parametrize("moment", MOMENTS if metafunc.config.getoption("--soak") else [None])


def test_no_kill_costs_a_visitor_a_page_or_its_script(services, moment):
    struck = tell(services, moment).struck
    print(f"fleet, {moment or 'a sample'}: {len(struck)} kills")
    assert len(struck) > 20 if moment else set(struck) == set(SAMPLE)
