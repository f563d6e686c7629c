from runner.release.difference import changed_paths
from runner.release.release import MARKER_PATH, File, Mapping, Release


def test_a_page_that_a_new_splat_hides_is_purged():
    site = {"docs/a.html": File("a" * 64, 1), "b.html": File("b" * 64, 1)}
    hiding = Release(site, mappings=(Mapping("/docs/*", "/b.html", 308),))
    assert changed_paths(Release(site), hiding) == [MARKER_PATH, "/docs/a.html"]
