"""The original stack: Vercel, Cloudflare, S3 over TLS, PostgreSQL and a tool that asks before it writes.

Its release.toml is the one in docs/how-to/vercel-r2.md, with loopback addresses.
"""

import re
import sys
import tomllib
from contextlib import contextmanager

from tests.support import cloudflare, step_tool
from tests.support.faulty_proxy import FaultyProxy
from tests.support.project import NEW_SITE, OLD_SITE, Project
from tests.support.servers import REPOSITORY
from tests.support.vercel import Vercel

HOW_TO = (REPOSITORY / "docs/how-to/vercel-r2.md").read_text()
TOOL = [sys.executable, "-IS", step_tool.__file__]
STEP = {"name": "index", "command": [*TOOL, "apply"], "check": [*TOOL, "check"]}
FIRST_SITE = {**OLD_SITE, "legacy/guestbook.html": "dropped by the release"}
MEDIA = {"a.png": b"\x89PNG one", "talks/x.m4a": b"some sound"}
ALL_GATES = [1, 2, 3, 4]


class Stack(Project):
    def __init__(self, folder, s3, postgres, vercel, proxy, cache):
        self.s3, self.vercel, self.proxy, self.cache = s3, vercel, proxy, cache
        self.prefix, database = s3.new_prefix(), postgres.new_database()
        self.media_url = s3.public_url(self.prefix)
        self._connect = lambda: postgres.connect(database.rpartition("/")[2])
        deploy, live_url, secrets = vercel.settings()
        environment = {**secrets, **cloudflare.ENVIRONMENT, "AWS_CA_BUNDLE": str(proxy.ca_file)}
        settings = tomllib.loads(re.search(r"```toml\n(.*?)```", HOW_TO, re.DOTALL)[1])
        super().__init__(folder, settings, env=environment)
        store = f"s3://{s3.bucket}/{self.prefix}"
        self.configure(
            site={"live_url": live_url},
            media={"store": store, "endpoint": proxy.url, "public_url": self.media_url},
            mappings={"store": database},
            deploy={**deploy, "cli": "node_modules/.bin/vercel"},
            cloudflare=cache.table(),
            steps=[STEP],
        )
        self.write({**NEW_SITE, "404.html": "no such page"}, "dist")
        self.write(MEDIA, "media")
        self.write({"mappings.csv": "source,target\n/old,/about/\n"})
        self._install_cli()

    def _install_cli(self):
        noting_exits = (
            f'"{self.vercel.cli}" "$@"\ncode=$?\necho $1 $code >> "{self.folder}/cli.log"\nexit $code'
        )
        self.write({"node_modules/.bin/vercel": f"#!/bin/sh\n{noting_exits}\n"})
        (self.folder / "node_modules/.bin/vercel").chmod(0o755)

    def deploy_exit_codes(self):
        return [int(code) for code in re.findall(r"deploy (\d+)", (self.folder / "cli.log").read_text())]

    def sql(self, statement):
        with self._connect() as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def objects(self):
        pages = self.s3.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.s3.bucket, Prefix=f"{self.prefix}/"
        )
        return {one["Key"].partition("/")[2]: one["ETag"] for one in pages.search("Contents || `[]`")}

    def indexed(self):
        index = self.folder / "index.txt"
        return index.read_text().split() if index.exists() else []

    def writes(self):
        """What has been written where, by the services' own account. A service with nothing is left out."""
        tables = self.sql("select tablename from pg_tables where schemaname = 'public'")
        found = {
            "objects": self.objects(),
            "S3 requests": [one.path for one in self.proxy.requests if one.method not in ("GET", "HEAD")],
            "tables": {name: self.sql(f"select * from {name}") for (name,) in tables},
            "step": self.indexed(),
            "Vercel requests": [str(one) for one in self.vercel.requests if one.method != "GET"],
            "purges": self.cache.calls,
        }
        return {service: written for service, written in found.items() if written}

    def refused(self, code):
        """What a start says that ends with `code` before any write."""
        before = self.writes()
        runner = self.release(expect=code)
        assert (runner.approved, self.writes()) == ([], before), runner.output
        return runner.output

    def goes_live(self, *arguments, gates=ALL_GATES, **options):
        runner = self.release(*arguments, **options)
        assert (runner.approved, self.live_release()) == (gates, self.sealed_release()), runner.output
        return runner.output

    def is_as_at_first(self):
        """Whether visitors, the production pointer and the crons all have the first deployment."""
        project = self.vercel.project
        places = {project.pointer, project.crons, *(project.aliases[name] for name in self.vercel.domains)}
        return places == {self.vercel.first.id} and self.live().body == OLD_SITE["index.html"].encode()

    def candidate(self):
        (only,) = self.vercel.deployments_of(self.sealed_release())
        return only

    def sweeps(self):
        return [(event["of"], event["failed"]) for event in self.events("sweep")]


@contextmanager
def original_stack(folder, s3, postgres, *, real_cli=False):
    with (
        Vercel(folder / "vercel", real_cli=real_cli, first_site=FIRST_SITE) as vercel,
        FaultyProxy(s3.port, folder) as proxy,
        cloudflare.cloudflare() as cache,
        Stack(folder / "project", s3, postgres, vercel, proxy, cache) as stack,
    ):
        yield stack
