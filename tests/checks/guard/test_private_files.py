"""Files that are private for what they are, also inside archives, and the doubts that a base settles."""

import bz2
import gzip
import io
import lzma
import shutil
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from runner.checks.guard import reading
from runner.checks.guard.env_files import mask_their_secrets
from runner.checks.guard.guard import Guard
from runner.checks.guard.novelty import BaseFiles
from runner.release.reading import read_release
from runner.stores.contents.reader import Folder, Reader
from runner.system.secrets import mask
from tests.checks.guard.leaks import GITHUB, KEY, chars
from tests.release.projects import project
from tests.support.sites import write_files

MAPS_KEY, OTHER_MAPS_KEY = "AIza" + chars(35), "AIza" + chars(35)[::-1]
BLOCKED = {
    "env-file": {
        "production.env": "A=1",
        ".env~": "A=1",
        ".dev.vars": "A=1",
        ".env.gz": gzip.compress(b"A=1"),
    },
    "version-control": {".svn/entries": "12", "docs/.hg/hgrc": "[paths]"},
    "credentials-file": {
        ".htpasswd": "a",
        ".NETRC": "a",
        ".npmrc": "//registry.example/:_authToken=abc",
        "wp-config.php": "<?php",
        "wp-config.php.bak": "<?php",
        ".ssh/config": "Host a",
        "users.txt": "me:$apr1$abc$def\n",
        "login.txt": "machine a.org\n  login me\n  password it\n",
    },
    "key-store": {"a.p12": "a"},
    "editor-file": {".index.html.swp": "a", "#index.html#": "a", "a.bin": b"b0VIM 9.0\0"},
    "database-dump": {
        "dump.sql": "a",
        "site-backup-2024.sql.gz": gzip.compress(b"a"),
        "a.txt": "--\n-- PostgreSQL database dump\n--\n",
        "saved-on-windows.txt": "\ufeff-- MySQL dump 10.13\r\n",
        "b.txt": "/*M!999999\\- enable the sandbox mode */ \n-- MariaDB dump 10.19\n",
    },
}
DOUBTED = {
    "source-map": {"app.js.map": "{}", "app.min.css.map": "{}"},
    "database": {"a.sqlite": "a", "seed.sql": "-- the schema\n" * 500 + "insert into a values (1);"},
    "env-file": {"settings.txt": "# ours\nA=1\nDB_PASSWORD=hunter22x\n"},
    "server-code": {"contact.php": "<?php mail();", "wp-config.php.txt": "<?php\ndefine();"},
    "log-file": {"access.log": "a"},
    "backup-file": {"index.html.bak": "a", "index.html~": "a"},
    "hidden-file": {".idea/workspace.xml": "a", ".npmrc": "engine-strict=true"},
    "unopened-archive": {
        "a.7z": "a",
        "a.zip": "a",
        "b.zip": b"PK\3\4",
        "c.gz": gzip.compress(b"a" * 99)[:15],
    },
}
PUBLIC = {
    ".nojekyll": "",
    ".well-known/security.txt": "Contact: me",
    ".buildinfo": "config: 1",
    ".env.example": "DB_PASSWORD=hunter22x",
    "sample.env": "A=1",
    "studio.env": b"\x86\x16\x87\x96\xf6\xd6",
    "movie.swf": "FWS",
    "queries/dumplings.sql": "SELECT 1;",
    "index.php": "<html>a page saved from an older site",
    "css/bootstrap.min.css.map": "{}",
    "world.map": "a",
    "guide.html": "<pre>\n-- MySQL dump\nDB_PASSWORD=hunter22x</pre>",
}


def cases(table):
    return [(kind, name) for kind, files in table.items() for name in files]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))
    return packed.getvalue()


def kinds(verdict):
    return [(one.kind, one.blocks) for one in verdict.findings]


@pytest.mark.parametrize(("kind", "name"), cases(BLOCKED))
def test_a_private_file_blocks_also_inside_an_archive(scan, kind, name):
    files = {name: BLOCKED[kind][name]}
    verdict = scan({f"dist/{name}": files[name], "dist/all.zip": zipped(files)})
    assert kinds(verdict) == [(kind, True)] * 2 and not verdict.doubts


@pytest.mark.parametrize(("kind", "name"), cases(DOUBTED))
def test_a_doubtful_file_waits_for_a_person_unless_it_is_allowed(scan, kind, name):
    verdict = scan({f"dist/{name}": DOUBTED[kind][name]})
    [line] = verdict.concerns().needs_person_first
    assert not verdict.errors and f"{kind} in dist/{name.partition('/')[0]}" in line
    allow = f'[guard]\nallow = [{{ path = "*", kind = "{kind}", reason = "meant to be public" }}]'
    assert scan({}, allow).concerns().shown == ()


def test_what_sites_usually_hold_is_no_finding(scan):
    sources = zipped({"app/.editorconfig": "root = true", "app/.npmrc": "engine-strict=true", "app/": ""})
    files = {**PUBLIC, "app.zip": sources, "empty.zip": zipped({}), "app.tar": tarred({"a": "b"})}
    assert scan({f"dist/{name}": content for name, content in files.items()}).findings == []


def test_real_keys_and_databases_are_known_under_any_name(scan, tmp_path):
    keys = [rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())]
    forms, der = serialization.PrivateFormat, serialization.Encoding.DER
    files = [
        *(
            key.private_bytes(der, form, serialization.NoEncryption())
            for key in keys
            for form in (forms.PKCS8, forms.TraditionalOpenSSL)
        ),
        ed25519.Ed25519PrivateKey.generate().private_bytes(der, forms.PKCS8, serialization.NoEncryption()),
        pkcs12.serialize_key_and_certificates(
            b"a", keys[0], None, None, serialization.BestAvailableEncryption(b"phrase")
        ),
    ]
    public = keys[0].public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_files(tmp_path, {"dist/public": public})
    with closing(sqlite3.connect(tmp_path / "dist/data")) as database:
        database.execute("CREATE TABLE people (name)")
    verdict = scan({f"dist/{number}": content for number, content in enumerate(files)})
    assert kinds(verdict) == [("database", False), *[("key-store", True)] * len(files)]


@pytest.mark.parametrize(
    ("name", "pack", "inside"),
    [
        ("a.zip", zipped, ""),
        ("a.docx", zipped, ""),
        ("a.tar", tarred, ""),
        ("a.tgz", lambda files: gzip.compress(tarred(files)), ""),
        ("a.tar.bz2", lambda files: bz2.compress(tarred(files)), ""),
        ("a.tar.xz", lambda files: lzma.compress(tarred(files)), ""),
        ("a.zip", lambda files: zipped({"b.tgz": gzip.compress(tarred(files))}), "b.tgz/"),
    ],
)
def test_an_archive_is_opened_and_its_members_are_named(scan, name, pack, inside):
    verdict = scan({f"dist/{name}": pack({"site/.env": "A=1", "site/key": KEY, "site/a": "b"})})
    assert [error.cause for error in verdict.errors] == [
        f"dist/{name}({inside}site/.env): env-file",
        f"dist/{name}({inside}site/key):1: private-key: [masked]",
    ]


def test_what_an_archive_keeps_closed_is_doubted_and_the_rest_is_still_read(scan, monkeypatch):
    monkeypatch.setattr(reading, "MAX_UNPACKED_BYTES", 1 << 20)
    locked, nested = bytearray(zipped({"a": "b"})), b"a"
    locked[locked.index(b"PK\1\2") + 8] |= 1
    for _ in range(reading.MAX_DEPTH + 1):
        nested = gzip.compress(nested)
    files = {
        "bomb.zip": zipped({"a": GITHUB, "b": bytes(2 << 20)}),
        "locked.zip": bytes(locked),
        "n.gz": nested,
    }
    verdict = scan({f"dist/{name}": content for name, content in files.items()})
    assert [(one.place, one.detail) for one in verdict.findings] == [
        ("dist/bomb.zip(a):1", "ghp_[masked]"),
        ("dist/bomb.zip", "it unpacks to more than 1 MB"),
        ("dist/locked.zip(a)", "it is encrypted, or compressed in a rare way"),
        ("dist/n.gz", "it is nested too deeply"),
    ]


@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: gzip.compress(tarred(files))])
def test_an_archive_that_changed_since_the_seal_cannot_pass(tmp_path, pack):
    config = project(tmp_path, {"dist/a": pack({"a": GITHUB})})
    release = read_release(config).release
    (tmp_path / "dist/a").write_bytes(pack({"a": "clean for a moment"}))
    assert [error.cause for error in Guard(config).scan_release(release).errors] == [
        "dist/a: changed since the seal"
    ]


@pytest.mark.parametrize(
    ("url", "blocks"),
    [
        (f"postgres://app:{chars(14)}@db.corp.invalid/app", [True]),
        (f"redis:\\/\\/:{chars(14)}%24@10.0.0.5:6379", [True]),
        (f"postgres://app:{chars(14)}@localhost/app", [False]),
        ("https://admin:Summer2024!@intranet.corp.org/", [False]),
        (f"jdbc:mysql://db/app?user=me&password={chars(14)}", [False]),
        (f"postgres://me@corp.org:{chars(14)}@db.corp.invalid/app", [True]),
        (f"postgres://app:${chars(14)}@db.corp.invalid/app", [True]),
        (f"postgres://app:a/b@{chars(14)}@db.corp.invalid/app", [True]),
        (f"postgres:\\u002F\\u002Fapp:{chars(14)}@[fd00::1]", [True]),
        (f"Server=db;User Id=app;Password={chars(14)};", [False]),
        (f"host=db user=app password={chars(14)} dbname=app", [False]),
        (f"http://cdn.corp.org:8080/{chars(14)}/logo@2x.png", []),
        ("https://corp.org:8443?contact=someone@corp.org", []),
        ("git+ssh://git@github.com:someone/project.git@v1.2.3", []),
        (f"postgres://me:pw@db.corp.org/{chars(14)}?by=me@corp.org", []),
        ("postgres://user:password@localhost", []),
        ("postgres://me:mysecretpassword@db.corp.org", []),
        ("postgres://me:$DB_PASS_2@db.corp.org", []),
        ("https://tim:tanstaaf@www.example.com/", []),
        ("/login?password=wordsonly", []),
    ],
)
def test_a_password_in_a_url_is_judged_by_how_real_it_looks(scan, url, blocks):
    assert kinds(scan({"dist/a.js": f'"{url}"'})) == [("url-password", one) for one in blocks]


def test_the_projects_env_files_need_no_setting(tmp_path):
    variables = {
        ".env": {"CMS_TOKEN": chars(20), "SITE_NAME": "Tide tables", "VITE_API_KEY": chars(21)},
        "site/.env.production": {"VITE_CLIENT_SECRET": chars(22), "ALGOLIA_SEARCH_KEY": chars(23)},
        "site/local.env": {"DB": f"postgres://me:{chars(24)}@db/a", "WIDGET": chars(25)},
        "site/.env.example": {"OTHER_TOKEN": chars(26)},
    }
    files = {
        name: "".join(f"{key}={value}\n" for key, value in held.items()) for name, held in variables.items()
    }
    files[".env"] += f'if true; then\nOPEN_SECRET="{chars(27)}\n'
    write_files(tmp_path, {**files, "site/.envrc/a": "a folder"})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    values = [value for held in variables.values() for value in held.values()]
    config = project(tmp_path / "site", {"dist/a.js": "\n".join([*values, chars(27)])})
    assert kinds(Guard(config).scan_release(read_release(config).release)) == [
        ("secret:ALGOLIA_SEARCH_KEY", False),
        ("secret:CMS_TOKEN", True),
        ("secret:DB", True),
        ("secret:OPEN_SECRET", True),
        ("secret:VITE_CLIENT_SECRET", True),
        ("secret:WIDGET", False),
        ("url-password", False),
    ]


def test_their_secrets_are_masked_and_their_public_values_are_not(tmp_path):
    lines = [f"CMS_TOKEN={chars(20)}", "DB_PASSWORD=postgres", "PIN_SECRET=20241234", "SITE_NAME=Tide tables"]
    mask_their_secrets(project(tmp_path, {".env": "\n".join(lines)}))
    assert [mask(line) for line in (*lines, "postgres")] == [
        *("CMS_TOKEN=[masked]", "[masked]", "PIN_SECRET=[masked]", "SITE_NAME=Tide tables", "postgres")
    ]


@pytest.mark.parametrize(
    ("before", "after", "asks"),
    [
        ({}, {"app-2.js.map": "{}"}, True),
        ({"app-1.js.map": "{1}"}, {"app-2.js.map": "{2}", "more.css.map": "{}"}, False),
        ({"css/bootstrap.css.map": "{}"}, {"app-2.js.map": "{}"}, True),
        ({"app-1.js": f"1 {MAPS_KEY}"}, {"app-2.js": f"2 {MAPS_KEY}"}, False),
        ({"a.js": MAPS_KEY}, {"a.js": MAPS_KEY, "new.html": MAPS_KEY}, False),
        ({"a.js": f"{MAPS_KEY} " * 30}, {"a.js": f"{MAPS_KEY} " * 30 + OTHER_MAPS_KEY}, True),
        ({"a.sqlite": "1"}, {"a.sqlite": "2"}, False),
        ({"a.sqlite": "1"}, {"a.sqlite": "1", "b.sqlite": "2"}, True),
        ({"v1.zip": zipped({"v1/a.php": "<?php 1"})}, {"v2.zip": zipped({"v2/a.php": "<?php 2"})}, False),
        ({"a.zip": zipped({"a": "b"})}, {"a.zip": zipped({"a.sqlite": "b"})}, True),
    ],
)
def test_only_a_doubt_that_is_new_against_the_base_asks(tmp_path, before, after, asks):
    old, new = (
        project(tmp_path / name, {f"dist/{path}": content for path, content in files.items()})
        for name, files in (("old", before), ("new", after))
    )
    served = read_release(old).release
    base = BaseFiles(served, Reader(served.site, [Folder(old.site.dir, served.site)]))
    verdict = Guard(new).scan_release(read_release(new).release, base=base)
    assert verdict.findings and bool(verdict.concerns().shown) == bool(verdict.doubts) == asks
    if "app-1.js" in before:
        shutil.rmtree(old.site.dir)
        assert Guard(new).scan_release(read_release(new).release, base=base).doubts
