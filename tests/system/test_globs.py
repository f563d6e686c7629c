import pytest

from runner.system.globs import glob_matcher


@pytest.mark.parametrize(
    ("pattern", "also", "matched", "unmatched"),
    [
        ("/a/*", "", ["/a/", "/a/b/c", "/a/\n"], ["/a", "/A/b", "/x/a/b"]),
        ("/a?b=[1].c", "", ["/a?b=[1].c"], ["/axb=[1].c", "/a?b=1.c", "/a?b=[1]xc", "/a?b=[1].cd"]),
        ("[slug]-?.js", "?", ["[slug]-1.js"], ["s-1.js", "[slug]-12.js"]),
        ("/v[12]/?", "?[", ["/v1/a"], ["/v3/a", "/v[12]/a"]),
        ("*a" * 30 + "b", "", ["a" * 30 + "b"], ["a" * 500]),
    ],
)
def test_what_a_pattern_matches(pattern, also, matched, unmatched):
    assert list(filter(glob_matcher(pattern, also=also), matched + unmatched)) == matched
