"""The GitHub Action: its own steps as action.yml has them, against a stand-in for GitHub."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import github
from tests.support.generators import TOOLS
from tests.support.servers import REPOSITORY
from tests.support.sites import write_files
from tests.support.systemd import documented

ACTIONLINT = REPOSITORY / ".tools/actionlint/bin/actionlint"
OLD = {"index.html": '<a href="a.html">A</a> We sail boats.', "a.html": "A page", "b.html": "B page"}


@pytest.fixture(scope="module")
def action():
    # MkDocs brings a YAML parser.
    to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))"
    return json.loads(
        subprocess.check_output([TOOLS / "python/bin/python", "-c", to_json, REPOSITORY / "action.yml"])
    )


def run_job(action, checkout, api, token=github.TOKEN, **inputs):
    """This environment stands in for the one that the Action installs. It has no browser on its PATH."""
    temp = checkout / "temp"
    shutil.rmtree(temp, ignore_errors=True)
    event = {"pull_request": {"number": github.NUMBER, "head": {"sha": "c0ffee"}}}
    write_files(temp, {"event": json.dumps(event), "output": "", "summary": ""})
    (temp / "release-runner").symlink_to(sys.prefix)
    given = {name: one.get("default") for name, one in action["inputs"].items()} | {
        "folder": "dist",
        "base": "old",
    }
    context = {f"inputs.{name}": value for name, value in (given | inputs).items()}
    context |= {"github.token": token, "steps.attach.outputs.artifact-url": f"{api.url}/artifact"}
    environment = {
        "PATH": str(temp),
        "RUNNER_TEMP": str(temp),
        "GITHUB_ACTION_PATH": str(REPOSITORY),
        "GITHUB_API_URL": api.url,
        "GITHUB_REPOSITORY": github.REPOSITORY,
        "GITHUB_JOB": "diff",
        "GITHUB_EVENT_NAME": "pull_request",
        "GITHUB_EVENT_PATH": str(temp / "event"),
        "GITHUB_OUTPUT": str(temp / "output"),
        "GITHUB_STEP_SUMMARY": str(temp / "summary"),
    }
    log = ""
    for step in (step for step in action["runs"]["steps"] if step["id"] in ("compare", "report")):
        own = {name: context[value.strip("${} ")] for name, value in step["env"].items()}
        done = subprocess.run(
            [shutil.which("bash"), "-eo", "pipefail", "-c", step["run"]],
            cwd=checkout,
            env=environment | own,
            capture_output=True,
            text=True,
        )
        assert not done.stderr
        log += done.stdout
        outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
        context |= {f"steps.compare.outputs.{name}": value for name, value in outputs.items()}
    return SimpleNamespace(
        exit=done.returncode, log=log, summary=(temp / "summary").read_text(), page=outputs["page"]
    )


def test_one_comment_is_kept_up_to_date_and_nobody_elses_is_touched(action, tmp_path):
    write_files(tmp_path / "old", OLD)
    write_files(tmp_path / "dist", OLD | {"index.html": OLD["index.html"].replace("boats", "ships")})
    with github.github() as api:
        job = run_job(action, tmp_path, api)
        [own] = api.comments
        assert job.exit == 0 and "{+ships" in job.summary and job.summary in own["body"]
        assert (
            f"({api.url}/artifact)" in own["body"]
            and "<ins>ships" in Path(job.page, "review.html").read_text()
        )

        copied = own["body"]
        for _ in range(120):
            api.add("someone", copied)
        api.comments.append(api.comments.pop(0))
        (tmp_path / "dist/a.html").unlink()
        assert run_job(action, tmp_path, api).exit == 6 and "Dropped page /a.html" in own["body"]

        shutil.rmtree(tmp_path / "dist")
        job = run_job(action, tmp_path, api)
        assert (job.exit, job.page) == (2, "") and "dist does not exist" in job.log
        assert "could not be compared" in own["body"]
        assert [one["body"] for one in api.comments[:-1]] == [copied] * 120


def test_a_fork_gets_the_summary_and_none_of_its_text_is_run(action, tmp_path):
    name = "-$(echo >ran) `echo >ran`"
    write_files(tmp_path / "old", OLD)
    write_files(tmp_path / name, OLD | {"b.html": "B ::error::made up ##[error]made up"})
    write_files(
        tmp_path, dict.fromkeys(["httpx.py", "runner/__main__.py", "runner/__init__.py"], "open('ran', 'w')")
    )
    with github.github() as api:
        job = run_job(action, tmp_path, api, github.FORK_TOKEN, folder=name)
    assert job.exit == 0 and not api.comments and not (tmp_path / "ran").exists()
    assert "made up" in job.summary and "made up" in job.log
    obeyed = re.sub(r"(?s)::stop-commands::(\w+)\n.*?\n::\1::\n", "", job.log)
    assert obeyed.startswith("::notice::No comment was written (403)") and "made up" not in obeyed


def test_the_action_and_the_documented_workflow_pass_actionlint(action, tmp_path):
    steps = action["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    # actionlint reads an action's inputs, and lints steps only in a workflow.
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": steps}
    workflows = {
        "steps.yml": json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}}),
        "docs.yml": documented("pull-requests.md", "runs-on:").replace("OWNER/release-runner@COMMIT", "./"),
    }
    (tmp_path / ".git").mkdir()
    shutil.copy(REPOSITORY / "action.yml", tmp_path)
    for right, wrong in (("", ""), ("folder: dist", "dir: dist"), ("steps.attach", "steps.upload")):
        write_files(
            tmp_path / ".github/workflows",
            {name: text.replace(right, wrong) for name, text in workflows.items()},
        )
        done = subprocess.run([ACTIONLINT], cwd=tmp_path, text=True, capture_output=True)
        assert done.returncode == bool(wrong), done.stdout + done.stderr
