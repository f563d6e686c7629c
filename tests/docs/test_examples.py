"""Examples, run as they are printed."""

import os
import signal
import subprocess
from contextlib import suppress

from tests.docs.test_docs import BLOCK
from tests.support.servers import REPOSITORY, free_port

NEXT_BLOCK = "-- next block --"


def test_the_tutorial_runs_and_prints_what_it_shows(folder):
    port, text = free_port(2), (REPOSITORY / "docs/tutorial.md").read_text()
    for printed, here in {"/tmp/harbour": folder / "harbour", "8080": port, "8081": port + 1}.items():
        text = text.replace(f":{printed}", f":{here}").replace(f" {printed}", f" {here}")
    script, shown = "", []
    for kind, body in BLOCK.findall(text):
        if kind == "sh":
            script += f"{body}echo '{NEXT_BLOCK}'\n"
            shown.append([])
        else:
            shown[-1] += body.splitlines()

    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], stdout=output, stderr=output, start_new_session=True
        )
    try:
        code = shell.wait(500)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((folder / "harbour/.served/release/nginx/nginx.pid").read_text()), signal.SIGTERM)

    printed = (folder / "output").read_text()
    assert code == 0, printed
    for lines, part in zip(shown, printed.split(NEXT_BLOCK), strict=False):
        assert [line for line in lines if line not in part] == [], printed


def test_bash_completes_commands_and_flags():
    script = """
        eval "$(_RELEASE_RUNNER_COMPLETE=source_bash release-runner)"
        for line in "release-runner rol" "release-runner status --wa"; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _release_runner_completion release-runner; echo "${COMPREPLY[@]}"
        done"""
    completed = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert completed.stdout.split() == ["rollback", "--wait"], completed.stderr
