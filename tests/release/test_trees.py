import hashlib
import os
import subprocess
import sys

import pytest

from runner.release.files.trees import read_tree
from runner.release.reading import read_release
from runner.release.release import Mapping
from tests.release.projects import MEDIA, assert_refusals, inputs_of, project, refusals
from tests.support.sites import release_of

PICTURE = hashlib.sha256(b"picture").hexdigest()


def test_every_byte_is_hashed_under_its_name(tmp_path):
    files = {f"dist/{n}/index.html": f"page {n}" for n in range(300)}
    files |= {
        "dist/empty": "",
        "dist/large": os.urandom(1 << 20),
        "dist/中 文$;'%.html": "a",
        "dist/.hidden": "b",
    }
    site = inputs_of(tmp_path, files).release.site
    assert list(site.items()) == list(release_of(tmp_path / "dist").site.items())
    assert site["empty"].size == 0


def test_the_release_id_ignores_place_locale_and_clutter(tmp_path):
    clean = inputs_of(tmp_path / "a", {"dist/é.html": "a"})
    cluttered = inputs_of(tmp_path / "b", {"dist/é.html": "a", "dist/.DS_Store": "x", "dist/d/._a": "x"})
    assert (
        cluttered.release.id == clean.release.id != inputs_of(tmp_path / "c", {"dist/é.html": "b"}).release.id
    )
    assert cluttered.notes == ["Left out of the site as clutter (2): .DS_Store, d/._a"]

    script = """import pathlib, sys
from runner.release.reading import read_release
from runner.run.release_file import load_config
print(read_release(load_config(pathlib.Path(sys.argv[1]))).release.id)"""
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "a/release.toml"], env=ascii_locale
    )
    assert printed.decode().strip() == clean.release.id


def test_symlinks_within_the_tree_ship_as_copies(tmp_path):
    config = project(tmp_path, {"dist/v2/a.html": "a"})
    (tmp_path / "dist/latest").symlink_to("v2")
    (tmp_path / "dist/home.html").symlink_to("index.html")
    (tmp_path / "dist").rename(tmp_path / "build")
    (tmp_path / "dist").symlink_to("build")
    site = read_release(config).release.site
    assert list(site) == ["home.html", "index.html", "latest/a.html", "v2/a.html"]
    assert site["latest/a.html"] == site["v2/a.html"]


def test_all_that_cannot_ship_is_named_at_once(tmp_path):
    files = {
        "dist-private/key": "x",
        "dist/a/b": "x",
        "dist/caf\u00e9": "x",
        "dist/cafe\u0301": "x",
        "dist/n\nl": "x",
    }
    config = project(
        tmp_path,
        {**files, os.fsdecode(b"dist/x\xff"): "x", "m.csv": "/a,/a"},
        MEDIA + '[mappings]\nfile = "m.csv"',
    )
    (tmp_path / "dist/a/up").symlink_to("..")
    (tmp_path / "dist/broken").symlink_to("nothing")
    (tmp_path / "dist/out").symlink_to("../dist-private/key")
    os.mkfifo(tmp_path / "dist/pipe")
    assert_refusals(
        refusals(tmp_path, read_release, config),
        ("dist/a/up", "loop"),
        ("dist/broken", "leads nowhere"),
        ("dist/café", "normalisation"),
        ("dist/n\\nl", "control character"),
        ("dist/out", "leads out of the folder"),
        ("dist/pipe", "not a file"),
        ("dist/x\\udcff", "not UTF-8"),
        ("release.toml:14", "media folder media does not exist"),
        ("m.csv:1", "loop"),
    )


def test_an_empty_or_missing_build_folder_is_refused(tmp_path):
    config = project(tmp_path)
    (tmp_path / "dist/index.html").rename(tmp_path / "dist/.DS_Store")
    assert_refusals(refusals(tmp_path, read_release, config), ("release.toml:4", "holds no files"))
    (tmp_path / "dist").rename(tmp_path / "elsewhere")
    assert_refusals(refusals(tmp_path, read_release, config), ("release.toml:4", "does not exist"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"more": '[paths]\nstate = "dist/state"'}, ("release.toml:4", "the state folder")),
        ({"site": 'not_found = "404.html"'}, ("release.toml:6", "is not a file of")),
        (
            {"files": {"dist/.well-known/release-runner.json": ""}},
            ("dist/.well-known/release-runner.json", "marker"),
        ),
    ],
)
def test_a_site_that_cannot_be_served_as_configured(tmp_path, given, expected):
    assert_refusals(refusals(tmp_path, inputs_of, tmp_path, **given), expected)


@pytest.mark.parametrize(
    ("keys", "key", "status"), [("path", "a/b+ c.png", 308), ("content", f"a/{PICTURE[:16]}/b+ c.png", 307)]
)
def test_site_path_maps_each_media_file(tmp_path, keys, key, status):
    more = f'{MEDIA}site_path = "/assets/"\nkeys = "{keys}"'
    release = inputs_of(tmp_path, {"media/a/b+ c.png": "picture"}, more).release
    url = "https://media.example.org/m/" + key.replace("+ ", "%2B%20")
    assert release.media == (("a/b+ c.png", key, url, PICTURE, hashlib.md5(b"picture").hexdigest(), 7),)
    assert release.mappings == (Mapping("/assets/a/b+ c.png", url, status, True),)


def test_a_known_md5_is_taken_over_only_for_the_same_bytes(tmp_path):
    media = inputs_of(tmp_path, {"media/a.png": "picture", "media/b.png": "picture"}, MEDIA).release.media
    (tmp_path / "media/b.png").write_text("PICTURE")
    known = [item._replace(md5="known") for item in media]
    hashed = read_tree(tmp_path / "media", tmp_path, with_md5=True, known=known)
    assert hashed.md5 == {"a.png": "known", "b.png": hashlib.md5(b"PICTURE").hexdigest()}
    assert hashed.tree == {"a.png": (PICTURE, 7), "b.png": (hashlib.sha256(b"PICTURE").hexdigest(), 7)}


def test_a_row_may_repeat_site_path_but_not_contradict_it(tmp_path):
    more = f'{MEDIA}site_path = "/assets"\n[mappings]\nfile = "m.csv"'
    files = {"media/a.png": "picture", "m.csv": "/assets/a.png,https://media.example.org/m/a.png,301"}
    assert [row.status for row in inputs_of(tmp_path, files, more).release.mappings] == [301]
    found = refusals(tmp_path, inputs_of, tmp_path, {"m.csv": "/assets/a.png,/b.png"}, more)
    assert_refusals(found, ("m.csv:1", "two targets", "media.site_path"))
