"""Stand-ins for Cloudflare's purge, and for its proxy as a new zone has it."""

import json
import re
import secrets
from contextlib import contextmanager

from tests.support.nginx_site import get
from tests.support.vercel_wire import Drop, Reply, serving

ZONE = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
TOKEN = "loopback-cloudflare-token-77b3"
ENVIRONMENT = {"CLOUDFLARE_API_TOKEN": TOKEN}


def failure(status, message, headers=None):
    return Reply(status, {"success": False, "errors": [{"message": message}]}, headers or {})


class Cloudflare:
    def __init__(self):
        self.purged = []  # hosts
        self.cache = {}  # the proxy's replies, by host, path, query and Origin
        self.faults = []  # answers for the next calls: a Reply, or Drop
        self.calls, self.allowed_calls = 0, 1200
        self.hook = lambda moment, request: None  # as the Vercel stand-in's
        self.url = None

    def table(self):
        return {"zone": ZONE, "api": self.url}

    def toml(self):
        return f'[cloudflare]\nzone = "{ZONE}"\napi = "{self.url}"\n'

    def answer(self, request):
        self.calls += 1
        self.hook("before", request)
        reply = self.faults.pop(0) if self.faults else self._purge(request)
        if reply is Drop:
            raise Drop
        self.hook("after", request)
        return reply

    def _purge(self, request):
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return failure(401, "Authentication error")
        if self.calls > self.allowed_calls:
            return failure(429, "Too many requests", {"Retry-After": "300"})
        if str(request) != f"POST /client/v4/zones/{ZONE}/purge_cache":
            return failure(404, "No such zone")
        ((kind, items),) = json.loads(request.body).items()
        if not 1 <= len(items) <= 100:
            return failure(400, "A call purges 1 to 100 items")
        self.purged += items if kind == "hosts" else []
        for host, path, query, origin in list(self.cache):
            named = (
                [host.partition(":")[0]]
                if kind == "hosts"
                else [f"http://{host}{path}"] * (not query + origin)
            )
            if set(named) & set(items):
                del self.cache[host, path, query, origin]
        return Reply(200, {"success": True, "errors": [], "result": {"id": ZONE}})


@contextmanager
def cloudflare():
    stand_in = Cloudflare()
    with serving(stand_in.answer) as host:
        stand_in.url = f"http://{host}/client/v4"
        yield stand_in


DECODER = (
    '<script data-cfasync="false"'
    ' src="/cdn-cgi/scripts/5c5dd728/cloudflare-static/email-decode.min.js"></script>'
)
BEACON = (
    '<script defer src="https://static.cloudflareinsights.com/beacon.min.js/v0123" integrity="sha512-AA=="'
    """ data-cf-beacon='{"rayId":"RAY","r":1}' crossorigin="anonymous"></script>\n"""
)
ROBOTS = (
    "# A notice.\n\n# BEGIN Cloudflare Managed content\n\nUser-agent: GPTBot\nDisallow: /\n\n"
    "# END Cloudflare Managed Content\n\n"
)


def as_proxied(page):
    """The page as visitors get it, which is other bytes each time."""

    def hidden(text):
        key = secrets.randbits(8)
        return bytes([key, *(octet ^ key for octet in text.encode())]).hex()

    def in_text(found):
        attributes = f'class="__cf_email__" data-cfemail="{hidden(found[0])}">[email&#160;protected]'
        before = found.string[: found.start()]
        if before.rfind("<a ") > before.rfind("</a>"):
            return f"<span {attributes}</span>"
        return f'<a href="/cdn-cgi/l/email-protection" {attributes}</a>'

    sent = re.sub(
        r"""href=["']?mailto:([^"' >]+)["']?""",
        lambda m: f'href="/cdn-cgi/l/email-protection#{hidden(m[1])}"',
        page,
    )
    sent = re.sub(r"[\w.]+@[\w.]+\w", in_text, sent)
    added = DECODER * (sent != page) + BEACON.replace("RAY", secrets.token_hex(8))
    sent = sent.replace('="http://secure.', '="https://secure.')
    sent = re.sub("<!--/?email_off-->", "", sent)
    return sent.replace("</body>", added + "</body>") if "</body>" in sent else sent + added


@contextmanager
def proxy(origin_url, cache):
    """Yields its URL. `cache` is that of a `Cloudflare`."""

    def answer(request):
        key = request.headers["host"], request.path, request.raw_query, request.headers.get("origin", "")
        if held := cache.get(key):
            return Reply(held.status, held.body, held.headers | {"CF-Cache-Status": "HIT"})
        try:
            status, sent, body = get(
                origin_url, request.path + f"?{request.raw_query}" * bool(request.raw_query)
            )
        except ConnectionError:
            return Reply(521, b"Web server is down", {"CF-RAY": secrets.token_hex(8)})
        headers = {
            name: value for name, value in sent.items() if name not in ("Content-Length", "Transfer-Encoding")
        }
        headers |= {"CF-RAY": secrets.token_hex(8), "CF-Cache-Status": "DYNAMIC"}
        if sent.get_content_type() == "text/html":
            body = as_proxied(body.decode()).encode()
        if request.path == "/robots.txt" and status == 200:
            body = ROBOTS.encode() + body
        reply = Reply(status, body, headers)
        if request.path.endswith((".js", ".css", "/robots.txt")):
            headers["Cache-Control"] = re.sub(
                r"max-age=(\d+)",
                lambda age: f"max-age={max(int(age[1]), 14400)}",
                sent.get("Cache-Control", "max-age=0"),
            )
            headers["CF-Cache-Status"], cache[key] = "MISS", reply
        return reply

    with serving(answer) as host:
        yield f"http://{host}"
