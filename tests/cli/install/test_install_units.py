"""What `install-units` writes and refuses. tests/cli/systemd runs the units."""

import os
import subprocess

import pytest

from tests.support.project import Project
from tests.support.servers import REPOSITORY, program

UNITS = [f"release-runner{kind}@blog.service" for kind in ("", "-seal", "-doctor", "-rollback", "-monitor")]
SECRET = "hunter2-7c1f09"


def project_in(folder):
    deploy = {"target": "nginx", "root": "/usr/share/www", "preview_url": "http://a.test", "reload": ["true"]}
    site = {"dir": "dist", "live_url": "https://b.test"}
    project = Project(folder, {"name": "blog", "site": site, "deploy": deploy})
    project.write({"token": SECRET})
    return project


def analyse(*arguments, units):
    env = {**os.environ, "SYSTEMD_UNIT_PATH": f"{units}:", "XDG_RUNTIME_DIR": str(units)}
    done = subprocess.run([program("systemd-analyze"), *arguments], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.root
@pytest.mark.parametrize("scope", [[], ["--user"]])
def test_the_units_are_clean_under_systemd_analyze(tmp_path, scope):
    project, units = project_in(tmp_path / """a "b' %z $c \\d"""), tmp_path / "units"
    project.configure(paths={"inbox": tmp_path / "in %box"}, monitor={"every": 60})
    project.cli("install-units", *scope, "--dir", units, "--credential", f"TOKEN={project.folder}/token")
    triggers = ["release-runner@blog.path", "release-runner-monitor@blog.timer"]
    assert analyse("verify", *scope, *UNITS, *triggers, units=units) == (0, "")
    assert analyse("verify", *scope, REPOSITORY / "units/release-runner@.service", units=units) == (0, "")
    assert not any(SECRET in file.read_text() for file in units.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--credential", SECRET], "takes NAME=FILE"),
        (["--credential", f"{SECRET}=="], "takes NAME=FILE"),
        (["--credential", f"TOKEN={SECRET}"], "is not a file"),
        (["--credential", "A:B=/etc/passwd"], "takes NAME=FILE"),
        (["--credential", "A=/etc/passwd", "--credential", "A=/etc/group"], "A twice"),
        (["--account", "no-such-account"], "no account no-such-account"),
        (["--account", "root", "--user"], "leave out --account or --user"),
    ],
)
def test_bad_options_write_nothing_and_show_no_secret(tmp_path, arguments, cause):
    said = project_in(tmp_path).cli("install-units", "--dir", tmp_path / "units", *arguments, expect=2).stderr
    assert cause in said and SECRET not in said
    assert not (tmp_path / "units").exists()


def test_a_path_cannot_add_a_line_to_a_unit(tmp_path):
    project = project_in(tmp_path / "a\nUser=root")
    assert "cannot hold" in project.cli("install-units", "--dir", tmp_path / "units", expect=2).stderr
    assert not (tmp_path / "units").exists()


def test_it_warns_of_an_open_secret_an_open_project_and_a_dropped_credential(folder):
    project = project_in(folder)

    def warnings(*arguments):
        return project.cli("install-units", "--dir", folder / "units", *arguments).stderr

    token = ("--credential", f"TOKEN={folder}/token")
    assert "every account can read TOKEN" in warnings(*token)
    (folder / "token").chmod(0o600)
    assert warnings(*token) == ""
    assert "no longer have LoadCredential=TOKEN:" in warnings()
    project.file.chmod(0o666)
    assert f"another account can change {project.file}" in warnings()


@pytest.mark.root
def test_the_units_run_as_the_owner_of_the_release_file(tmp_path):
    project = project_in(tmp_path)
    subprocess.run(["chown", "nobody", project.file], check=True)
    assert "Account: nobody" in project.cli("install-units", "--dir", tmp_path).stdout
    as_root = project.cli("install-units", "--dir", tmp_path, "--account", "root")
    assert f"another account can change {project.file}" in as_root.stderr
