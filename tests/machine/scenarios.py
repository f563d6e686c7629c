"""What is explored. States multiply with each command and fault, so there are many small scenarios."""

from dataclasses import dataclass
from typing import Literal

DAILY, UNATTENDED = frozenset({1, 2, 4}), frozenset({1, 2, 3, 4})
FLEET = ("web1", "web2")


@dataclass(frozen=True, eq=False)
class Scenario:
    """Each host gives its commands in order, and up to `most` faults strike, all at any moment.

    `run B` changes the sources to B first. A semicolon parts the commands of two hosts.
    """

    commands: str
    faults: str = ""
    most: int = 0
    auto: frozenset = frozenset({1, 2})
    countdown: int = 0
    watch: int = 0
    has_window: bool = False
    servers: tuple = ("",)
    keeps: int = 2  # how many good deployments pruning leaves
    # What visitors get at first: a deployment with no marker, a folder that the target knows nothing of,
    # or nothing.
    serves: Literal["deployment", "folder", "nothing"] = "deployment"
    takes: Literal["folder", "build", "archive"] = "folder"
    writes: tuple = ()  # of "object" and "step", which has a gate of its own
    says_yes: bool = False  # a person at the terminal, when asked to replace a release
    before: str = ""  # commands that are given first, with no fault


def _unattended(*details, **more):
    return Scenario(*details, auto=UNATTENDED, **more)


def _fleet(*details, servers=FLEET, **more):
    return _unattended(*details, servers=servers, **more)


SCENARIOS = {
    # The runner, the target and the ledger fail.
    "kills": Scenario("run A, run B, rollback", "kill, lost reply, refusal, failing sweep", 2),
    "drafts": Scenario("run A, seal B, rollback --to A, run B", "kill, lost ledger, rejection", 2, DAILY),
    "ledger": Scenario("run A, rollback", "lost ledger, restored ledger, kill", 2, DAILY),
    "restored in a rollback": Scenario("run A, rollback", "restored ledger, kill", 3, DAILY),
    "signed ledger": Scenario("run A, rollback, run A", "lost ledger, restored ledger, lost state", 1),
    "restored far back": _unattended(
        "rollback --to previous", "restored ledger", 1, keeps=4, before="run A, back-up, run B, run C"
    ),
    "restored twice": Scenario("run A, rollback, run A", "restored ledger", 2, frozenset({1, 2, 3})),
    "lost host": _unattended("run A, rollback, run A", "lost ledger, lost state", 2),
    "full disk": Scenario(
        "run A, rollback --to previous", "full disk, failing sweep, refusal, kill", 3, DAILY
    ),
    "ledger down": _unattended("run A, run A, rollback", "ledger down, failing sweep, stop", 2, watch=60),
    "target down": _unattended("run A, run A, rollback", "server down, half a switch, kill", 2),
    "verdicts": _unattended("run A, run A, rollback", "unknown verdict, down verdict", 2, watch=60),
    "refused rollback": Scenario("run A, run B", "failing sweep, refusal", 2, DAILY),
    "broken base": _unattended("run A, rollback, rollback", "failing base, failing sweep", 2),
    # The rules and the time change.
    "rules": Scenario("run A, run A", "new signer, typo, kill, stop, damaged base", 2, countdown=1),
    "typo": Scenario("run A", "typo, correction, damaged base", 3, DAILY),
    "countdown": Scenario("run A, run A", "stop, rejection", 1, DAILY, countdown=1),
    "window": _unattended("run A, run A", "a month passes, clock set back, kill", 2, has_window=True),
    "old watch": _unattended("run A, run A", "kill, a month passes, failing sweep", 3, watch=60),
    "clock": _unattended("run A, run A", "kill, clock set back", 2, watch=60),
    # People act.
    "by hand": _unattended("run A, run A", "revert, kill, lost reply, failing sweep", 3),
    "another site": _unattended("run A, run A, rollback --to old", "another site, kill", 2),
    "promoted": Scenario("run A, run A, rollback", "promotion, failing sweep", 2, DAILY),
    "damage": _unattended("run A, run A, run B", "damaged live, kill", 2, watch=60),
    "repair": _unattended("run A", "damaged live", 1),
    "nowhere to go": _unattended(
        "rollback --to B, rollback --to previous, rollback, rollback --to A",
        "lost ledger, lost state, another site",
        2,
        before="run A, run C",
    ),
    "with approval": Scenario(
        "rollback --to old --with-approval, rollback --to old --with-approval",
        "lost ledger, lost state, rejection",
        3,
        DAILY,
        before="run A",
    ),
    # A site begins.
    "first release": _unattended(
        "run A, run A, rollback", "kill, failing sweep, unknown verdict, stop", 2, serves="nothing"
    ),
    "adopt": _unattended(
        "adopt draft, adopt old, adopt old, run A", "kill, lost reply, edited folder", 2, serves="folder"
    ),
    "late adopt": _unattended("run A, adopt old", "kill", 1, serves="folder"),
    # The sources move.
    "sources": Scenario("run A, run B", "kill, edit, draft, failing check", 2, DAILY, takes="build"),
    "replace": Scenario("run A, run B, run B --replace", "kill", 1, takes="build"),
    "resume": Scenario("run A, run B --resume-at", "kill, draft", 2, DAILY, takes="build"),
    "at a terminal": Scenario("run A, run B", "kill", 1, takes="build", says_yes=True),
    "archives": Scenario(
        "run A, run B", "kill, next archive, failing sweep", 2, DAILY, watch=60, takes="archive"
    ),
    "failed start": _unattended(
        "run B, rollback", "failing check, typo, kill", 1, takes="build", before="run A"
    ),
    # Others can see what is written.
    "objects": Scenario("run A, run A", "kill, rejection", 1, DAILY, writes=("object",)),
    "step gate": _unattended("run A, run A", "kill, rejection", 1, writes=("object", "step")),
    # D brings back the change of A.
    "undone": _unattended("run A, rollback, run D", "kill, revert", 2, writes=("object",)),
    "rejected": _unattended("run A, run D", "rejection, kill", 2, countdown=1),
    "three releases": Scenario(
        "run B, run C, rollback --to previous, run A", "failing sweep, refusal", 2, DAILY, before="run A"
    ),
    "second thoughts": _unattended("rollback, rollback --to old", "kill", 1, keeps=3, before="run A, run B"),
    "far back": _unattended(
        "rollback --to A, rollback --to previous, run A, rollback --to previous, rollback",
        "kill, refusal",
        1,
        keeps=4,
        before="run A, run B, run C",
    ),
    # Two hosts.
    "two runners": _unattended("run A; run B", "kill, failing sweep", 1),
    "a runner and a rollback": Scenario(
        "run B; rollback --to previous", "kill, failing sweep", 1, DAILY, before="run A"
    ),
    "lost lock": _unattended("run A; rollback --to old", "lost lock, failing sweep", 2),
    "overtaken": Scenario("run A, run A; run B, rollback --to old", auto=DAILY, keeps=3),
    "watch": _unattended("run A; rollback --to previous", "kill, failing sweep", 2, watch=60),
    # Several servers.
    "fleet": _fleet(
        "run A, rollback", "kill, server down, failing sweep, revert, empty server, refusal", 2, watch=60
    ),
    "fleet in a watch": _fleet("run A", "failing sweep, empty server, refusal", 3, watch=60),
    "fleet of three": _fleet("run A, rollback", "server down, refusal", 2, servers=(*FLEET, "web3")),
    "new fleet": _fleet("run A", "kill, server down, refusal", 2, serves="nothing"),
    "servers differ": _fleet(
        "rollback --to previous, rollback --to previous, rollback",
        "one server reverted, server down, server up, kill",
        2,
        before="run A, run B",
    ),
}
