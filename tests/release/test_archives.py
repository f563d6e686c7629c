import hashlib
import json
import os
import stat
import struct
import threading
import time
import warnings
import zipfile

import pytest

from runner.release.archives import layout, packing
from runner.release.archives.inbox import STALLED_SECONDS, Inbox
from runner.release.archives.layout import ArchiveDescription, with_inputs_from
from runner.release.archives.packing import ci_run_url, write_archive
from runner.release.archives.unpacking import UnpackedArchives, is_whole
from runner.release.changes.commits import Lineage, Receipt, why_behind
from runner.release.reading import read_release
from runner.run.release_file import load_config
from runner.system.errors import BadInput, Refused
from tests.support.sites import write_files

SETTINGS = """name = "site"
site = { dir = "dist", live_url = "https://www.example.org" }
deploy = { target = "nginx", root = "www", preview_url = "http://127.0.0.1:8081", reload = ["true"] }
"""
MORE = """media = { dir = "media", store = "store", public_url = "https://m.example.org", site_path = "/m" }
mappings = { file = "%s" }
"""
INPUTS = {"dist/index.html": "home", "dist/é ü/a.html": "a", "dist/.DS_Store": "", "media/a.png": "png"}


def project(folder, files=INPUTS, more=""):
    return load_config(write_files(folder, {**files, "release.toml": SETTINGS + more}) / "release.toml")


def zipped(path, *entries, description=b'{"format": 1}'):
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(path, "w") as archive:
        for name, data in [("archive.json", description), ("site/index.html", "home"), *entries]:
            archive.writestr(name, data)
    return path


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(("name", "text"), [("old.csv", "/old,/\n"), ("dist/_redirects", "/old / 301\n")])
def test_an_archive_gives_the_release_id_of_its_folders_on_a_host_that_has_none(tmp_path, name, text):
    in_ci = project(tmp_path / "ci", {**INPUTS, name: text}, MORE % name)
    (tmp_path / "ci/dist/latest").symlink_to("é ü")
    sha256, packed = write_archive(in_ci, ArchiveDescription(commit="a" * 40), tmp_path / "site.zip")
    assert sha256 == hashlib.sha256((tmp_path / "site.zip").read_bytes()).hexdigest()

    on_host, unpacked = project(tmp_path / "host", {}, MORE % name), UnpackedArchives(tmp_path / "evidence")
    assert unpacked.unpack(tmp_path / "site.zip", on_host) == sha256
    release = read_release(with_inputs_from(unpacked.folder_of(sha256), on_host)).release
    assert (
        release.id == packed == read_release(in_ci).release.id
        and release.media
        and len(release.mappings) == 2
    )
    unpacked.select(sha256)
    assert unpacked.receipt(with_inputs_from(unpacked.selected(), on_host)).commit == "a" * 40

    with pytest.raises(BadInput, match="not one of the release's inputs"):
        unpacked.unpack(tmp_path / "site.zip", project(tmp_path / "plain", {}))


def test_times_modes_and_the_order_of_writing_do_not_change_an_archive(tmp_path):
    first, second = project(tmp_path / "a"), project(tmp_path / "b", dict(reversed(INPUTS.items())))
    os.utime(second.site.dir / "index.html", (1, 1))
    (second.site.dir / "index.html").chmod(0o700)
    hashes = {write_archive(one, ArchiveDescription(), one.folder / "site.zip") for one in (first, second)}
    assert len(hashes) == 1
    with pytest.raises(BadInput, match="so it would ship"):
        write_archive(first, ArchiveDescription(), first.site.dir / "site.zip")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("site/../../../release.toml", "not the path of a file inside"),
        ("/absolute", "not the path of a file inside"),
        ("site//a", "not the path of a file inside"),
        ("release.toml", "not one of the release's inputs"),
        ("redirects/1/a.csv", "not one of the release's inputs"),
        (link("site/out"), "is a link"),
        ("site/index.html", "is there twice"),
        ("site/index.html/a", "both a file and a folder"),
        ("site/" + "a" * 256, "too long"),
    ],
)
def test_an_entry_that_is_no_input_is_refused_before_any_write(tmp_path, entry, cause):
    config = project(tmp_path, {})
    with pytest.raises(BadInput, match=cause):
        UnpackedArchives(tmp_path / "evidence").unpack(zipped(tmp_path / "a.zip", (entry, "..")), config)
    assert sorted(os.listdir(tmp_path)) == ["a.zip", "release.toml"]


def test_a_cut_or_damaged_archive_is_refused_and_leaves_nothing(tmp_path):
    config, unpacked = project(tmp_path, {}), UnpackedArchives(tmp_path / "evidence")
    whole = zipped(tmp_path / "a.zip", ("site/b", "sound")).read_bytes()
    for data in [*(whole[:end] for end in range(0, len(whole), 7)), whole.replace(b"sound", b"wrong")]:
        (tmp_path / "a.zip").write_bytes(data)
        with pytest.raises(BadInput, match="cut short, damaged"):
            unpacked.unpack(tmp_path / "a.zip", config)
    assert os.listdir(tmp_path / "evidence/unpacked") == []


def test_no_changed_byte_gives_a_traceback(tmp_path):
    config, whole = project(tmp_path, {}), zipped(tmp_path / "a.zip").read_bytes()
    unpacked, refused = UnpackedArchives(tmp_path / "evidence"), 0
    for place in range(whole.index(b"PK\x01\x02"), len(whole)):
        (tmp_path / "a.zip").write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            unpacked.unpack(tmp_path / "a.zip", config)
        except (BadInput, Refused):
            refused += 1
    assert refused > 50


def test_an_archive_that_declares_too_much_is_refused_unread(tmp_path):
    names = [f"site/{number}" for number in range(layout.MOST_BYTES // (2**32 - 2) + 1)]
    data = zipped(tmp_path / "a.zip", *((name, "12345") for name in names)).read_bytes()
    (tmp_path / "a.zip").write_bytes(data.replace(struct.pack("<II", 5, 5), struct.pack("<II", 5, 2**32 - 2)))
    with pytest.raises(BadInput, match="over the limit"):
        UnpackedArchives(tmp_path / "evidence").unpack(tmp_path / "a.zip", project(tmp_path, {}))


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({"format": 2}, "has format 2"),
        ({"format": 1, "ci_url": "file:x"}, "no valid"),
        ([], "no valid"),
    ],
)
def test_a_newer_or_malformed_description_is_refused(tmp_path, description, cause):
    archive = zipped(tmp_path / "a.zip", description=json.dumps(description))
    with pytest.raises((BadInput, Refused), match=cause):
        UnpackedArchives(tmp_path / "evidence").unpack(archive, project(tmp_path, {}))


def test_the_ci_run_is_read_from_the_environment():
    github = {"GITHUB_SERVER_URL": "https://github.com", "GITHUB_REPOSITORY": "a/b", "GITHUB_RUN_ID": "7"}
    assert ci_run_url(github) == "https://github.com/a/b/actions/runs/7"
    assert (ci_run_url({"CI_PIPELINE_URL": "https://g/1"}), ci_run_url({})) == ("https://g/1", None)


@pytest.mark.parametrize("change", [{"index.html": "HOME"}, {"late.html": "new"}])
def test_inputs_that_change_while_they_are_packed_give_no_archive(tmp_path, monkeypatch, change):
    def read_during_a_build(config):
        inputs = read_release(config)
        time.sleep(0.02)  # longer than a tick of the files' clock
        write_files(config.site.dir, change)
        return inputs

    monkeypatch.setattr(packing, "read_release", read_during_a_build)
    with pytest.raises(Refused, match=f"changed while they were packed: site/{min(change)}"):
        write_archive(project(tmp_path), ArchiveDescription(), tmp_path / "out/site.zip")
    assert not list((tmp_path / "out").iterdir())


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return Inbox(tmp_path / "inbox", project(tmp_path, {}))


def test_the_last_archive_to_arrive_replaces_the_rest_whatever_their_names_and_times(inbox):
    for name, made_at in (("c", 3000), ("b", 2000), ("a", 1000)):
        os.utime(zipped(inbox.folder / f"{name}.zip"), (made_at, made_at))
        time.sleep(0.02)  # longer than a tick of the files' clock
    write_files(inbox.folder, {".site.zip": "rsync is writing this"})
    assert inbox.refuse_strays() == []
    assert inbox.newest().name.endswith("-a.zip.waiting") and len(inbox.waiting()) == 1
    inbox.settle(inbox.newest(), has_failed=True)
    assert inbox.newest() is None
    inbox.retry_failure()
    inbox.settle(inbox.newest(), has_failed=False)
    assert os.listdir(inbox.folder) == [".site.zip"]


@pytest.mark.parametrize("newer", [{"committed_at": 2}, {"lineage": [["a" * 10], True]}])
def test_an_older_commit_that_arrives_last_replaces_nothing(inbox, newer):
    for name, said in (
        ("new", {"commit": "b" * 40, **newer}),
        ("old", {"commit": "a" * 40, "committed_at": 1}),
    ):
        zipped(inbox.folder / f"{name}.zip", description=json.dumps({"format": 1, **said}))
        inbox.take_arrivals()
    assert inbox.newest().name.endswith("-new.zip.waiting")


def test_a_file_that_is_no_sound_archive_replaces_nothing_and_is_never_deleted(inbox):
    theirs = {"1-notes.waiting": "-", "backup.failed": "-", "old.refused": "-"}
    write_files(inbox.folder, theirs)
    for _ in range(2):
        good = zipped(inbox.folder / "good.zip").read_bytes()
        inbox.take_arrivals()
        (inbox.folder / "bad-crc.zip").write_bytes(good.replace(b"home", b"HOME"))
        zipfile.ZipFile(inbox.folder / "logs.zip", "w").close()
        os.utime(inbox.folder / "logs.zip", (0, 0))
        assert [one.name[20:] for one in inbox.releases()] == ["good.zip.waiting"]
        assert len(inbox.refuse_strays()) == 2
        inbox.settle(inbox.newest(), has_failed=False)
    names = sorted(name[20:] for name in os.listdir(inbox.folder) if name not in theirs)
    assert names == ["bad-crc.zip.refused"] * 2 + ["logs.zip.refused"] * 2
    assert set(theirs) < set(os.listdir(inbox.folder))


def test_only_unpacked_archives_are_removed_from_their_folder(tmp_path):
    unpacked = UnpackedArchives(write_files(tmp_path, {"unpacked/mine/a": "-", "unpacked/notes": "-"}))
    unpacked.unpack(zipped(tmp_path / "a.zip"), project(tmp_path, {}))
    unpacked.select(None)
    assert sorted(os.listdir(tmp_path / "unpacked")) == ["mine", "notes"]


@pytest.mark.parametrize(
    ("receipt", "lineage", "live_time", "expected"),
    [
        ({"commit": "a" * 40}, Lineage(), None, ""),
        ({}, Lineage(("a" * 10,)), 9, ""),
        ({"behind": 0}, Lineage(), None, ""),
        ({}, Lineage(), 4, ""),
        ({}, Lineage(), 5, "goes behind"),
        ({}, Lineage(is_whole=True), 4, "goes behind"),
        ({}, Lineage(), None, "may go behind"),
        ({"committed_at": None}, Lineage(), 4, "may go behind"),
        ({"commit": None}, Lineage(), 4, "names no commit"),
    ],
)
def test_whether_sources_follow_those_of_live(receipt, lineage, live_time, expected):
    given = Receipt("", commit="b" * 40, committed_at=5)._replace(**receipt)
    said = why_behind(given, lineage, "a" * 40, live_time)
    assert expected in said and bool(said) == bool(expected)
    assert why_behind(given, lineage, "", None) == ""


def test_the_inbox_waits_for_a_copy_in_progress_but_not_for_a_stalled_one(inbox, tmp_path):
    data = zipped(tmp_path / "whole").read_bytes()
    (inbox.folder / "stalled.zip").write_bytes(data[:50])
    os.utime(inbox.folder / "stalled.zip", (time.time() - STALLED_SECONDS - 1,) * 2)
    with (inbox.folder / "site.zip").open("wb", buffering=0) as copy:
        copy.write(data[:50])
        threading.Timer(0.2, copy.write, [data[50:]]).start()
        [refusal] = inbox.refuse_strays()
    assert "stalled.zip.refused is cut short" in refusal.cause and is_whole(inbox.newest())


def test_a_copy_that_has_got_just_past_a_zip_file_among_the_media_is_not_whole(tmp_path):
    inner = zipped(tmp_path / "inner").read_bytes()
    data = zipped(tmp_path / "whole", ("media/download.zip", inner), ("site/z.html", "z")).read_bytes()
    (tmp_path / "part").write_bytes(data[: data.index(inner) + len(inner) + 10])
    assert is_whole(tmp_path / "whole") and not is_whole(tmp_path / "part")
