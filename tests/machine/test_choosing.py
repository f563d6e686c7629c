"""What `run` does with a seal, by the sources and by what has become of its release."""

import pytest

from runner.machine import actions
from runner.machine.actions import Inputs, Sealed, Sources
from runner.machine.decide import decide
from runner.machine.facts import Facts, Settings, Ship, Terms, learn
from runner.machine.gate import GateRules
from runner.machine.ledger import Ledger

SEAL = Sealed("site", "A", None, sources="monday")
EMPTY, RUN = Ledger(), Ship()
REJECTED = Ledger().ended("A", "rejected", 0)


def steps(*, seal=SEAL, ledger=EMPTY, on_disk="A", builds="B", says_yes=False, goal=RUN, **sources):
    """What is done up to the startup checks, without the reading."""
    results, done = {}, []
    while True:
        action = decide(
            Facts(
                goal=goal,
                settings=Settings(),
                command=lambda *words: " ".join(words),
                now=0,
                random="",
                ledger=ledger,
                checkpoint=None,
                servers={"": None},
                terms=Terms(GateRules(None)),
                results=results,
            )
        )
        match action:
            case actions.Check():
                return [*done, "seal" if action.seals_anew else "resume"]
            case actions.Refuse():
                return [*done, action.error.remedy]
            case actions.ReadSeal():
                result = seal
            case actions.ReadSources():
                result = Sources(**sources)
            case actions.ReadInputs():
                result = Inputs(builds if action.is_built else on_disk)
            case actions.AskToReplace():
                result, done = says_yes, [*done, "ask"]
            case _:
                assert action == actions.Build()
                result, done = None, [*done, "build"]
        results = learn(results, action, result)


SAME, NEWER, APPROVED = {"digest": "monday"}, {"digest": "tuesday"}, {"is_approved": True}
REPLACE_OR_FINISH = "replace it: run --replace; or finish it as it was approved: run --resume-at checks"
REPLACE_OR_RESTORE = "replace it: run --replace; or put back what has changed, and finish it: run"
CASES = {
    "the first start builds, although there is output": ({**SAME, "seal": None}, ["build", "seal"]),
    "the same sources resume": (SAME, ["resume"]),
    "so they do once approved": (SAME | APPROVED, ["resume"]),
    "a release that has ended is built again": ({**SAME, "ledger": REJECTED}, ["build", "seal"]),
    "its approvals protect nothing": ({**NEWER, **APPROVED, "ledger": REJECTED}, ["build", "seal"]),
    "newer sources replace what nobody approved": (NEWER, ["build", "seal"]),
    "unless they give the same bytes": ({**NEWER, "builds": "A"}, ["build", "resume"]),
    "a failed check is not repeated on old output": ({**SAME, "has_failed": True}, ["build", "seal"]),
    "unless that is approved": ({**SAME, **APPROVED, "has_failed": True}, ["resume"]),
    "an approved release is not built over": (NEWER | APPROVED, ["ask", REPLACE_OR_FINISH]),
    "unless the person says so, once": ({**NEWER, **APPROVED, "says_yes": True}, ["ask", "build", "seal"]),
    "or gives the flag": ({**NEWER, **APPROVED, "goal": Ship(replaces=True)}, ["build", "seal"]),
    "which always builds": ({**SAME, "goal": Ship(replaces=True)}, ["build", "seal"]),
    "output that was overwritten is built again": (
        {**SAME, **APPROVED, "on_disk": "draft", "builds": "A"},
        ["build", "resume"],
    ),
    "and asks if it then differs": (
        {**SAME, **APPROVED, "on_disk": ""},
        ["build", "ask", REPLACE_OR_RESTORE],
    ),
    "RESUME_AT takes the sealed output": ({**NEWER, **APPROVED, "goal": Ship(resumes=True)}, ["resume"]),
    "and no other": (
        {**SAME, "on_disk": "draft", "goal": Ship(resumes=True)},
        ["start without RESUME_AT: run"],
    ),
    "a seal that records no sources is built again": (
        {**SAME, "seal": Sealed("site", "A", None)},
        ["build", "seal"],
    ),
    "or asks, if approved": (
        {**SAME, **APPROVED, "seal": Sealed("site", "A", None)},
        ["ask", REPLACE_OR_FINISH],
    ),
    "with no build, the same files resume": (APPROVED, ["resume"]),
    "edited files replace what nobody approved": ({"on_disk": "B"}, ["seal"]),
    "and ask otherwise": ({**APPROVED, "on_disk": "B"}, ["ask", REPLACE_OR_RESTORE]),
    "files that cannot be read are left to the checks": ({**APPROVED, "on_disk": ""}, ["resume"]),
    "another archive asks too": (
        {**APPROVED, "on_disk": "B", "archive": "b.zip"},
        ["ask", "replace it: run --replace --from b.zip; or finish it as it was approved: run"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_start_resumes_builds_gives_way_asks_or_refuses(name):
    given, expected = CASES[name]
    assert steps(**given) == expected
