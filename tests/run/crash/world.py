"""One site with its stores, hosts and reviewer, and the invariants that hold there whatever happens."""

import itertools
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from runner.release.reading import read_release
from runner.run.release_file import load_config
from runner.run.workspace import opened
from runner.stores.records.checking import check_audit
from tests.run.crash.starts import Plot, Start
from tests.run.crash.targets import TARGETS, pages
from tests.support.nginx_site import get
from tests.support.project import Project

BASE = "base"  # the edition that is live at first; those of the runner are numbered from 1
RECORD_WRITTEN = re.compile(r"replace www/records/site|COMMIT (postgresql|sqlite) site|PUT s3/ledger/site$")
STEP = """[ "$1" = check ] && exec test -e "$2"
printf '{"index": "search"}\\nProceed? [y/N] '; read -r answer; [ "$answer" = y ] && : > "$2"
"""


class World(ExitStack):
    def __init__(self, services, target, *, postgresql=False):
        super().__init__()
        self.s3, self._postgres = services
        self._kind, self._on_postgresql = target, postgresql or target == "vercel"
        self.starts, self.releases = [], {}  # release ID by edition
        self.live = BASE
        self.moves = set()  # (from, to): what live may do next
        self.approved = defaultdict(set)  # gates by edition
        self.standing = {}  # by host and gate, the hash that has a GO
        self.objects, self.their_rows = {}, {}  # what was put first under a key; what others wrote
        self.given = []  # the gate of each GO
        self._switches, self._others = set(), itertools.count()

    def __enter__(self):
        try:
            # In memory, since a kill loses nothing that was written, synced or not.
            memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rr-", dir=memory)))
            self.folder.chmod(0o755)
            for name in ("tmp", "traps"):
                (self.folder / name).mkdir()
            self.prefix = self.s3.new_prefix()
            self._store = f"sqlite:///{self.folder}/mappings.db"
            if self._on_postgresql:
                self._store = self.enter_context(self._postgres.empty_database())
            self.target = self.enter_context(TARGETS[self._kind](self.folder))
            self.host = self.add_host("first")
            self.target.set_up(self, BASE)
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise
        return self

    def __exit__(self, kind, error, trace):
        if error:
            error.add_note(self.story())
        return super().__exit__(kind, error, trace)

    def story(self):
        return "\n".join(map(str, self.starts[-3:]))

    def add_host(self, folder, edition="1", **settings):
        store = {"store": f"s3://{self.s3.bucket}/{self.prefix}", "endpoint": self.s3.url, "concurrency": 1}
        ledger = {"store": f"s3://{self.s3.bucket}/ledger-{self.prefix}", "endpoint": self.s3.url}
        step = ["sh", "step.sh"]
        settings = {
            "name": "site",
            "steps": [
                {
                    "name": "index",
                    "command": [*step, "apply", "../indexed"],
                    "check": [*step, "check", "../indexed"],
                }
            ][: self._kind == "nginx"],
            "site": {"dir": "dist", "live_url": self.target.live_url},
            "media": {"dir": "media", "public_url": self.s3.public_url(self.prefix), **store},
            "mappings": {"file": "mappings.csv", "store": self._store},
            "deploy": self.target.deploy,
            "verify": {"concurrency": 1, "max_rate": 0},
            **({"ledger": ledger} if self._kind == "cloudflare" else {}),
            **settings,
        }
        host = Project(self.folder / folder, settings, env=self.target.env)
        host.write({"step.sh": STEP})
        self.edit(host, edition)
        return host

    def edit(self, host, edition):
        for folder in ("dist", "media"):
            shutil.rmtree(host.folder / folder, ignore_errors=True)
        host.write(pages(edition), "dist")
        host.write({f"{edition}.txt": f"media {edition}"}, "media")
        host.write({"mappings.csv": f"/old-{edition},{self.redirect_target(edition)}\n"})
        host.edition = edition
        self.releases[edition] = read_release(load_config(host.file)).release.id

    def is_moving(self):
        """Whether the site's record holds an unfinished switch or rollback."""
        with opened(self.host.file) as workspace:
            return workspace.ledger.read().pending is not None

    def trap(self, edition):
        """While this file exists, the edition passes as a candidate and fails on live."""
        return self.folder / "traps" / f"{edition}.css"

    def media_url(self, edition):
        return f"{self.s3.public_url(self.prefix)}/{edition}.txt"

    def redirect_target(self, edition):
        """Cloudflare redirects to no http:// URL."""
        return f"/{edition}.css" if self._kind == "cloudflare" else self.media_url(edition)

    def command(self, verb, *arguments, host=None, plot=None, expect=None, checked=True):
        host = host or self.host
        start = Start(self, host, [verb, str(host.file), *map(str, arguments)], plot or Plot())
        self.starts.append(start)
        if verb == "rollback":
            self.moves |= {(to, source) for source, to in self._switches}
        start.follow()
        if start.code is None and self._kind == "cloudflare":
            self._end_leases()
        assert start.code != 1, "a bug in the runner"
        assert expect in (None, start.code), f"{verb} should have exited {expect}"
        if checked:
            self.check(host)
        if start.code == 3 and checked and not self.is_moving():
            self.check_at_rest(self.live)
        return start

    def _end_leases(self):
        """In place of the wait for a dead runner's locks."""
        listing = self.s3.client.list_objects_v2(Bucket=self.s3.bucket, Prefix=f"ledger-{self.prefix}/")
        for key in (one["Key"] for one in listing.get("Contents", ())):
            if key.endswith(".lock"):
                self.s3.client.delete_object(Bucket=self.s3.bucket, Key=key)

    def approve(self, host, number, sha256):
        edition = self._edition_at(host, number)
        self.approved[edition].add(number)
        self.given.append(number)
        self.standing[host, number] = sha256
        if number == 4:
            self._switches.add((self._live_at_gate, edition))
            self.moves.add((self._live_at_gate, edition))
            if self.trap(edition).exists():
                self.moves.add((edition, self._live_at_gate))
        host.go(number, sha256)

    def publish_by_hand(self):
        self.live = f"theirs-{next(self._others)}"
        self.target.publish_by_hand(self, self.live)
        self.standing.clear()

    def put_object(self, edition, body):
        self.s3.client.put_object(Bucket=self.s3.bucket, Key=f"{self.prefix}/{edition}.txt", Body=body)
        self.objects[edition] = body

    def delete_object(self, edition):
        self.s3.client.delete_object(Bucket=self.s3.bucket, Key=f"{self.prefix}/{edition}.txt")
        self.objects.pop(edition, None)

    def stored(self, edition):
        url = self.media_url(edition)
        reply = get(url, urlsplit(url).path)
        return reply.body if reply.status == 200 else None

    def sql(self, statement):
        is_sqlite = self._store.startswith("sqlite")
        with closing(
            sqlite3.connect(self.folder / "mappings.db", isolation_level=None)
            if is_sqlite
            else psycopg.connect(self._store, autocommit=True)
        ) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def rows(self):
        with suppress(sqlite3.OperationalError, psycopg.errors.UndefinedTable):
            return dict(self.sql("SELECT source, target FROM mappings"))
        return {}

    # What a Start reports.

    def plain(self, label):
        label = label.replace(self.target.live_url, "live").replace(self.s3.url, "s3")
        label = re.sub(r"http://127.0.0.1:\d+|\?(?!list).*|&.*", "", label.replace(self.prefix, "PREFIX"))
        label = re.sub(r"\w+/ledger-PREFIX/[^/]+", "ledger", label)
        return re.sub(r"[0-9a-f]{8,}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?", "#", label)

    def before(self, start, effect):
        if (
            RECORD_WRITTEN.match(effect.label) and start.arguments[0] != "adopt"
        ):  # between any two moves of live
            self.check_live()
        self.target.before(start, effect)

    def after(self, start, effect, result):
        self.target.after(start, effect, result)
        if result == 200 and (put := re.fullmatch(r"PUT s3/\w+/PREFIX/(.+)", effect.label)):
            if (edition := put[1].removesuffix(".txt")) in self.releases:  # not the runner's own probe
                assert edition not in self.objects, f"an object was overwritten: {put[1]}"
                self.objects[edition] = f"media {edition}".encode()
            assert any(1 in gates for gates in self.approved.values()), "an object was written before GO-1"

    def at_gate(self, host, number, sha256):
        assert self.standing.pop((host, number), None) != sha256, f"HOLD-{number} needs a second approval"
        self.check_live()
        self.check_writes()
        self._live_at_gate = self.live

    # The invariants.

    def check(self, host):
        self.check_live()
        self.check_writes()
        assert check_audit(host.evidence).problems == [], "the audit chain does not verify"

    def check_live(self):
        """Live is wholly one edition, and has moved only as somebody approved or asked."""
        self.target.steady()
        url = self.target.live_url
        edition = get(url, "/").body.decode().removeprefix("home ")
        marker = get(url, "/.well-known/release-runner.json")
        served = {
            "page": get(url, "/about.html").body.decode(),
            "marker": json.loads(marker.body)["release"] if marker.status == 200 else None,
            "redirects": [other for other in self.releases if get(url, f"/old-{other}").status == 308],
        }
        redirects = [edition] if edition in self.releases else []
        whole = {"page": f"about {edition}", "marker": self.releases.get(edition), "redirects": redirects}
        assert served == whole, "live is not wholly one release"
        if edition == self.live:
            return
        assert (self.live, edition) in self.moves, f"live went from {self.live} to {edition} with no GO-4"
        self.moves.discard((self.live, edition))
        if edition in self.releases:
            assert self.stored(edition) == f"media {edition}".encode(), (
                "a release went live without its media"
            )
            assert self.rows()[f"/old-{edition}"] == self.redirect_target(edition), "live lacks its row"
        if (edition, self.live) in self._switches:  # a rollback, which spends every GO-4 of that release
            self.moves = {(source, to) for source, to in self.moves if to != self.live}
        self.live = edition
        self.standing.clear()

    def check_writes(self):
        rows = self.rows()
        assert self.their_rows.items() <= rows.items(), "somebody else's row was changed"
        for edition, release in self.releases.items():
            assert self.stored(edition) == self.objects.get(edition), f"object {edition} is not as first put"
            gates, deployments = self.approved[edition], self.target.deployments_of(release)
            has_row = rows.get(f"/old-{edition}") == self.redirect_target(edition)
            has_object = self.objects.get(edition) == f"media {edition}".encode()
            assert 1 in gates or not (has_row or has_object), "a store was written before GO-1"
            assert 2 in gates or not deployments, "a deployment was made before GO-2"
            assert 3 in gates or 4 not in gates, "HOLD-4 came before GO-3"
            assert len(deployments) <= 1, "the release has two working deployments"
        if (self.folder / "indexed").exists():
            assert any(1 in gates for gates in self.approved.values()), "the step ran before GO-1"

    def check_at_rest(self, edition):
        assert self.live == edition, f"edition {self.live} is live, not {edition}"
        self.target.check_at_rest(self.releases.get(edition))

    def _edition_at(self, host, number):
        release = re.search(r"^Release: (\w+)", host.hold(number), re.MULTILINE)[1]
        return next(edition for edition, known in self.releases.items() if known == release)
