"""A real release needs nothing that only Linux has."""

import re
import subprocess
import sys

from runner.cli.app import COMMANDS
from runner.system.parallel import FEW_ITEMS
from tests.support.project import NEW_SITE, OLD_SITE, nginx_project
from tests.support.servers import REPOSITORY
from tests.system.posix_only import LINUX_ONLY


def test_build_release_status_and_rollback(folder):
    with nginx_project(folder, media={"a.txt": "media"}, redirects="source,target\n/old,/about/\n") as blog:
        blog.command = [sys.executable, "-P", REPOSITORY / "tests/system/posix_only.py"]
        blog.write({f"notes/{n}.txt": str(n) for n in range(FEW_ITEMS + 1)}, "dist")  # so that workers start
        blog.configure(site={"build": ["sh", "-c", "echo built | tee dist/built.txt"]})
        assert "\nbuilt\n" in blog.cli("seal").stderr
        runner = blog.start()
        runner.reach(3)
        assert blog.json("status", expect=None)["state"] == "holding"
        assert f"process {runner.process.pid} holds the lock" in blog.cli("seal", expect=3).stderr
        runner.finish()
        assert blog.live().body.decode() == NEW_SITE["index.html"]
        assert [blog.live(path).status for path in ("/built.txt", "/old", "/assets/a.txt")] == [200, 308, 308]

        blog.cli("rollback")
        assert blog.live().body.decode() == OLD_SITE["index.html"]


def test_only_one_file_calls_what_only_linux_has():
    calls = [f"{module.__name__}.{name}" for module, names in LINUX_ONLY.items() for name in names.split()]
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, calls))}|ctypes)\b")
    files = [path for path in (REPOSITORY / "runner").rglob("*.py") if pattern.search(path.read_text())]
    assert files == [REPOSITORY / "runner/system/linux.py"]


def test_every_command_loads():
    command = [sys.executable, "-P", REPOSITORY / "tests/system/posix_only.py", "--help"]
    assert set(COMMANDS) <= set(subprocess.check_output(command, text=True).split())
