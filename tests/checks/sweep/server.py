"""A loopback server whose replies a test writes byte by byte, for what no real server does on request."""

import socketserver
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from runner.release.files.content_types import content_type
from runner.release.release import MARKER_PATH, marker_bytes


class Seen(NamedTuple):
    target: str
    headers: dict
    at: float


def http(status=200, body=b"", headers=()):
    fields = {
        "Content-Type": "text/html",
        "Content-Length": len(body),
        "Connection": "close",
        **dict(headers),
    }
    lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in fields.items() if value != "")]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, IndexError):
            target = self.rfile.readline().decode().split(" ")[1]
            lines = iter(lambda: self.rfile.readline().decode().strip(), "")
            headers = {name.lower(): value for line in lines for name, _, value in [line.partition(": ")]}
            self.server.seen.append(Seen(target, headers, time.monotonic()))
            reply = self.server.replies.get(target, self.server.otherwise)
            if isinstance(reply, list):  # one after another, and the last for ever
                reply = reply.pop(0) if len(reply) > 1 else reply[0]
            if callable(reply):
                reply(self)
            else:
                self.wfile.write(reply)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.replies, self.otherwise = [], {}, http(404)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_address[1]}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def serve(self, release, files, prefix=""):
        self.replies[prefix + MARKER_PATH] = http(200, marker_bytes(release.id))
        for name, body in files.items():
            path = f"{prefix}/{name.removesuffix('index.html')}"
            self.replies[path] = http(200, body, {"Content-Type": content_type(name)})

    def asked(self, target):
        return [one for one in self.seen if one.target == target]


@contextmanager
def scripted(certificate=None):
    with Server(certificate) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
