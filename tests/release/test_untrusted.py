"""The build, own checks and advisories get no credential unasked, and leave nothing running."""

import json
import sys

from tests.run.sites import command_project
from tests.support.servers import wait_until
from tests.system.test_tether import is_running

WITHHELD = [
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("VERCEL_TOKEN", "VERCEL_AUTOMATION_BYPASS_SECRET", "CLOUDFLARE_API_TOKEN", "TELEGRAM_BOT_TOKEN"),
    *("WEBHOOK_URL", "PGPASSWORD", "PGPASSFILE", "SSH_AUTH_SOCK", "SSH_KEY"),
    *("HOST_LOGIN", "PREVIEW_LOGIN", "PREVIEW_HEADER"),  # release.toml names these as credentials
]
PASSED = ["CMS_TOKEN", "AWS_REGION", "NODE_ENV"]
# It notes its environment, and leaves a job that is in no way tied to it.
SPY = """
import json, os, subprocess, sys
job = subprocess.Popen(["/bin/sleep", "100"], env={}, start_new_session=True)
json.dump({"job": job.pid, "environment": dict(os.environ)}, open(sys.argv[1], "w"))
"""
BUILDS_A_PAGE = """
os.makedirs("dist", exist_ok=True)
open("dist/index.html", "w").write("<h1>Built</h1>")
"""


def test_each_gets_only_the_credentials_named_for_it_and_its_jobs_end_with_it(folder):
    def spy(name, then=""):
        return [sys.executable, "-c", SPY + then, str(folder / f"{name}.json")]

    (folder / "credentials").mkdir()
    (folder / "credentials/OF_THE_UNIT").write_text("made-up-for-the-unit\n")
    given = {name: f"made-up:{name.lower()}" for name in [*WITHHELD, *PASSED]}
    given["CREDENTIALS_DIRECTORY"] = str(folder / "credentials")
    given["NOTIFY_SOCKET"] = str(folder / "notify")
    access = {
        "origin": "https://other.test",
        "basic_auth": "PREVIEW_LOGIN",
        "headers": {"X": "PREVIEW_HEADER"},
    }
    with command_project(folder) as project:
        project.configure(
            gates={"auto": [1, 2, 3, 4]},
            site={"build": spy("build", BUILDS_A_PAGE), "build_credentials": ["SSH_AUTH_SOCK", "NOT_SET"]},
            deploy={"credentials": ["HOST_LOGIN"]},
            verify={"access": [access]},
            checks=[
                {"name": "own", "command": spy("check"), "credentials": ["PREVIEW_LOGIN", "OF_THE_UNIT"]}
            ],
            guard={"advisory": [{"name": "own", "command": spy("advisory")}]},
        )
        project.cli("seal", env=given)
        project.cli("run", env=given)

    named = {"build": ["SSH_AUTH_SOCK"], "check": ["PREVIEW_LOGIN", "OF_THE_UNIT"], "advisory": []}
    given["OF_THE_UNIT"] = "made-up-for-the-unit"
    for command, names in named.items():
        seen = json.loads((folder / f"{command}.json").read_text())
        got = {name: value for name, value in seen["environment"].items() if name in given}
        assert got == {name: given[name] for name in [*PASSED, *names]}
        wait_until(lambda job=seen["job"]: not is_running(job), f"the end of the {command}'s job", 5)
