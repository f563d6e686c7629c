"""Wraps the standard library and the client libraries, so that a runner asks before each of its effects.

`ask("before", kind, label)` answers "go", "lose" (do it, but hide the reply) or "full" (no disk space).
`ask("after", kind, label, result)` follows. The test may kill the runner instead of answering either.
"""

import builtins
import errno
import io
import os
import re
import sqlite3
import subprocess
from functools import partial

import httpx
import pexpect
import psycopg
import pycurl

# A file that is written under such a name and then renamed is one effect, at the rename.
SCRATCH = re.compile(r"/\.(partial-[^/]+|pending-audit\.head)$")
WRITTEN_TABLE = re.compile(r"\s*(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")

# What a script for a server does, by the first pattern that it matches.
SCRIPTS = {
    "look": r"names\(\)|command -v|dirname|--check|ls -RL|\n:\n",
    "reload": r"-s reload",
    "test": r" -t \|\|",
    "try live": r"ln -sfT .*\.undo-live",
    "commit live": r"\.undo-live-\w+ \S+/previous",
    "link assets": r"ln -sfT .*site\.beside",
    "write": r"",
}


def on_a_server(command, script):
    """The kind and the label of a call of ssh or rsync."""
    host = next(word for word in reversed(command) if re.fullmatch(r"web\d(:\.)?", word))[:4]
    does = next(name for name, pattern in SCRIPTS.items() if re.search(pattern, script))
    label = f"{host}: {'rsync' if command[0] == 'rsync' else does}"
    return "query" if does == "look" else "command", label


def os_error(number):
    return OSError(number, os.strerror(number))


class Effects:
    def __init__(self, ask, folder):
        self.ask, self.folder = ask, folder

    def install(self):
        for wrap in (self.files, self.names, self.requests, self.curl, self.databases, self.commands):
            wrap()

    def effect(self, kind, label, action, lost, result_of=lambda reply: None):
        verdict = self.ask("before", kind, label)
        if verdict == "full":
            raise sqlite3.OperationalError("disk is full") if kind == "commit" else os_error(errno.ENOSPC)
        reply = action()
        self.ask("after", kind, label, result_of(reply))
        if verdict == "lose":
            raise lost
        return reply

    def place(self, path, dir_fd=None):
        """The path within the test's folder; None for any other, and for the runner's temporary files."""
        if isinstance(path, int):
            path = os.readlink(f"/proc/self/fd/{path}")
        path = os.path.join(os.readlink(f"/proc/self/fd/{dir_fd}") if dir_fd else "", os.fsdecode(path))
        inside = path.startswith(f"{self.folder}/") and not path.startswith(f"{self.folder}/tmp")
        return path.removeprefix(f"{self.folder}/") if inside else None

    def files(self):
        plain_open, ask = io.open, self.ask

        class Watched(io.FileIO):
            def write(self, data):
                kind = "scratch" if SCRATCH.search(self.place) else "file"
                verdict = ask("before", kind, f"write {self.place}")
                if verdict != "go":
                    super().write(data[: len(data) // 2])
                    if verdict == "full":
                        raise os_error(errno.ENOSPC)
                    ask("torn")
                written = super().write(data)
                ask("after", kind, f"write {self.place}", None)
                return written

        def watched_open(file, mode="r", buffering=-1, *arguments, **options):
            if not (set(mode) & set("wxa+") and (place := self.place(file))):
                return plain_open(file, mode, buffering, *arguments, **options)
            assert "b" in mode, f"a write of text to {place} would go uncounted"
            raw = Watched(file, mode)
            raw.place = place
            return raw if buffering == 0 else (io.BufferedRandom if "+" in mode else io.BufferedWriter)(raw)

        builtins.open = io.open = watched_open

    def names(self):
        def watched(verb, plain, *paths, **options):
            is_move = verb in ("rename", "replace")
            # The name that comes or goes.
            path = paths[verb in ("link", "symlink") or (is_move and "dst_dir_fd" not in options)]
            place = self.place(path, options.get("dir_fd"))
            is_idle = verb == "mkdir" and (os.path.lexists(path) or not os.path.isdir(os.path.dirname(path)))
            if verb == "unlink" or "dst_dir_fd" in options:
                is_idle = place and not os.path.lexists(f"{self.folder}/{place}")
            if not place or is_idle:
                return plain(*paths, **options)
            kind = "scratch" if SCRATCH.search(place) else "file"
            return self.effect(
                kind, f"{verb} {place}", partial(plain, *paths, **options), os_error(errno.EIO)
            )

        for verb in ("rename", "replace", "link", "symlink", "unlink", "mkdir", "rmdir", "chmod"):
            setattr(os, verb, partial(watched, verb, getattr(os, verb)))

    def request(self, method, url, action, lost, status_of):
        kind = "read" if method in ("GET", "HEAD", "probe") else "request"
        return self.effect(kind, f"{method} {url}", action, lost, status_of)

    def requests(self):
        plain_send = httpx.HTTPTransport.handle_request

        def send(client, request):
            action, lost = partial(plain_send, client, request), httpx.ReadError("connection reset")
            return self.request(request.method, request.url, action, lost, lambda reply: reply.status_code)

        httpx.HTTPTransport.handle_request = send

    def curl(self):
        """The probe of nginx performs its request itself. A sweep and the S3 store use a multi handle."""
        ask, request = self.ask, self.request

        class Curl(pycurl.Curl):
            def setopt(self, option, value):
                if option == pycurl.URL:
                    self.url, self.method = value, None
                elif option == pycurl.CUSTOMREQUEST:
                    self.method = value
                super().setopt(option, value)

            def perform(self):
                lost = pycurl.error(pycurl.E_RECV_ERROR, "reset")
                url = self.url.partition("?")[0]
                request("probe", url, super().perform, lost, lambda _: self.getinfo(pycurl.RESPONSE_CODE))

        class CurlMulti(pycurl.CurlMulti):
            def add_handle(self, handle):
                handle.kind = "read" if handle.method in (None, "GET", "HEAD") else "request"
                handle.label = f"{handle.method or 'GET'} {handle.url}"
                handle.is_lost = ask("before", handle.kind, handle.label) == "lose"
                super().add_handle(handle)

            def info_read(self):
                left, done, failed = super().info_read()
                for handle in [*done, *(failure[0] for failure in failed)]:
                    status = handle.method and handle.getinfo(pycurl.RESPONSE_CODE)
                    ask("after", handle.kind, handle.label, status)
                lost = [(handle, pycurl.E_RECV_ERROR, "reset") for handle in done if handle.is_lost]
                return left, [handle for handle in done if not handle.is_lost], failed + lost

        pycurl.Curl, pycurl.CurlMulti = Curl, CurlMulti

    def databases(self):
        dropped = psycopg.OperationalError("server closed the connection unexpectedly")
        tables, documents = {}, {}

        def watched(plain, name, lost):
            class Cursor(plain):
                def execute(cursor, statement, *values, **options):
                    action = partial(plain.execute, cursor, statement, *values, **options)
                    if statement.startswith("BEGIN"):
                        tables.clear(), documents.clear()
                    if written := WRITTEN_TABLE.match(statement):
                        tables[written[1]] = None
                    if "release_runner_ledger" in statement and "name" in values[0]:
                        documents[values[0]["name"]] = None
                    if call := re.search(r"pg_(try_advisory_lock|advisory_unlock_all|locks)", statement):
                        return self.effect("query", f"SELECT {call[0]}", action, lost)
                    if statement != "COMMIT":
                        return action()
                    label = " ".join(["COMMIT" if tables else "SELECT", name, *documents])
                    return self.effect("commit" if tables else "query", label, action, lost)

                def executemany(cursor, statement, rows):
                    tables[WRITTEN_TABLE.match(statement)[1]] = None
                    return super().executemany(statement, rows)

            return Cursor

        sqlite_cursor = watched(sqlite3.Cursor, "sqlite", sqlite3.OperationalError("disk I/O error"))

        class SqliteConnection(sqlite3.Connection):
            def cursor(self):
                return super().cursor(sqlite_cursor)

        sqlite3.connect = partial(sqlite3.connect, factory=SqliteConnection)
        psycopg.connect = partial(
            psycopg.connect, cursor_factory=watched(psycopg.Cursor, "postgresql", dropped)
        )

    def commands(self):
        ask, plain_send = self.ask, pexpect.spawn.send

        class Popen(subprocess.Popen):
            def __init__(self, command, **options):
                if options.get("stdin") == subprocess.PIPE:  # a watcher, which acts only after a kill
                    super().__init__(command, **options)
                    return
                words = [
                    word
                    for word in command
                    if re.fullmatch(r"-t|reload|deploy|--version|check|switch|preview|prune", word)
                ]
                label = " ".join(["run", os.path.basename(command[0]), *words])
                kind = "command"
                if command[0] in ("ssh", "rsync"):
                    kind, label = on_a_server(
                        command, os.pread(options["stdin"].fileno(), 1 << 24, 0).decode()
                    )
                verdict = ask("before", kind, label)
                super().__init__(command, **options)
                ask("after", kind, label, self.wait())
                if verdict == "lose":  # as ssh ends when its connection breaks
                    self.returncode = 255
                    options["stdout"].truncate(0)

        def answer(terminal, text):
            action = partial(plain_send, terminal, text)
            return self.effect("request", "answer the step", action, os_error(errno.EIO))

        subprocess.Popen, pexpect.spawn.send = Popen, answer
