"""`python -m tests.run.crash.safeguards [NAME...]`: shows that the crash tests can fail.

Removes each safeguard in turn from a copy of the source, and expects a test to fail for that reason.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.servers import REPOSITORY

# With this seed, the first few histories meet each safeguard.
SEED = "858"
HISTORIES = (
    "tests/run/crash/test_stateful.py::test_no_history_breaks_an_invariant",
    *("--soak", "--timeout=0", f"--hypothesis-seed={SEED}"),
)
KILLS = ("tests/run/crash/test_every_effect.py::test_a_kill_at_any_effect_breaks_nothing", "-k", "nginx")


class Safeguard(NamedTuple):
    edits: dict
    failure: str
    test: tuple = HISTORIES

    def removed(self):
        """The files of the source that change, by their paths in the repository."""
        files = [*REPOSITORY.glob("runner/machine/*.py"), REPOSITORY / "runner/stores/s3_bucket.py"]
        sources, edited = {file.relative_to(REPOSITORY): file.read_text() for file in files}, {}
        for old, new in self.edits.items():
            holders = [path for path, text in sources.items() for _ in range(text.count(old))]
            assert len(holders) == 1, f"the source does not hold this once: {old}"
            edited[holders[0]] = sources[holders[0]] = sources[holders[0]].replace(old, new)
        return edited


SAFEGUARDS = {
    "go-names-the-hash": Safeguard(
        {
            "if subject.sha256 not in go.text.lower():": "if False:",
            'if subject.sha256 not in _TAP.sub("", go.text).lower():': "if False:",
        },
        "a stale GO opened",
    ),
    "create-only": Safeguard({'{"If-None-Match": "*"}': "{}"}, "an object was overwritten"),
    "live-is-the-base": Safeguard(
        {
            "    if live != base:\n": "    if False:\n",
            "    if ledger.live and live != ledger.live:\n": "    if False:\n",
            "    give_way_to_a_move_by_hand(facts, move)\n": "",
            "    need(facts, actions.CheckFootprint())\n": "",
        },
        "with no GO-4",
    ),
    "rollback-spends-go": Safeguard(
        {
            "{ledger.rollbacks}": "0",
            "{ledger.switches}": "0",
            "{ledger.approval_code}": "",
            "ledger.setbacks(release)": "[]",
        },
        "with no GO-4",
    ),
    "settle-first": Safeguard(
        {"    if ledger.pending:  #": "    if ledger.pending and facts.has_done(actions.Check):  #"},
        "the restart did not finish",
        KILLS,  # few histories have a kill amid a switch
    ),
}


def is_missed(name):
    """Whether the test fails, as it should, without that safeguard."""
    safeguard, started = SAFEGUARDS[name], time.monotonic()
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(REPOSITORY / "runner", Path(copy, "runner"))
        for path, text in safeguard.removed().items():
            Path(copy, path).write_text(text)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-qx", "--tb=short", *safeguard.test],
            cwd=REPOSITORY,
            env={**os.environ, "CRASH_TEST_SOURCE": copy},
            capture_output=True,
            text=True,
        )
    errors = [line for line in done.stdout.splitlines() if "AssertionError: " in line]
    reason = next((line.partition("Error: ")[2] for line in errors if safeguard.failure in line), None)
    verdict = f"the test fails: {reason}" if reason else f"NOT NOTICED\n{done.stdout}{done.stderr}"
    print(f"without {name}, after {time.monotonic() - started:.0f} s, {verdict}", flush=True)
    return reason is not None


if __name__ == "__main__":
    sys.exit(not all([is_missed(name) for name in sys.argv[1:] or SAFEGUARDS]))  # noqa: C419
