"""Outside commands, each under exact authorisation."""

from collections.abc import Sequence

from runner.machine.actions import StepPlan
from runner.machine.facts import CommandLine
from runner.release.release import digest
from runner.release.settings import Config
from runner.release.settings.steps import StepConfig
from runner.run.phases.progress import Progress
from runner.run.phases.reporting import Reporter
from runner.run.steps.authorisation import show_plan
from runner.run.steps.step import apply_step, capture_plan, is_done
from runner.stores.seal import Seal
from runner.system import console
from runner.system.errors import Refused, RunnerError, collect, raise_all
from runner.system.text import some

FIRST_OWN_GATE = 5


def survey(config: Config, seal: Seal, progress: Progress, command: CommandLine) -> Sequence[StepConfig]:
    """The steps that are to do. Runs only their checks."""
    errors: list[RunnerError] = []
    to_do = []
    for step in config.steps:
        with collect(errors):
            if is_done(step, config.folder):
                continue
            if not step.after_upload and step.name not in seal.step_plans:
                raise Refused(
                    f"step {step.name} is to do, but the seal holds no plan for it",
                    f"capture its plan: {command('seal')}",
                )
            to_do.append(step)
    raise_all(errors)
    progress.refuse_if_skipped("steps", to_do, f"{some([step.name for step in to_do])} to do")
    progress.work["steps"] = len(to_do)
    return to_do


def apply(
    config: Config, seal: Seal, to_do: Sequence[StepConfig], approved: Sequence[StepPlan], reporter: Reporter
) -> StepPlan | None:
    """Run them in order, as far as the first whose plan nobody has approved yet. Returns that plan."""
    plans = {**seal.step_plans, **{step.name: step.plan for step in approved}}
    for step in to_do:
        if step.after_upload and step.name not in (one.name for one in approved):
            return _captured(config, step, reporter)

        def keep(transcript: str, name: str = step.name) -> None:
            reporter.record("write", {f"step-{name}.txt": transcript.encode()}, what="step", summary=name)

        apply_step(step, config.folder, plans[step.name], keep)
        console.say(f"step {step.name}: done")
    return None


def own_gate(config: Config, step: StepConfig) -> int:
    return FIRST_OWN_GATE + [other for other in config.steps if other.after_upload].index(step)


def _captured(config: Config, step: StepConfig, reporter: Reporter) -> StepPlan:
    plan = capture_plan(step, config.folder)
    name, data = f"step-{step.name}-plan.json", plan.encode()
    reporter.record("plan", {name: data}, step=step.name)
    lines = (
        f"Step {step.name}: {' '.join(step.command)}",
        *(f"  {line}" for line in show_plan(plan)),
        f"Full plan: {reporter.kept_path(name, data).name}, digest {digest(plan)}",
    )
    return StepPlan(own_gate(config, step), step.name, plan, lines)
