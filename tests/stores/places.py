"""Each kind of store, with the ways in which other people reach it."""

import hashlib
import os
import sqlite3
from contextlib import closing

import psycopg

from runner.release.release import MediaObject
from runner.stores.directory import RESERVATION_ATTRIBUTE
from runner.stores.opening import open_ledger, open_mappings, open_objects
from runner.targets.registry import ReleaseToml
from tests.support.sites import write_files

UNUSED_URL = "http://127.0.0.1"
NGINX = {"target": "nginx", "root": "www", "preview_url": UNUSED_URL, "reload": ["true"]}
COMMANDS = {"target": "command", **{name: ["true"] for name in ("find", "deploy", "current", "switch")}}


def config(folder, live_url=UNUSED_URL, deploy=COMMANDS, **sections):
    data = {"name": "test", "site": {"dir": "dist", "live_url": live_url}, "deploy": deploy, **sections}
    return ReleaseToml.model_validate(data, context={"file": folder / "release.toml"})


def item_of(key, data):
    sha256, md5 = hashlib.sha256(data).hexdigest(), hashlib.md5(data).hexdigest()
    return MediaObject(key, key, f"{UNUSED_URL}/{key}", sha256, md5, len(data))


class Objects:
    def __init__(self, folder, **settings):
        self.folder, self.media, self.settings = folder, folder / "media", settings

    def open(self, **settings):
        """As a new start would."""
        media = {"dir": "media", "public_url": UNUSED_URL, **self.settings, **settings}
        return open_objects(config(self.folder, media=media))

    def items(self, files):
        write_files(self.media, files)
        return [item_of(key, data) for key, data in files.items()]

    def item(self, key="a.png", data=b"picture"):
        return self.items({key: data})[0], self.media / key


class InDirectory(Objects):
    def __init__(self, folder):
        super().__init__(folder, store="public/media")
        self.root = folder / "public/media"

    def contents(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.read_bytes() for path in files}

    def write(self, key, data):
        write_files(self.root, {key: data})

    def delete(self, key):
        (self.root / key).unlink()

    def spoil_serving(self, key):
        (self.root / key).chmod(0o600)

    def reservation(self, key):
        return os.getxattr(self.root / key, RESERVATION_ATTRIBUTE).decode()


class InBucket(Objects):
    def __init__(self, folder, s3):
        self.client, self.bucket, self.prefix = s3.client, s3.bucket, s3.new_prefix() + "/"
        super().__init__(folder, store=f"s3://{s3.bucket}/{self.prefix}", endpoint=s3.url)

    def at(self, key):
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.prefix)
        keys = (
            entry["Key"].removeprefix(self.prefix) for page in pages for entry in page.get("Contents", ())
        )
        return [key for key in keys if not key.startswith(".release-runner/")]

    def contents(self):
        return {key: self.client.get_object(**self.at(key))["Body"].read() for key in self.keys()}

    def write(self, key, data):
        self.client.put_object(**self.at(key), Body=data)

    def delete(self, key):
        self.client.delete_object(**self.at(key))

    def spoil_serving(self, key):
        """SeaweedFS ignores the Content-Type of a copy, so the object is put again, with its metadata."""
        old = self.client.get_object(**self.at(key))
        self.client.put_object(
            **self.at(key), Body=old["Body"].read(), Metadata=old["Metadata"], ContentType="text/html"
        )

    def reservation(self, key):
        return self.client.head_object(**self.at(key))["Metadata"]["reservation"]

    def unfinished_uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.bucket, Prefix=self.prefix).get("Uploads", [])


class Database:
    def __init__(self, folder, url="sqlite:///mappings.db"):
        self.folder, self.url = folder, url

    def open(self, **settings):
        return open_mappings(config(self.folder, mappings={"store": self.url}, **settings))

    def ledger(self, **settings):
        return open_ledger(config(self.folder, mappings={"store": self.url}, **settings))

    def connect(self):
        if self.url.startswith("sqlite"):
            return closing(sqlite3.connect(self.folder / "mappings.db", isolation_level=None, timeout=60))
        return psycopg.connect(self.url, autocommit=True)

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def table(self):
        return sorted(self.sql("SELECT source, target, CAST(status AS INTEGER) FROM mappings"))
