"""Loopback HTTP for the Vercel and Cloudflare stand-ins."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer, ThreadingUnixStreamServer
from urllib.parse import parse_qsl


class Drop(Exception):
    """Raise it to close the connection without a reply."""


@dataclass
class Request:
    method: str
    path: str  # as the client spelled it
    raw_query: str
    headers: dict  # names in lower case
    body: bytes = field(default=b"", repr=False)

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query))

    def __str__(self):
        return f"{self.method} {self.path}"


@dataclass
class Reply:
    status: int
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle(self):
        with suppress(OSError, Drop):
            super().handle()

    def handle_expect_100(self):
        return True

    def answer(self):
        path, _, query = self.path.encode("latin-1").decode(errors="replace").partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.answer(Request(self.command, path, query, headers, self.read_body()))
        is_json = isinstance(reply.body, dict)
        body = json.dumps(reply.body).encode() if is_json else reply.body
        self.send_response_only(reply.status)
        for name, value in ({"Content-Type": "application/json"} if is_json else {}).items():
            self.send_header(name, value)
        for name, value in {**reply.headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value).encode().decode("latin-1"))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def read_body(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise Drop
        return body

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer, socket_path=None):
    """Serve `answer(Request) -> Reply` on a free loopback port, and yield HOST:PORT; or on a unix socket."""
    kind = ThreadingUnixStreamServer if socket_path else ThreadingTCPServer
    server = type("Server", (kind,), {"daemon_threads": True, "request_queue_size": 1024})(
        str(socket_path) if socket_path else ("127.0.0.1", 0), _Handler
    )
    server.answer = answer
    if not socket_path:
        server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield socket_path or f"127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()
