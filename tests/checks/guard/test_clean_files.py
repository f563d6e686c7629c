"""A large release scans only the files that these rules have not found clean before."""

import os

import pytest

from runner.checks.guard import clean_files, reading
from runner.checks.guard.guard import Guard
from runner.release.reading import read_release
from runner.system import parallel
from runner.system.cache import Cache
from tests.checks.guard.leaks import GITHUB
from tests.release.projects import project

PAGES = {"dist/index.html": "home", **{f"dist/{number}.html": f"page {number}" for number in range(600)}}


@pytest.fixture
def scan_again(tmp_path, monkeypatch):
    """Each call writes more files, and gives the findings and the names of the files that were read."""
    log, plain = tmp_path / "opened", reading.open_content

    def noting(path, sha256):
        with log.open("a") as file:  # the workers are forks
            file.write(f"{os.path.basename(path)}\n")
        return plain(path, sha256)

    def scan(files, more=""):
        log.write_text("")
        config = project(tmp_path / "project", files, more)
        verdict = Guard(config).scan_release(read_release(config).release, cache=Cache(tmp_path / "cache"))
        return [(one.path, one.kind) for one in verdict.findings], log.read_text().split()

    monkeypatch.setattr(reading, "open_content", noting)
    assert len(PAGES) > parallel.FEW_ITEMS
    found, read = scan(PAGES)
    assert (found, len(read)) == ([], len(PAGES))
    return scan


def test_only_an_edit_is_read_and_its_leak_is_found_every_time(scan_again, tmp_path):
    assert scan_again({}) == ([], [])
    page = tmp_path / "project/dist/7.html"
    times = page.stat()
    page.write_text(GITHUB)
    os.utime(page, ns=(times.st_atime_ns, times.st_mtime_ns))
    for _ in range(2):
        found, read = scan_again({})
        assert found == [("7.html", "github-token")]
        assert read == ["7.html"]


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        (".env", (".env", "env-file")),
        ("a/.git/config", ("a/.git", "git-folder")),
        ("a.zip", ("a.zip", "unopened-archive")),
    ],
)
def test_clean_bytes_under_a_bad_name_are_found_every_time(scan_again, name, finding):
    assert scan_again({f"dist/{name}": "page 7"})[0] == scan_again({})[0] == [finding]


def test_a_new_pattern_or_secret_is_looked_for_in_old_files(scan_again, tmp_path):
    pattern = '[[guard.patterns]]\nname = "draft"\nregex = "page 599"\n'
    assert scan_again({}, pattern)[0] == [("599.html", "draft")]
    assert scan_again({"dist/7.html": "x7Gq2mPz9Lk4Rt8v"})[0] == []
    assert scan_again({".env": "DB_PASSWORD=x7Gq2mPz9Lk4Rt8v\n"}, '[guard]\nenv_files = [".env"]\n')[0] == [
        ("7.html", "secret:DB_PASSWORD")
    ]
    assert (tmp_path / "cache/clean").stat().st_mode & 0o077 == 0


def test_another_version_of_the_guard_reads_everything(scan_again, monkeypatch):
    monkeypatch.setattr(clean_files, "digest_of_code", lambda sources: b"another")
    assert len(scan_again({})[1]) == len(PAGES)


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(b"x" * 99), lambda file: file.chmod(0o666)])
def test_a_doubtful_memory_counts_as_none(scan_again, tmp_path, damage):
    damage(tmp_path / "cache/clean")
    assert len(scan_again({})[1]) == len(PAGES)


def test_a_few_large_pages_are_remembered_too_and_a_leak_in_a_small_edit_is_found(tmp_path, monkeypatch):
    read, plain = [], reading.open_content
    monkeypatch.setattr(
        reading, "open_content", lambda path, sha256: read.append(path) or plain(path, sha256)
    )
    for edit, leaks in (("home", []), (GITHUB, ["index.html"])):
        read.clear()
        config = project(tmp_path / "project", {"dist/index.html": edit, "dist/long.html": "word " * 200_000})
        verdict = Guard(config).scan_release(read_release(config).release, cache=Cache(tmp_path / "cache"))
        assert [one.path for one in verdict.findings] == leaks
    assert list(map(os.path.basename, read)) == ["index.html"]
