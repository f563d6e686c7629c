"""Whole releases, with a Node build and a step, from the places and managers that people use."""

import pytest

from tests.support.servers import REPOSITORY
from tests.support.systemd import UnitProject

pytestmark = pytest.mark.root

ODD = """my "b'log" 100%i $HOME ${PATH} \\n; a=b 博客"""
TOKEN = "token-5be07c1d"
BUILD = """
const fs = require("fs");
const token = process.env.SEARCH_TOKEN;
fs.writeFileSync("dist/built.txt", `${token.length} ${require("os").userInfo().username}`);
"""


def release_with_build_and_step(project, token_folder):
    project.write({"build.js": BUILD, "tool": (REPOSITORY / "tests/support/step_tool.py").read_text()})
    project.machine.path(token_folder).joinpath(ODD).write_text(TOKEN)
    step = {"name": "index", "command": ["python3", "tool", "apply"], "check": ["python3", "tool", "check"]}
    site = {"build": ["node", "build.js"], "build_credentials": ["SEARCH_TOKEN"]}
    project.configure(site=site, steps=[step])
    project.machine.run("chown", "-R", project.account, project.place)
    project.install("--credential", f"SEARCH_TOKEN={token_folder}/{ODD}")
    project.release()
    assert project.live("/built.txt").body.decode() == f"{len(TOKEN)} {project.account}"
    assert (project.folder / "index.txt").read_text() == "a\nb\nc\n"


def test_a_user_manager_releases_an_oddly_named_project_in_home(machine, folder):
    machine.add_user("writer")
    served = machine.serve(folder, account="writer")
    machine.run("install", "-d", "-o", "writer", served.root)
    project = UnitProject(machine, served, f"/home/writer/{ODD}", account="writer", user=True)
    release_with_build_and_step(project, folder)
    assert project.json("status")["next"] == "systemctl --user start release-runner@blog"


def test_the_system_manager_releases_from_folders_that_its_sandbox_closes(machine, folder):
    project = UnitProject(machine, machine.serve(folder), f"/usr/local/share/{ODD}")
    release_with_build_and_step(project, "/home")
