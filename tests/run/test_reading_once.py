"""What a daily release reads from the disk."""

import os
import subprocess
import sys
from collections import Counter

from tests.support.project import nginx_project

# Workers are forks, so each opening goes straight to a file.
NOTING = """
import os, runpy, sys
log = os.open(os.environ["OPENED"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def note(event, arguments):
    if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_ACCMODE:
        os.write(log, os.path.basename(os.fsencode(arguments[0])) + b"\\n")
sys.addaudithook(note)
runpy.run_module("runner", run_name="__main__")
"""


def test_an_unchanged_page_is_read_once_in_the_build_and_once_on_the_target(folder):
    pages = {f"{'ab'[number % 2]}/page{number}.html": f"Page {number}" for number in range(260)}
    with nginx_project(folder, adopted=False) as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        project.write(pages, "dist")
        project.release()
        project.write({"a/page0.html": "Edited"}, "dist")
        environment = {**os.environ, **project.env, "OPENED": str(folder / "opened")}
        subprocess.run([sys.executable, "-c", NOTING, "run", project.file], env=environment, check=True)
        assert project.live("/a/page0.html").body == b"Edited"
    opened = Counter((folder / "opened").read_text().splitlines())
    assert {opened[f"page{number}.html"] for number in range(1, 260)} == {2}
