"""A visitor who asks whether a page has changed gets the right answer from real nginx."""

import os
import time
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial
from unittest import mock

import pytest

from runner.release.release import File
from runner.release.routing.rules import REST, Rule
from runner.targets.nginx import inventory, upload
from runner.targets.nginx.inventory import InventoryEntry, take_inventory
from tests.support.nginx_site import get
from tests.support.sites import write_files
from tests.targets.hosts import adopt, empty_nginx_host

VERSIONS = {"index.html": "home", "v1/index.html": "one", "v2/index.html": "two"}


@pytest.fixture
def host(folder):
    with empty_nginx_host(folder) as host:
        yield host


def asking_again(host, path):
    """Loads the page. Returns a function that gives the statuses of a revalidation by each validator."""
    headers = get(host.live_url, path).headers
    conditions = {"If-None-Match": headers["ETag"], "If-Modified-Since": headers["Last-Modified"]}
    return lambda: {get(host.live_url, path, {name: value}).status for name, value in conditions.items()}


def test_other_bytes_give_other_validators_and_the_same_bytes_keep_theirs(host):
    _, first = host.ship({**VERSIONS, "latest/index.html": "one"})
    unchanged, old_page = [asking_again(host, path) for path in ("/", "/v2/")], asking_again(host, "/latest/")
    host.ship({**VERSIONS, "latest/index.html": "two", "v2/new.html": ""})
    assert old_page() == {200}
    assert [ask() for ask in unchanged] == [{304}, {304}]
    new_page = asking_again(host, "/latest/")
    host.target.switch(first, rollback=True)
    assert (new_page(), old_page()) == ({200}, {304})
    assert [ask() for ask in unchanged] == [{304}, {304}]


def test_a_rule_that_turns_to_a_file_of_the_same_size_and_age_gives_other_validators(host):
    def ship(version, more):
        release, site_dir = host.build(VERSIONS | more)
        release = replace(release, rules=(Rule("/latest/*", ("/latest/", REST), f"/{version}/{{1}}", 200),))
        host.target.switch(host.target.deploy(release, site_dir), rollback=False)

    ship("v1", {})
    home, old_page = asking_again(host, "/"), asking_again(host, "/latest/")
    ship("v2", {})
    assert (home(), old_page()) == ({304}, {200})
    new_page = asking_again(host, "/latest/")
    ship("v2", {"new.html": ""})
    assert new_page() == {304}


def test_a_new_file_is_dated_now_and_an_adopted_one_keeps_its_date(host, folder):
    served = write_files(folder / "served", {"a.html": "kept", "b.html": "old"})
    for page in served.iterdir():
        os.utime(page, (1e9, 1e9))
    adopt(host.target, served)
    kept, started = asking_again(host, "/a.html"), time.time()
    host.ship({"a.html": "kept", "b.html": "new"})
    modified = parsedate_to_datetime(get(host.live_url, "/b.html").headers["Last-Modified"]).timestamp()
    assert started - 1 <= modified <= time.time()
    assert kept() == {304}


def test_folders_named_without_times_still_load_and_pass_their_validators_on(host):
    with mock.patch.object(upload, "folders_of", partial(upload.folders_of, with_times=False)):
        release, first = host.ship({"index.html": "home", "a/b.html": "b"})
    for stored in (host.server.root / "releases" / first.id).glob("inventory*"):
        stored.unlink()
    # The name that the first version gave to a folder which holds this b.html alone.
    assert (host.server.root / "trees/edf08e7a5858dfaeba61db683c4a0fe0").is_dir()
    assert host.target.find(release.id) == first
    unchanged = asking_again(host, "/a/b.html")
    host.ship({"index.html": "HOME", "a/b.html": "b"})
    assert unchanged() == {304}
    host.target.switch(first, rollback=True)
    assert get(host.live_url, "/").body == b"home"


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        ([], 100),
        ([("new", 7)], 7),
        ([("old", 100)], 101),  # twice in one second
        ([("old", 150)], 151),  # the clock went back
        ([("old", 10**10)], 100),
        ([("old", 9), ("new", 7)], 7),
        ([("new", 7), ("old", 7)], 100),
    ],
)
def test_the_time_that_a_file_gets(earlier, expected):
    before = [{"a.png": InventoryEntry(sha256, 1, moment)} for sha256, moment in earlier]
    assert take_inventory({"a.png": File("new", 1)}, None, before, 100.5)["a.png"].time == expected


def test_an_inventory_is_read_back_whole_or_not_at_all():
    files = {"é.txt": InventoryEntry("a", 1, 2, True), "b.png": InventoryEntry("b", 3, 4)}
    assert inventory.unpacked(inventory.packed(files)) == files
    assert inventory.unpacked(inventory.packed(files)[:-1]) is None
