"""A site of many shards: what is kept of one release serves the next, wherever the edit falls."""

import pytest

from tests.checks.site.builds import build, inspected, page

PAGES = {f"p/{number:03}.html": page(f'<a href="{number + 1:03}.html">Next</a>') for number in range(600)}
PAGES["p/600.html"] = page()


def summary(inspection):
    return [(finding.kind, finding.subject, *finding.places) for finding in inspection.findings]


@pytest.mark.parametrize("first", [0, 200, 400])
def test_dropping_a_run_of_pages_joins_shards_and_parses_nothing_again(tmp_path, first):
    inspected(PAGES, None, tmp_path)
    assert len(list(tmp_path.iterdir())) > 3
    dropped = {f"p/{number:03}.html" for number in range(first + 1, first + 200)}
    new, old = build({name: text for name, text in PAGES.items() if name not in dropped}), build(PAGES)
    found = summary(inspected(new, old, tmp_path))
    assert new.files.read == old.files.read == []
    assert ("broken_link", f"/p/{first + 1:03}.html", f"p/{first:03}.html") in found
    assert found == summary(inspected(new, old))


def test_a_new_page_rewrites_one_shard_of_the_cache(tmp_path):
    inspected(PAGES, None, tmp_path)
    before = set(tmp_path.iterdir())
    new = build(PAGES | {"a.html": page('<a href="p/300.html#gone">Words</a>')})
    assert summary(inspected(new, PAGES, tmp_path)) == [("broken_fragment", "/p/300.html", "a.html")]
    assert new.files.read == ["a.html"] and len(set(tmp_path.iterdir()) - before) == 1


@pytest.mark.parametrize(("ending", "shards"), [("jpg", 1), ("js", 21)])
def test_a_large_file_ends_a_shard_only_if_it_is_parsed(tmp_path, ending, shards):
    large = {f"assets/{number}.{ending}": b" " * 300_000 for number in range(20)}
    inspected(large | {"index.html": page()}, None, tmp_path)
    assert len(list(tmp_path.iterdir())) == shards
