"""Approvals that need a key, and the policy that asks for them."""

import getpass
import shutil
import subprocess

import pytest

from tests.support import launcher
from tests.support.project import COMMAND


@pytest.fixture
def keys(folder):
    made = {name: folder / f"{name}.key" for name in ("first", "second", "stranger", getpass.getuser())}
    for path in made.values():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return made


def public(keys, *names):
    return {name: keys[name].with_suffix(".key.pub").read_text().strip() for name in names}


def sign_elsewhere(project, number, key):
    """Away from the runner, `approve` cannot know whose keys count."""
    copy = shutil.copy(project.state / f"HOLD-{number}.txt", project.folder / "copy.txt")
    signed = launcher.run([*COMMAND, "approve", copy, "--key", key], check=True)
    (project.state / f"GO-{number}").write_text(signed.stdout)


def test_only_a_quorum_of_allowed_signers_opens_a_gate(blog, keys):
    starter = getpass.getuser()
    blog.set_policy(signers=public(keys, "first", "second", starter), quorum={2: 2})
    runner = blog.start()
    sha256 = runner.reach(1)
    assert (
        "--key" in blog.json("status")["next_for_person"]
        and "--key" in blog.cli("approve", "--sha", sha256, expect=3).stderr
    )
    blog.go(1)
    runner.says("does not open the gate")
    for reports, name in enumerate(["stranger", starter], start=2):
        refused = blog.cli("approve", "--sha", sha256, "--key", keys[name], expect=3)
        assert "Approved" not in refused.stdout and "give the key of first, second" in refused.stderr
        beside = [*COMMAND, "approve", blog.state / "HOLD-1.txt", "--write", "--key", keys[name]]
        assert launcher.run(beside).returncode == 3
        sign_elsewhere(blog, 1, keys[name])
        runner.says("does not open the gate", reports)
    blog.cli("approve", "--sha", sha256, "--key", keys["first"])
    runner.says("Waiting at HOLD-2")

    # A signature of another gate, pasted beside this gate's hash.
    (blog.state / "GO-2").write_text((blog.state / "GO-1").read_text().replace(sha256, blog.sha256(2)))
    runner.says("holds 0 of the 2")
    for times in (1, 2):
        blog.cli("approve", "--sha", blog.sha256(2), "--key", keys["first"])
        runner.says("holds 1 (first) of the 2", times)
    blog.cli("approve", "--sha", blog.sha256(2), "--key", keys["second"])
    runner.says("HOLD-2 approved by first, second")


def test_a_copy_of_the_hold_is_signed_elsewhere_and_audit_checks_the_signature(blog, keys, folder):
    blog.configure(gates={"signers": public(keys, "first"), "auto": [1, 2, 4]})
    runner = blog.start()
    runner.reach(3)
    copy = shutil.copy(blog.state / "HOLD-3.txt", folder / "attachment.txt")
    signing = [*COMMAND, "approve", copy, "--key", keys["first"]]
    assert launcher.run([*signing, "--sha", "0" * 64]).returncode == 3
    (blog.state / "GO-3").write_text(launcher.run(signing, check=True).stdout)
    runner.ended(0)
    assert blog.json("history")["releases"][0]["approvals"][2]["by"] == ["first"]

    elsewhere = shutil.copytree(blog.evidence, folder / "copy")
    assert launcher.run([*COMMAND, "audit", elsewhere]).returncode == 0
    [go] = elsewhere.glob("releases/*/GO-3*")
    go.write_text(f"reviewed {blog.sha256(3)}\n")
    assert launcher.run([*COMMAND, "audit", elsewhere]).returncode == 4


def test_release_toml_cannot_loosen_the_policy(blog, keys):
    blog.set_policy(signers=public(keys, "first", "second"), auto=[1])
    blog.configure(gates={"signers": public(keys, "first", "stranger"), "auto": [1, 2]})
    runner = blog.start()
    assert runner.next_hold()["number"] == 2
    (blog.state / "GO-2").write_text(f"auto {blog.sha256(2)} passed by [gates] auto\n")
    runner.says("this gate needs a person")
    for reports, name in enumerate(["stranger", "second"], start=2):
        sign_elsewhere(blog, 2, keys[name])
        runner.says("does not open the gate", reports)
    assert [event["gate"] for event in blog.events("approval")] == [1]


def test_a_policy_that_cannot_be_read_or_met_refuses_the_start(blog, keys):
    blog.set_policy(signers=public(keys, "first"), quorum={"default": 2})
    assert "needs 2 approvals" in blog.cli("run", expect=3).stderr
    blog.set_policy(singers={})
    assert "policy.toml:1" in blog.cli("run", expect=2).stderr
    assert "absent.toml" in blog.cli("run", expect=2, env={"RELEASE_RUNNER_POLICY": "absent.toml"}).stderr


def test_hold_is_one_gate_for_a_script(folder):
    gates, evidence = folder / "gates", folder / "counts.txt"
    command = [*COMMAND, "hold", gates, "7", evidence]

    def waiting(text):
        evidence.write_text(text)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                approval = next(line for line in process.stdout if "echo " in line)
                assert (gates / "HOLD-7.txt").read_text() == text
                yield process, approval
            finally:
                process.kill()

    for process, approval in waiting("1,947 files\n"):
        subprocess.run(approval, shell=True, check=True)
        assert process.wait(90) == 0
    assert launcher.run(command).returncode == 0
    for process, _ in waiting("1,948 files\n"):
        (gates / "STOP").touch()
        assert process.wait(90) == 5
    evidence.unlink()
    assert launcher.run(command).returncode == 2
