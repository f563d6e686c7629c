"""The set-up of the two how-to pages, run as they give it, with real accounts, polkit, nginx and S3."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.project import NEW_SITE, OLD_SITE
from tests.support.servers import REPOSITORY, S3_ENVIRONMENT, wait_until
from tests.support.sites import write_files
from tests.support.systemd import UnitProject, documented

pytestmark = pytest.mark.root

PAGE = "approvals.md"
SECRET = S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]
KEYS = {"key-id": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"], "secret-key": SECRET}
NEW_KEY = "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519"


@pytest.fixture
def project(machine, folder, s3):
    machine.shell(documented(PAGE, "useradd"))
    machine.shell(NEW_KEY, account="reviewer")
    machine.shell(documented(PAGE, "<<POLICY"))
    machine.shell(documented(PAGE, "50-release-agent.rules"))
    machine.shell(documented("systemd.md", "50-release-nginx.rules"))
    write_files(machine.path("/etc/release-runner/credentials"), KEYS)

    served = machine.serve(folder, root=Path("/srv/www/blog"))
    project = UnitProject(machine, served, "/srv/blog", account="agent")
    deploy = tomllib.loads(documented("systemd.md", "[deploy]"))["deploy"]
    prefix = s3.new_prefix()
    store = {"store": f"s3://{s3.bucket}/{prefix}", "endpoint": s3.url, "public_url": s3.public_url(prefix)}
    project.configure(
        deploy={**deploy, "preview_url": served.preview_url, "test": None},
        media={"dir": "media", **store},
        **tomllib.loads(documented(PAGE, "[mappings]")),
    )
    machine.shell(
        "cd /srv/blog; echo picture > media/a.png; echo /old,/about/ > mappings.csv", account="agent"
    )
    project.adopt(write_files(folder / "old", OLD_SITE), account="release")
    assert "Warning" not in machine.shell(documented("systemd.md", "install-units")).stdout
    return project


def test_the_agent_starts_and_watches_and_only_the_reviewer_opens_gates(project):
    machine = project.machine

    def sign(gate):
        machine.shell(documented(PAGE, "--sha"), account="reviewer", env={"HASH": project.sha256(gate)})

    def is_ignored(go, number):
        machine.run("sh", "-c", 'echo "$0" > /srv/blog/state/blog/GO-1', go, account="reviewer")
        wait_until(lambda: len(project.events("ignored")) == number, "the GO to be judged")
        return not project.events("approval")

    project.systemctl("start", unit="release-runner-doctor")
    project.systemctl("start", unit="release-runner-seal")
    status = machine.shell(documented(PAGE, "--wait"), account="agent").stdout
    assert project.sha256(1) in status
    assert project.sha256(1) in machine.shell(documented("systemd.md", "journalctl")).stdout

    machine.shell(NEW_KEY, account="agent")
    key = ("--key", "/home/agent/.ssh/id_ed25519")
    refusal = project.cli("approve", "--sha", project.sha256(1), *key, expect=3).stdout
    assert "join the group approvers" in refusal
    refusal = project.cli("approve", "--sha", project.sha256(1), *key, account="root", expect=3).stdout
    assert "nothing was approved" in refusal
    machine.shell("cp /srv/blog/state/blog/HOLD-1.txt /home/agent/", account="agent")
    signed = machine.run(*project.command, "approve", "/home/agent/HOLD-1.txt", *key, account="agent")
    assert is_ignored(f"reviewed {project.sha256(1)} note", 1)
    assert is_ignored(signed.stdout, 2)

    project.systemctl("stop")
    project.systemctl("start")
    project.finish(sign)
    assert project.live().body.decode() == NEW_SITE["index.html"]
    assert project.live("/old").status == 308
    assert {tuple(approval["by"]) for approval in project.events("approval")} == {("reviewer",)}
    project.cli("audit")
    assert SECRET not in machine.journal()
    machine.run("grep", "-r", SECRET, "/srv", "/etc/systemd", expect=1)

    project.systemctl("start", unit="release-runner-rollback", account="root")
    assert project.live().body.decode() == OLD_SITE["index.html"]
    machine.shell(documented("systemd.md", "systemd-run"), env={"ID": project.sealed_release()})
    assert project.live_release() == project.sealed_release()


def test_each_account_is_denied_what_the_pages_do_not_give_it(project):
    project.systemctl("start")
    project.reach(1)
    (pid,), (private_tmp,) = project.show("MainPID"), project.show("PrivateTmp")
    is_installed_in_tmp = any("/tmp/" in f"{folder}/" for folder in (REPOSITORY, sys.prefix))
    assert private_tmp == ("no" if is_installed_in_tmp else "yes")
    loaded = "/run/credentials/release-runner@blog.service/AWS_SECRET_ACCESS_KEY"
    assert project.machine.run("cat", f"/proc/{pid}/root{loaded}").stdout == SECRET
    denied = {
        "agent": [
            "cat /etc/release-runner/credentials/secret-key",
            f"cat {loaded}",
            f"cat /proc/{pid}/root{loaded}",
            "cat /etc/release-runner/policy.toml",
            "touch /etc/release-runner/policy.toml",
            "touch /srv/blog/release.toml",
            "mv /srv/blog/release.toml /srv/blog/other.toml",
            "touch /srv/blog/state/blog/GO-1",
            "touch /srv/blog/evidence/blog/audit.jsonl",
            "touch /srv/www/blog/http/more.conf",
            "touch /etc/systemd/system/release-runner@blog.service.d/more.conf",
            "systemctl start release-runner-rollback@blog",
            "systemctl set-property release-runner@blog CPUWeight=50",
            "systemctl reload nginx",
        ],
        "daemon": ["cat /srv/blog/state/blog/HOLD-1.txt", "cat /srv/blog/evidence/blog/audit.jsonl"],
        "release": [
            "touch /etc/release-runner/policy.toml",
            "touch /srv/blog/release.toml",
            "systemctl stop nginx",
            "systemctl reload dbus",
        ],
    }
    for account, commands in denied.items():
        for command in commands:
            said = project.machine.shell(command, account=account, expect=None).stdout
            assert "denied" in said or "authentication required" in said, (account, command, said)


def test_folders_that_were_open_to_all_are_closed_and_the_reviewers_group_still_approves(project):
    machine = project.machine
    machine.shell("chmod 755 /srv/blog/state /srv/blog/evidence")
    project.systemctl("start")
    project.reach(1)
    for file in ("state/blog/HOLD-1.txt", "evidence/blog/audit.jsonl"):
        assert "denied" in machine.run("cat", f"/srv/blog/{file}", account="agent", expect=1).stdout
    assert "is closed to this account" in project.cli("status", expect=3).stdout

    assert project.sha256(1) in project.cli("status", account="reviewer").stdout
    project.cli("approve", "--sha", project.sha256(1), "--key", "~/.ssh/id_ed25519", account="reviewer")
    wait_until(lambda: project.events("approval"), "the approval")

    machine.shell("chmod 750 /srv/blog/state /srv/blog/evidence; chmod o+rx /srv/blog/*/blog")
    project.cli("status")


def test_a_new_colleague_is_told_which_groups_to_join_before_reading_anything(project):
    machine = project.machine
    project.systemctl("start")
    project.reach(1)
    machine.run("useradd", "colleague")
    file, answer = "/srv/blog/release.toml", ("--sha", project.sha256(1))
    commands = [
        ("review", file),
        ("review", "/srv/blog/state/blog"),
        ("approve", file, *answer),
        ("reject", file, *answer),
        ("stop", file),
    ]
    for group in ("readers", "approvers"):
        for words in commands:
            said = machine.run(*project.command, *words, account="colleague", expect=3).stdout
            assert f"join the group {group}" in said and "HOLD" not in said, words
        machine.shell(re.search(r"`(usermod .*?)`", said)[1])

    machine.shell("chmod g-w /srv/blog/state/blog")
    said = project.cli("reject", *answer, account="colleague", expect=3).stdout
    machine.shell(re.search(r"`(chgrp .*?)`", said)[1].replace("GROUP", "colleague"))
    assert "rejected by" in project.cli("reject", *answer, account="colleague").stdout


def test_without_a_test_command_the_reload_keeps_a_bad_configuration_out(project):
    project.served.configure(after="no_such_directive;")
    project.systemctl("start")
    project.reach(
        None,
        lambda gate: project.cli(
            "approve", "--sha", project.sha256(gate), "--key", "~/.ssh/id_ed25519", account="reviewer"
        ),
    )
    assert project.ended() == ("failed", "3", "0")
    assert "nginx did not take the configuration" in project.json("status")["cause"]
    assert project.live().body.decode() == OLD_SITE["index.html"]
