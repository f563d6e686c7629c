"""A folder of the state or the evidence may be one that holds a person's files too."""

from runner.system.cache import Cache
from tests.support.sites import write_files


def test_a_cache_deletes_only_its_entries(tmp_path):
    cache = Cache(write_files(tmp_path, {"notes.txt": "mine"}))
    for key in ("a" * 64, "b" * 64):
        cache.put(key, b"")
    cache.keep_only({"a" * 64})
    assert {path.name for path in tmp_path.iterdir()} == {"a" * 64, "notes.txt"}
