"""Several servers with no root: from a unit in its sandbox, and in the demo."""

import re

import pytest

from tests.support.fleet import fleet_in
from tests.support.servers import REPOSITORY
from tests.support.systemd import UnitProject

pytestmark = pytest.mark.root


def test_a_unit_in_its_sandbox_releases_over_ssh_with_a_key_that_only_root_can_read(machine, folder):
    machine.run("useradd", "--create-home", "releaser")
    with fleet_in(folder, 1) as fleet:
        project = UnitProject(machine, fleet, "/home/releaser/blog", account="releaser")
        project.configure(ledger={"store": "sqlite:///ledger.db"}, gates={"auto": [1, 2, 3]})
        machine.run("chown", "-R", "releaser", "/home/releaser")
        assert "--credential SSH_KEY=FILE" in project.cli("doctor", expect=None).stdout

        project.account = "root"
        project.cli("install-units", "--account", "releaser", "--credential", f"SSH_KEY={folder}/key")
        project.release()
        assert fleet.servers[0].logins() == 1


def test_an_ordinary_account_sees_the_demo_through(machine):
    machine.run("useradd", "--create-home", "visitor")
    installed = [f"--old-file={each}/.installed" for each in (".venv", ".tools/nginx", ".tools/servers")]
    output = machine.run("make", *installed, "-C", REPOSITORY, "demo-fleet", account="visitor").stdout
    served = re.findall(r"Now web1 serves (\w+), web2 serves \1, web3 serves \1", output)
    assert served == ["one", "one", "three", "one"], output
    assert "It was seen on: web1\n" in output
    assert "with 0 errors" in output
