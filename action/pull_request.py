"""The two steps of the GitHub Action: `compare` the build with its base, then `report` the result."""

import hashlib
import json
import os
import secrets
import subprocess
import sys
from itertools import count
from pathlib import Path

import httpx

AUTHOR = "github-actions[bot]"
NOT_COMPARED = "### What changes on the site\n\nThe site could not be compared. The job's log says why."


def compare() -> None:
    folder, base = os.environ["FOLDER"], os.environ["BASE"]
    # Each site of a repository has a comment and a page of its own.
    key = hashlib.sha256(f"{os.environ['GITHUB_JOB']}\n{folder}\n{base}".encode()).hexdigest()[:12]
    pages = work_folder(key) / "page"
    pages.mkdir(parents=True, exist_ok=True)
    options = [
        f"--{name.lower()}={os.environ[name]}" for name in ("BASE", "URL", "RULES") if os.environ[name]
    ]
    command = [
        sys.executable,
        "-I",
        "-m",
        "runner",
        "diff",
        "--json",
        f"--html={pages}/review.html",
        *options,
    ]
    done = subprocess.run([*command, "--", folder], capture_output=True, text=True, check=False)
    if done.returncode:
        result = {"markdown": NOT_COMPARED, "exit": done.returncode}
        log(done.stderr)
    else:
        found = json.loads(done.stdout)
        result = {
            "markdown": found["markdown"],
            "exit": 6 if found["blocked"] or found["needs_person"] else 0,
        }
        log(done.stderr + "\n".join(found["summary"]))
    (work_folder(key) / "result.json").write_text(json.dumps(result))
    append("GITHUB_OUTPUT", f"key={key}\npage={'' if done.returncode else pages}\n")


def report() -> None:
    key, page_url = os.environ["KEY"], os.environ["PAGE_URL"]
    result = json.loads((work_folder(key) / "result.json").read_text())
    text = result["markdown"] + (f"\n\n[The review page, with every change]({page_url})" if page_url else "")
    append("GITHUB_STEP_SUMMARY", text + "\n")
    if os.environ["GITHUB_EVENT_NAME"] == "pull_request":
        pull = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]
        try:
            comment(pull["number"], f"<!-- release-runner {key} -->", f"{text}\n\nAt {pull['head']['sha']}")
        except httpx.HTTPError as error:
            # The result stands without the comment.
            why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else "no answer"
            print(
                f"::notice::No comment was written ({why}), so see the job's summary. A comment needs "
                "`pull-requests: write`, which a pull request from a fork never gets."
            )
    sys.exit(result["exit"])


def comment(number: int, marker: str, text: str) -> None:
    """Anyone can write the marker, so only a comment of the Action's own account is replaced."""
    issues = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    headers = {
        "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
        "Accept": "application/vnd.github+json",
    }
    body = {"body": f"{marker}\n{text}"}
    with httpx.Client(base_url=issues, headers=headers, timeout=30) as api:
        for page in count(1):
            listed = api.get(f"{number}/comments", params={"per_page": 100, "page": page}).raise_for_status()
            for one in listed.json():
                if (one["user"] or {}).get("login") == AUTHOR and one["body"].startswith(marker):
                    api.patch(f"comments/{one['id']}", json=body).raise_for_status()
                    return
            if "next" not in listed.links:
                break
        api.post(f"{number}/comments", json=body).raise_for_status()


def log(text: str) -> None:
    """The job obeys commands in its log, and this text holds the site's."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}\n{text}\n::{token}::")


def work_folder(key: str) -> Path:
    return Path(os.environ["RUNNER_TEMP"]) / f"site-review-{key}"


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    {"compare": compare, "report": report}[sys.argv[1]]()
