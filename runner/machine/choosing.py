"""Invariant 13: whether `run` resumes the seal, builds, gives way to newer sources, asks or refuses."""

from contextlib import suppress

from runner.machine import actions
from runner.machine.actions import Checked, Inputs, Sealed, Sources
from runner.machine.asking import need
from runner.machine.facts import CommandLine, Facts, Ship
from runner.machine.ledger import Ledger
from runner.release.deployment import Deployment
from runner.system.errors import Refused, RunnerError
from runner.system.text import listed


def choose_release(facts: Facts, goal: Ship) -> Checked:
    if checked := facts.result(actions.Check()):
        return checked
    seal, sources, live = need(facts, actions.ReadSeal()), need(facts, actions.ReadSources()), None
    with suppress(RunnerError):  # the checks report that with all else
        live = facts.live()
    unfinished = seal if seal and is_unfinished(seal, facts.ledger, live) else None
    protected = unfinished if sources.is_approved and not goal.replaces else None

    if sources.digest:
        # A start that finishes a switch or a watch goes on with that release, although it is live.
        is_resuming = unfinished or facts.has_done(actions.SweepLive) or facts.ledger.watch_ends
        has_output = seal and (is_resuming or goal.resumes) and _is_on_disk(facts, seal)
        # The cause of a failed check may lie in what the digest cannot see, such as a CMS.
        wants_build = goal.replaces or (sources.has_failed and not protected)
        is_current = seal and seal.sources == sources.digest and not wants_build
        if goal.resumes and not has_output:
            raise Refused(
                "RESUME_AT never builds, and the site's folder does not hold a sealed release",
                f"start without RESUME_AT: {facts.command('run')}",
            )
        if not (has_output and (is_current or goal.resumes)):
            if protected and has_output:  # the build would overwrite what was approved
                finish = f"finish it as it was approved: {facts.command('run', '--resume-at', 'checks')}"
                _ask(facts, refusal(protected, "the sources have changed since", facts.command, finish))
            need(facts, actions.Build())

    inputs = need(facts, actions.ReadInputs(is_built=facts.has_done(actions.Build)))
    is_other = unfinished is not None and inputs.release not in ("", unfinished.release)
    if protected and is_other:
        _ask(facts, other_inputs(protected, inputs, sources, facts.command))
    return need(facts, actions.Check(seals_anew=not unfinished or is_other or goal.replaces))


def is_unfinished(seal: Sealed, ledger: Ledger, live: Deployment | None) -> bool:
    is_live = live is not None and live.release == seal.release
    return not is_live and len(ledger.endings(seal.release)) == seal.earlier_endings


def would_repair(facts: Facts, goal: Ship, live: Deployment) -> bool:
    """Whether live's files are damaged, and this start goes on with that very release."""
    if goal.only_settle or facts.stop or not need(facts, actions.FindDamage(live, may_fail=True)):
        return False
    seal, sources = need(facts, actions.ReadSeal()), need(facts, actions.ReadSources())
    is_current = seal and seal.release == live.release and sources.digest in ("", seal.sources)
    return bool(seal and is_current and _is_on_disk(facts, seal))


def other_inputs(seal: Sealed, inputs: Inputs, sources: Sources, command: CommandLine) -> Refused:
    if sources.archive:
        finish = f"finish it as it was approved: {command('run')}"
        return refusal(seal, f"{sources.archive} holds another", command, finish, "--from", sources.archive)
    finish = f"put back what has changed, and finish it: {command('run')}"
    return refusal(seal, f"the inputs differ from its seal:{listed(inputs.edits)}", command, finish)


def refusal(seal: Sealed, why: str, command: CommandLine, finish: str, *options: str) -> Refused:
    return Refused(
        f"release {seal.release} is unfinished and a person has approved it, but {why}",
        f"replace it: {command('run', '--replace', *options)}; or {finish}",
    )


def _is_on_disk(facts: Facts, seal: Sealed) -> bool:
    return need(facts, actions.ReadInputs(is_built=False)).release == seal.release


def _ask(facts: Facts, otherwise: Refused) -> None:
    if not need(facts, actions.AskToReplace(otherwise.cause)):
        raise otherwise
