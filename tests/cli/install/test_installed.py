"""Installed outside the checkout, with its declared dependencies alone. This needs the package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import REPOSITORY, program
from tests.support.systemd import UnitProject, booted

SOURCES = ("pyproject.toml", "README.md", "SKILL.md", "LICENSE", ".gitignore", "runner", "units")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def copy_of_sources(folder):
    folder.mkdir()
    run("cp", "-r", *SOURCES, folder, cwd=REPOSITORY)
    return folder


def wheel(source):
    run(program("uv"), "build", "--python", sys.executable, cwd=source)  # by way of the source archive
    return str(next(source.glob("dist/*.whl")))


def git_url(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message=Sources"]):
        run(*git, *words, cwd=source)
    return f"git+{source.as_uri()}"


def test_a_git_url_installs_the_same_files_as_the_wheel(folder):
    def installed(package):
        source, target = copy_of_sources(folder / f"for {package.__name__}"), folder / package.__name__
        options = ["--python", sys.executable, "--no-deps", "--target", target]
        run(program("uv"), "pip", "install", *options, package(source), cwd=folder)
        files = {path.relative_to(target): path for path in target.rglob("*") if path.is_file()}
        return {name: path.read_bytes() for name, path in files.items() if name.parent.suffix != ".dist-info"}

    from_git = installed(git_url)
    assert from_git == installed(wheel) and Path("bin/release-runner") in from_git


@pytest.mark.root
def test_it_installs_its_units_and_runs_a_release(folder):
    source, uv = copy_of_sources(folder / "source"), program("uv")
    run(uv, "venv", "--python", sys.executable, "venv", cwd=folder)
    locked = ["--constraints", REPOSITORY / "requirements.lock"]
    run(uv, "pip", "install", "--python", "venv", *locked, wheel(source), cwd=folder)
    shutil.rmtree(source)
    command = [folder / "venv/bin/release-runner"]
    run(*command, "init", "new", cwd=folder)
    run(*command, "install-skill", cwd=folder)
    skill = folder / ".claude/skills/release-runner/SKILL.md"
    assert skill.read_text() == (REPOSITORY / "SKILL.md").read_text()

    with booted() as machine:
        served = machine.serve(folder)
        for part in ("runner", "units"):
            machine.run("mount", "--types=tmpfs", "tmpfs", REPOSITORY / part)
        project = UnitProject(machine, served, "/srv/blog", command=command)
        project.write({"media/a.png": "picture", "mappings.csv": "/old,/about/\n"})
        media = {"dir": "media", "store": served.media_dir, "public_url": served.media_url}
        project.configure(media=media, mappings={"file": "mappings.csv"})
        project.install()
        project.systemctl("start", unit="release-runner-doctor")
        project.release()
        assert project.live("/old").status == 308
        project.cli("report")
