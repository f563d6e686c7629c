"""Compares the routing model with what Netlify's and Vercel's own libraries make of the same file."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

from runner.release.routing.router import Router, Why, encode_path

ASK = Path(__file__).parent.parent / "old-hosts" / "ask.mjs"


def ask(cases, live_host="www.example.org"):
    """For each (file, requests), the old host's verdict on each request, or None if it refuses the file."""
    asked = [
        {
            "file": str(file),
            "requests": [
                {"host": one.host or live_host, "path": encode_path(one.path), "query": one.query}
                for one in requests
            ],
        }
        for file, requests in cases
    ]
    done = subprocess.run(["node", ASK], input=json.dumps(asked), capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def disagreements(release, requests, verdicts):
    router = Router(release)
    both = (
        (one, _ours(router, one), _theirs(router, one, verdict))
        for one, verdict in zip(requests, verdicts, strict=True)
    )
    return [(request, ours, theirs) for request, ours, theirs in both if ours != theirs]


def _ours(router, request):
    answer = router.answer(*request)
    headers = {name.lower(): value for name, value in answer.headers}
    if answer.why is not Why.RULE:
        return "no rule", None, headers if answer.why is not Why.FOLDER else None
    if answer.location is None:
        return answer.status, answer.file, headers
    # The libraries leave it to the server to carry the query over.
    location = (
        re.sub(rf"[?&]{re.escape(request.query)}(?=#|$)", "", answer.location) if request.query else None
    )
    return answer.status, unquote(location or answer.location), None


def _theirs(router, request, verdict):
    rule, file = verdict["rule"], router.by_file(request.path)
    headers = {name.lower(): value for name, value in verdict["headers"].items()}
    if rule is None or (file and not rule["force"]):
        return "no rule", None, None if file and file.why is Why.FOLDER else headers
    to = re.sub("^/+", "/", rule["to"])
    if 300 <= rule["status"] < 400:
        return rule["status"], unquote(to), None
    page = router.page_for(to.partition("?")[0])
    return 404 if rule["status"] == 200 and not page else rule["status"], page, headers
