"""Faults of the setup: `doctor` and a start both find them, before any gate."""

import subprocess

from runner.targets.nginx.layout import include_lines
from tests.support.project import COMMAND, nginx_project
from tests.support.servers import free_port, program


def test_each_fault_is_found_at_once_and_the_mended_setup_passes(folder):
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    key = " ".join((folder / "key.pub").read_text().split()[:2])
    with nginx_project(folder, adopted=False) as project:
        served = project.served
        served.nginx.configure(served.http_block().replace(include_lines(served.root)[1], ""))
        project.configure(
            deploy={"preview_url": f"http://127.0.0.1:{free_port()}"}, gates={"signers": {"a": key[:-8]}}
        )
        for verb in ("doctor", "run"):
            said = project.cli(verb, expect=3).stderr
            assert include_lines(served.root)[1] in said
            assert "nothing answers at preview_url" in said and "signer a is damaged or cut short" in said
        assert not project.events("hold")

        served.configure()
        project.configure(deploy={"preview_url": served.preview_url}, gates={"signers": {"a": key}})
        assert "Every check passes" in project.cli("doctor").stdout


def test_a_read_only_working_folder_is_found_and_moving_the_paths_mends_it(folder):
    def on_a_read_only_disk(verb):
        mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
        command = [
            "unshare",
            "--map-current-user",
            "--keep-caps",
            "--mount",
            "sh",
            "-c",
            mount,
            project.folder,
        ]
        return subprocess.run([*command, *COMMAND, verb, project.file], capture_output=True, text=True)

    with nginx_project(folder, adopted=False) as project:
        for done in map(on_a_read_only_disk, ("doctor", "run")):
            assert done.returncode == 3 and "[paths] state and [paths] evidence" in done.stderr, done.stderr
        project.configure(paths={"state": folder / "state", "evidence": folder / "evidence"})
        assert on_a_read_only_disk("doctor").returncode == 0
