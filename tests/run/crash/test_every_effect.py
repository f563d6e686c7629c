"""Kills the runner at each of its effects: just before, just after, and with the reply lost.

The story: a release passes four gates, fails on live and is rolled back; it is approved again and goes
live; then `rollback` takes it back. Each part of that begins the same whatever happened earlier, so one
telling can take a kill in every part.
"""

import functools
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import dropwhile, product, zip_longest

import pytest

from tests.run.crash.starts import MOMENTS, Crash, Killed, Plot
from tests.run.crash.targets import TARGETS
from tests.run.crash.world import BASE, World

PARTS = ("start", "GO-1", "GO-2", "GO-3", "automatic rollback", "GO-4", "rollback")
SHARES = 2  # tests for each target and moment
# A runner reads an object's headers again only if it uploaded that object, so this read may never come.
ONLY_AFTER_OWN_UPLOAD = "HEAD s3/media/PREFIX/1.txt"
AT_ONCE = 4  # a runner mostly waits for its target

# Patterns for an effect's label, and in brackets its number among those with that label.
AUDIT = "write .*/audit.jsonl"
OBJECT, ROWS = "PUT .*/1.txt", r"COMMIT \w+ \(1\)"
DEPLOY = r"rename www/trees|host.sh deploy|/v13/deployments \(2\)|POST .*/versions "
SWITCH = "replace www/live |host.sh switch|/promote/|/rollback/|POST .*/site/deployments "
NOTE = r"(replace www/records/|COMMIT \w+ |PUT s3/ledger/)site "
# Without --soak: by moment and share, the effect that is struck in each of PARTS.
SAMPLE = {
    ("before", 0): ("/HOLD-1.txt", "answer the step", "run nginx reload", "/HOLD-4.txt", *[SWITCH] * 3),
    ("after", 0): ("/plan.json", OBJECT, DEPLOY, "manifest-", *[SWITCH] * 3),
    ("lost", 0): (AUDIT, OBJECT, DEPLOY, NOTE, *[SWITCH] * 3),
    ("lost", 1): ("GET |probe ", ROWS, NOTE, "SELECT ", *[NOTE] * 3),
}


class Story(Plot):
    """Numbers the effects of each part, and strikes the first that matches the part's pattern in `chosen`."""

    def __init__(self, world, chosen, moment):
        self.world, self.chosen, self.moment = world, chosen, moment
        self.numbered, self.struck = {}, {}
        self._part = self._crash = None

    def tell(self):
        world = self.world
        parts = self.chosen or PARTS  # a part that takes no kill need not be told
        if fails_at_first := "automatic rollback" in parts or "GO-4" in parts:
            world.trap("1").touch()
        self._until_done("run", "start")
        world.check_at_rest("1")
        if "rollback" in parts:
            self._until_done("rollback", "rollback")
            world.check_at_rest(BASE)
        assert world.given == [1, 2, 3, 4] + [4] * fails_at_first
        assert self.struck.keys() == self.chosen.keys(), "a chosen effect never came"
        return self

    def _until_done(self, verb, part):
        """Only a strike, or the automatic rollback, is a reason to start again."""
        while True:
            self._crash = None
            self._begin(part)
            code, part = self.world.command(verb, plot=self).code, None
            if code == 0:
                return
            if code == 8:
                self.world.check_at_rest(BASE)
                assert self.world.trap("1").exists() and [s.code for s in self.world.starts].count(8) == 1
            else:
                assert self._crash and code in (None, 3, 75), "the restart did not finish"

    def _begin(self, part):
        self._part = part
        if part:
            self.numbered[part] = []

    def before(self, start, effect):
        is_trapped = self.world.trap("1").exists() and 4 in self.world.approved["1"]
        if effect.label == "GET live/1.css" and is_trapped and "automatic rollback" not in self.numbered:
            self._begin("automatic rollback")
        if self._part and not self._crash and effect.label != ONLY_AFTER_OWN_UPLOAD:
            effects = self.numbered[self._part]
            effects.append(effect._replace(nth=1 + sum(seen.label == effect.label for seen in effects)))
            if self._part in self.chosen and re.search(self.chosen[self._part], str(effects[-1])):
                self.struck[self._part] = effects[-1]
                self._crash = Crash(lambda effect: True, self.moment)
        return self._crash and self._crash.before(start, effect)

    def after(self, start, effect):
        return self._crash and self._crash.after(start, effect)

    def at_gate(self, start, number, sha256):
        if self._crash:
            raise Killed
        if 4 in self.world.approved["1"]:
            self.world.check_at_rest(BASE)
            self.world.trap("1").unlink()
            self._begin("GO-4")
        else:
            self._begin(f"GO-{number}" if number < 4 else None)
        super().at_gate(start, number, sha256)


def told(services, target, chosen=(), moment=None):
    with World(services, target) as world:
        try:
            return Story(world, dict(chosen), moment).tell()
        except AssertionError as error:
            error.add_note(f"kills ({moment}): " + "; ".join(f"{part}: {effect}" for part, effect in chosen))
            print(error, *error.__notes__, world.story(), sep="\n", flush=True)  # a soak ends much later
            raise


@functools.cache
def numbered(services, target):
    return told(services, target).numbered


@pytest.mark.parametrize("target", TARGETS)
def test_every_kind_of_effect_is_numbered(services, target):
    parts = numbered(services, target)
    labels = {effect.label for effects in parts.values() for effect in effects}
    for moment in ("lost", "after"):
        print(target, moment, sum(map(len, every_kill(parts, moment))), "kills")
    assert tuple(parts) == PARTS
    assert labels >= {
        "write first/evidence/site/audit.jsonl",
        "replace first/state/site/HOLD-4.txt",
        "PUT s3/media/PREFIX/1.txt",
        "GET live/about.html",
        *{
            "nginx": ["COMMIT sqlite", "answer the step", "replace www/live", "run nginx reload"],
            "command": ["COMMIT sqlite site", "run host.sh deploy", "run host.sh switch"],
            "vercel": [
                "COMMIT postgresql site",
                "CLI POST /v13/deployments",
                "POST /v10/projects/prj_loopback/promote/dpl_000002",
            ],
            "cloudflare": [
                "PUT s3/ledger/site",
                "PUT s3/ledger/site.lock",
                "POST /client/v4/accounts/#/workers/scripts/site/deployments",
            ],
        }[target],
    }


def pytest_generate_tests(metafunc):
    if "share" not in metafunc.fixturenames:
        return
    cases = list(product(TARGETS, MOMENTS, range(SHARES)))
    if not metafunc.config.getoption("--soak"):
        # A kill before a write leaves the target untouched, so any one target will do for that.
        cases = [
            (target, moment, share)
            for target, moment, share in cases
            if (moment, share) in SAMPLE and (moment != "before" or target == "nginx")
        ]
    metafunc.parametrize(("target", "moment", "share"), cases)


def test_a_kill_at_any_effect_breaks_nothing(services, soak, target, moment, share):
    if soak:
        tellings = every_kill(numbered(services, target), moment)[share::SHARES]
    else:
        tellings = [list(zip(PARTS, SAMPLE[moment, share], strict=True))]
    with ThreadPoolExecutor(AT_ONCE) as threads:
        outcomes = [threads.submit(told, services, target, chosen, moment) for chosen in tellings]
    print(f"{target}, {moment}: {sum(map(len, tellings))} kills")
    if errors := [outcome.exception() for outcome in outcomes if outcome.exception()]:
        raise ExceptionGroup(f"{len(errors)} of {len(tellings)} tellings failed", errors)


def every_kill(numbered_parts, moment):
    """Tellings, each with a pattern for one effect of each part that has any left."""
    parts = {part: worth_a_kill(effects, moment) for part, effects in numbered_parts.items()}
    parts["GO-4"] = [effect for effect in parts["GO-4"] if effect not in needed_for_the_sweep(parts["GO-4"])]
    return [
        [(part, f"^{re.escape(str(effect))}$") for part, effect in zip(parts, row, strict=True) if effect]
        for row in zip_longest(*parts.values())
    ]


def worth_a_kill(effects, moment):
    """A kill on either side of a read leaves what a kill before the next write leaves."""
    return [effect for effect in effects if moment == "lost" or not effect.only_reads]


def needed_for_the_sweep(effects):
    """Reads from SQLite after the switch. Its I/O errors do not pass, so these have a test of their own."""
    after = dropwhile(lambda effect: effect.label != "run host.sh switch", effects)
    return [
        effect for effect in after if re.match("SELECT sqlite (manifest|approved|responses)", effect.label)
    ]


def test_a_reload_that_works_and_yet_fails_leaves_the_base_live(services):
    class BrokenConnection(Plot):
        def before(self, start, effect):
            return "lose" if effect.label == "run nginx reload" and 4 in start.gates else None

    with World(services, "nginx") as world:
        world.command("run", plot=BrokenConnection(), expect=3)
        world.check_at_rest(BASE)


@pytest.mark.parametrize("document", ["manifest", "approved", "responses"])
def test_a_release_that_cannot_be_checked_for_a_lasting_reason_goes_back(services, document):
    class DiskError(Plot):
        has_struck = False

        def before(self, start, effect):
            has_switched = any(earlier.label == "run host.sh switch" for earlier in start.effects)
            if has_switched and not self.has_struck and effect.label == f"SELECT sqlite {document}-#":
                self.has_struck = True
                start.world.moves.add(("1", BASE))
                return "lose"
            return None

    with World(services, "command") as world:
        assert "it could not be checked" in world.command("run", plot=DiskError(), expect=8).output
        world.check_at_rest(BASE)
