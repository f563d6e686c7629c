import os
import signal
import subprocess
import sys

import pytest

from runner.stores.protocols import ObjectSurvey
from runner.system import files
from runner.system.errors import Mismatch
from tests.stores.places import item_of
from tests.support.servers import REPOSITORY, wait_until


def test_looking_creates_nothing(directory):
    items = [item_of("a/b.png", b"x")]
    assert directory.open().check(items) == []
    assert directory.open().survey(items).missing == items
    assert list(directory.folder.iterdir()) == []


def test_a_web_server_can_read_the_objects_under_any_umask(directory):
    item, source = directory.item("a/b/c.png")
    umask = os.umask(0o077)
    try:
        directory.open().put(item, source)
    finally:
        os.umask(umask)
    path = directory.root / item.key
    assert [part.stat().st_mode & 0o777 for part in (path, *path.parents[:4])] == [0o644] + [0o755] * 4


@pytest.mark.parametrize(
    "obstruct",
    [
        lambda root: (root / "a").write_text("a file where a folder belongs"),
        lambda root: (root / "a/b.png").mkdir(parents=True),
        lambda root: (root / "a").symlink_to("nowhere"),
    ],
)
def test_whatever_is_in_the_way_is_a_conflict(directory, obstruct):
    item, source = directory.item("a/b.png")
    directory.root.mkdir(parents=True)
    obstruct(directory.root)
    assert directory.open().survey([item]) == ObjectSurvey(conflicting=[item])
    with pytest.raises(Mismatch):
        directory.open().put(item, source)


def test_a_key_cannot_be_the_folder_of_another(directory):
    [error] = directory.open().check([item_of("a", b""), item_of("a/b/c", b"")])
    assert error.cause == "media keys are also the folders of other keys: a"


def test_a_store_that_is_a_file_is_found_beforehand(directory):
    (directory.folder / "public").write_text("")
    [error] = directory.open().check([])
    assert "public is not a folder" in error.cause


def test_a_writer_killed_halfway_leaves_no_object_and_its_litter_is_cleared(directory):
    data = b"x" * 4 * files.CHUNK
    item, source = directory.item(data=data)
    slow_source = directory.folder / "pipe"
    os.mkfifo(slow_source)
    program = f"""
from pathlib import PosixPath
from tests.stores.places import InDirectory, MediaObject
InDirectory({directory.folder!r}).open().put({item!r}, {slow_source!r})"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, cwd=REPOSITORY) as writer, slow_source.open("wb", buffering=0) as pipe:
        pipe.write(data[: len(data) // 2])
        wait_until(lambda: any(directory.contents().values()), "a partial file")
        writer.kill()
        assert writer.wait() == -signal.SIGKILL
    assert directory.open().survey([item]).missing == [item]
    directory.open().put(item, source)
    assert directory.contents() == {"a.png": data}
