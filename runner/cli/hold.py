"""`hold`: one gate, for a shell script."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from runner.approval.gates.files import stop_request
from runner.approval.gates.gate import Gate
from runner.approval.gates.rules import rules_for
from runner.machine.gate import Rejection, gate_and_name
from runner.release.settings.policy import load_policy
from runner.stores.records.audit import AuditLog
from runner.system import stopping
from runner.system.errors import BadInput, Stopped


def hold(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where HOLD-N.txt, GO-N and STOP lie.")],
    number: Annotated[int, typer.Argument(metavar="N", min=0, help="The gate's number.")],
    evidence: Annotated[str, typer.Argument(metavar="EVIDENCE", help="The file to approve; - is stdin.")],
) -> None:
    """Show a file as a HOLD, and wait for its GO.

    EVIDENCE (`-` is stdin) becomes `DIR/HOLD-N.txt`, and `DIR/evidence/` has the log.
    Exits 5 on `DIR/STOP` or a rejection.
    """
    try:
        content = sys.stdin.buffer.read() if evidence == "-" else Path(evidence).read_bytes()
    except OSError as error:
        raise BadInput(
            f"{evidence}: {error.strerror}", "name a file that holds the evidence, or - for stdin"
        ) from None
    if not content.strip():
        raise BadInput(f"{evidence}:1: the evidence is empty", "check the command that was to write it")
    folder = folder.resolve()
    log = AuditLog(folder / "evidence")

    def record(event: str, files: dict[str, bytes], /, **fields: object) -> None:
        log.append(event, "", files, **fields)

    name = (gate_and_name(content) or (number, folder.name))[1]
    rules = answer = None
    with stopping.stop_on_signals(), stopping.watching(partial(stop_request, folder / "STOP")):
        stopping.safe_point()
        while answer is None:
            # The policy is read before each look, so that a signer who is removed meanwhile opens nothing.
            if (current := rules_for(None, load_policy())) != rules:
                rules, gate = current, Gate(folder, name, number, content, current, record)
                if (answer := gate.poll()) is None:
                    gate.announce(None)
            elif (answer := gate.poll()) is None:
                stopping.sleep(stopping.POLL_SECONDS)
    if isinstance(answer, Rejection):
        raise Stopped(
            f"HOLD-{number} was rejected by {answer.by}", f"remove {gate.files.reject} to ask again"
        )
