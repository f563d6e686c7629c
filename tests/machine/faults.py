"""What can go wrong: in an action, or between any two."""

from runner.machine import actions
from runner.machine.actions import GateAnswer
from runner.machine.gate import Rejection
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from tests.machine import invariants
from tests.machine.performing import woken
from tests.machine.world import DAY, DRAFT, OLD, RELEASES, STOP, THEIRS, C

BACKUP = "the ledger is backed up"  # which is no fault, and is not counted as one


def faults_of(action, is_waiting):
    match action:
        case actions.Switch():
            return "lost reply", "refusal", "half a switch"
        case actions.Deploy() | actions.Note():
            return ("lost reply",)
        case actions.Check():
            return ("failing check",)
        case actions.CountDown() if is_waiting:
            return ("rejection",)
        case actions.Watch() if is_waiting:
            return "unknown verdict", "down verdict", "next archive"
        case actions.SweepLive() | actions.Watch(until=None):
            return "unknown verdict", "down verdict"
    return ()


def struck(world, fault):
    """Each way in which that fault can strike now: a label, and the world after it."""
    host, first, names = world.hosts[0], world.servers[0][1], [name for name, _ in world.servers]
    is_quiet = world.lock is None  # nobody restores a ledger, or replaces a server, under a working runner
    is_at_rest = not (host.runner or world.ledger.pending)
    waits_at = host.runner and host.runner.waits_at
    match fault:
        # The ledger and the host.
        case "lost ledger" if is_quiet and world.ledger.identity:
            yield "the ledger is lost", _with_ledger(world, Ledger())
        case "restored ledger" if world.backup is None and world.ledger.identity:
            yield BACKUP, world._replace(backup=world.ledger)
        case "restored ledger" if is_quiet and world.backup and world.backup != world.ledger:
            yield "the ledger is restored", _with_ledger(world, world.backup)
        case "ledger down":
            yield "the ledger's database stops", world._replace(ledger_is_down=True)
        case "lost lock" if not is_quiet:
            yield "the database drops the locks", world._replace(lock=None, preview_lock=None)
        # Nothing can notice a restore once every checkpoint of the later ledger is lost: the design says so.
        case "lost state" if not host.runner and world.backup is None:
            lost = world.with_host(0, checkpoint=None, gos=frozenset(), seal=None, start_failed=False)
            yield "state and evidence are lost", lost
        case "full disk":
            yield "the disk fills", world._replace(disk_is_full=True)
        # The rules and the time.
        case "new signer":
            yield "the policy names another signer", world._replace(signer="second")
        case "typo" if isinstance(waits_at, actions.Hold):
            yield (
                "release.toml gets a typo",
                woken(world._replace(typo=True), 0, GateAnswer(None, waited=True)),
            )
        case "typo":
            yield "release.toml gets a typo", world._replace(typo=True)
        case "correction" if isinstance(waits_at, actions.AwaitSettings):
            yield "the typo is corrected", woken(world._replace(typo=False), 0, None)
        case "stop" if isinstance(waits_at, actions.CountDown):
            cancelled = GateAnswer(Rejection("STOP", "cancelled", STOP), waited=True)
            yield "STOP is written", woken(world.with_host(0, stop=True), 0, cancelled)
        case "stop":
            yield "STOP is written", world.with_host(0, stop=True)
        case "a month passes" if world.window or not host.runner:
            later = world._replace(now=world.now + 30 * DAY)
            if is_at_rest:  # a verdict that died with its runner says nothing of today
                later = later.with_truth(has_stood_long=first, seen_broken=None)
            yield "a month passes", later
        case "clock set back":
            yield "the clock is set back by a day", world._replace(now=world.now - DAY)
        # The sources.
        case "edit" if host.runner:
            edited = world.with_runner(0, sources=host.runner.sources | {C})
            yield "the sources are edited", edited.with_host(0, sources=C)
        case "draft" if not host.runner:
            yield "a draft is built by hand", world.with_host(0, built=DRAFT)
        case "edited folder" if first is None and not host.runner:
            yield "the served folder is edited", world._replace(folder=Deployment("edited"))
        # The servers.
        case "failing sweep":
            for one in {each.sources for each in world.hosts}:
                yield f"{one} will fail on live", world._replace(fails_on_live=world.fails_on_live | {one})
        case "failing base" if first != OLD:
            yield "the base will fail on live", world._replace(fails_on_live=world.fails_on_live | {OLD})
        case "damaged base" if waits_at and first == OLD:
            yield "the base is damaged", world._replace(damaged=frozenset({OLD}))
        case "damaged live" if is_at_rest and first in RELEASES:
            yield "a served file is deleted", world._replace(damaged=world.damaged | {first})
        case "server down":
            for name in dict.fromkeys([names[0], names[-1]]):
                yield f"server {name} goes down", world._replace(down=world.down | {name})
        case "server up" if not host.runner:
            yield "the servers come back", world._replace(down=frozenset())
        case "empty server" if is_quiet and not world.ledger.pending:
            yield "the last server is replaced by an empty one", world.serving(names[-1:], None)
        # Somebody moves live by hand.
        case "revert" if first in RELEASES and OLD in world.held:
            yield "live is reverted by hand", invariants.after_revert(world, first).serving(names, OLD)
        case "one server reverted" if (
            is_at_rest and world.ledger.last and (earlier := world.ledger.last.source)
        ):
            for name in names:
                yield f"server {name} is reverted by hand", world.serving([name], earlier)
        case "another site" if THEIRS not in world.held:
            yield "somebody publishes another site", invariants.after_publishing(world, THEIRS)
        case "promotion" if host.sources in world.held - world.truth.has_been_live:
            yield "somebody promotes the candidate", invariants.after_publishing(world, host.sources)


def _with_ledger(world, ledger):
    return world._replace(ledger=ledger, epoch=world.epoch + 1).with_truth(ledger_missed_something=True)


def ended(world):
    """The world once the faults are over. What was done to a release's files stays, for `run` to repair."""
    return world._replace(
        typo=False,
        disk_is_full=False,
        ledger_is_down=False,
        backup=None,
        window=(),
        down=frozenset(),
        fails_on_live=frozenset(),
        damaged=world.damaged - {OLD},
        hosts=tuple(host._replace(said="") for host in world.hosts),
    ).with_truth(target_has_failed=True)
