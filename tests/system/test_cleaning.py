"""A folder of the state or the evidence may be one that holds a person's files too."""

from runner.checks.browser.screenshots import Screenshots, keep_screenshots
from runner.system.cache import Cache
from tests.support.sites import write_files


def test_a_cache_deletes_only_its_entries(tmp_path):
    cache = Cache(write_files(tmp_path, {"notes.txt": "mine"}))
    for key in ("a" * 64, "b" * 64):
        cache.put(key, b"")
    cache.keep_only({"a" * 64})
    assert {path.name for path in tmp_path.iterdir()} == {"a" * 64, "notes.txt"}


def test_new_screenshots_replace_only_the_old_ones(tmp_path):
    folder = write_files(tmp_path / "screenshots", {"holiday.jpg": "mine", "2-live.jpg": "old"})
    keep_screenshots(tmp_path, "release", [Screenshots("/", None, b"new")])
    assert {path.name for path in folder.iterdir()} == {"holiday.jpg", "1-candidate.jpg", "index.json"}
