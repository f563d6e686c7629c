import pytest

from runner.release.files.markup import past_limits


def numbered(pattern, times):
    return b"".join(pattern.replace(b"#", b"%d" % number) for number in range(times))


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (lambda: b"x" * 16_000_001, "larger than 16 MB"),
        (lambda: b"<p>" * 1_000_001, "1,000,000 tags"),
        (lambda: b"<DIV>" * 50_000 + b"</DIV>" * 50_000, "nest"),
        (lambda: b"<div></span>" * 50_000, "nest"),
        (lambda: numbered(b"<t#></t#>", 6_000), "names"),
        (lambda: b"<a" + numbered(b" a#", 50_000) + b">", "attributes"),
        (lambda: b"<p>" + numbered(b"<b x=#>", 1_000) + b"<p>x" * 1_000, "never closed"),
        (lambda: numbered(b"<div><b x=#></div>", 1_500), "never closed"),
    ],
)
def test_what_would_hang_or_bloat_the_parser_is_refused(page, cause):
    assert cause in past_limits(page())


@pytest.mark.parametrize(
    "page",
    [
        lambda: b"<ul>" + b"<li><a href=x><b>x</b><br>" * 20_000,
        lambda: b"<svg>" + b'<path d="M0 0"/>' * 20_000 + b'<path d="' + b"M0 0 " * 50_000 + b'"/>',
        lambda: b"<p>" + b"word " * 50_000,
        lambda: b"<script>" + b"for(i=0;i<b.length;i++);" * 20_000 + b"</script>",
    ],
)
def test_long_pages_of_ordinary_kinds_are_not(page):
    assert past_limits(page()) is None
