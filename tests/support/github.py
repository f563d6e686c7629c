"""A stand-in for the comments of one pull request in GitHub's API."""

import json
from contextlib import contextmanager

from tests.support.vercel_wire import Reply, serving

REPOSITORY, NUMBER = "owner/site", 7
TOKEN, FORK_TOKEN = "loopback-token-that-writes", "loopback-token-that-reads"


class GitHub:
    def __init__(self):
        self.comments, self.url = [], None

    def add(self, login, body):
        self.comments.append({"id": 5000 + len(self.comments), "user": {"login": login}, "body": body})

    def answer(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        issues = f"/repos/{REPOSITORY}/issues"
        if token not in (TOKEN, FORK_TOKEN):
            return Reply(401, {"message": "Bad credentials"})
        if str(request) == f"GET {issues}/{NUMBER}/comments":
            size, page = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("page", 1))
            link = {"Link": f'<{self.url}{request.path}?per_page={size}&page={page + 1}>; rel="next"'}
            listed = json.dumps(self.comments[(page - 1) * size : page * size]).encode()
            return Reply(200, listed, link if len(self.comments) > page * size else {})
        if token == FORK_TOKEN:
            return Reply(403, {"message": "Resource not accessible by integration"})
        body = json.loads(request.body)["body"]
        if len(body) > 65_536:
            return Reply(422, {"message": "Body is too long (maximum is 65536 characters)"})
        if str(request) == f"POST {issues}/{NUMBER}/comments":
            self.add("github-actions[bot]", body)
            return Reply(201, self.comments[-1])
        for comment in self.comments:  # a token that writes can edit anyone's comment
            if str(request) == f"PATCH {issues}/comments/{comment['id']}":
                comment["body"] = body
                return Reply(200, comment)
        return Reply(404, {"message": "Not Found"})


@contextmanager
def github():
    stand_in = GitHub()
    with serving(stand_in.answer) as host:
        stand_in.url = f"http://{host}"
        yield stand_in
