import os

import pytest

from runner.checks.sweep.site_client import SiteClient
from runner.release.deployment import Endpoint
from runner.release.settings.verify import VerifyConfig
from runner.stores.contents import reader
from runner.stores.contents.reader import Folder, Reader
from tests.support.nginx_site import nginx_site
from tests.support.servers import free_port
from tests.support.sites import release_of, write_files

OLD = {"index.html": "old home", "a b/é.html": "kept", "empty.css": "", "gone.txt": "gone"}


@pytest.fixture
def base(folder):
    return release_of(write_files(folder / "old", OLD))


def from_server(url, release):
    server = SiteClient(Endpoint(url), VerifyConfig())
    return Reader(release.site, [], lambda names: server.download(release, names))


def test_a_file_is_found_by_its_hash_and_only_the_rest_is_downloaded(folder, base):
    inputs = release_of(write_files(folder / "new", {"index.html": "new home", "moved.html": "kept"}))
    asked = []

    def nothing(names):
        asked.append(list(names))
        return ((name, None) for name in names)

    read = Reader(base.site, [Folder(folder / "new", inputs.site)], nothing)
    found = dict(read(["a b/é.html", "index.html", "gone.txt", "gone.txt", "never.txt"]))
    assert found == {"a b/é.html": b"kept", "index.html": None, "gone.txt": None, "never.txt": None}
    assert asked == [["index.html", "gone.txt"]]


def test_other_bytes_on_disk_are_passed_over_for_the_next_place(folder, base):
    write_files(folder / "copy", {**OLD, "index.html": "old homE", "empty.css": "longer"})
    (folder / "copy/gone.txt").unlink()
    os.mkfifo(folder / "copy/gone.txt")
    copy, old = Folder(folder / "copy", base.site), Folder(folder / "old", base.site)
    assert [name for name, data in Reader(base.site, [copy])(OLD) if data is not None] == ["a b/é.html"]
    assert dict(Reader(base.site, [copy, old])(OLD)) == {name: text.encode() for name, text in OLD.items()}


def test_a_file_past_the_limit_is_not_read(folder, base, monkeypatch):
    monkeypatch.setattr(reader, "LARGEST_FILE", 4)
    read = Reader(base.site, [Folder(folder / "old", base.site)])
    assert dict(read(["index.html", "gone.txt"])) == {"index.html": None, "gone.txt": b"gone"}


def test_live_counts_only_where_it_serves_the_hashed_bytes(folder, base):
    write_files(folder / "served", {"index.html": "old homE", "tidy": "kept", "empty.css": ""})
    tidy = 'location = "/a b/é.html" { return 308 /tidy; }'
    with nginx_site(folder, serving=folder / "served", live=tidy) as site:
        found = dict(from_server(site.live_url, base)(OLD))
    assert found == {"index.html": None, "a b/é.html": b"kept", "empty.css": b"", "gone.txt": None}


def test_a_server_that_is_down_gives_nothing(base):
    assert dict(from_server(f"http://127.0.0.1:{free_port()}", base)(OLD)) == dict.fromkeys(OLD)
