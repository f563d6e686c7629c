"""What Cloudflare does to an answer is no fault, and hides none."""

import hashlib
from functools import partial

import pytest

from runner.checks.sweep.cloudflare import unaltered
from runner.checks.sweep.comparing import Comparer, Expected
from runner.checks.sweep.exchange import Reply, converse
from runner.checks.sweep.findings import Fault
from runner.checks.sweep.probes import is_answering
from runner.checks.sweep.site_client import SiteClient
from runner.checks.sweep.sweep import sweep
from runner.release.deployment import Endpoint
from runner.release.urls import ServedSite
from tests.checks.sweep.world import job_of, release_with, settings_of
from tests.support import vercel_wire
from tests.support.cloudflare import BEACON, DECODER, as_proxied, proxy
from tests.support.servers import free_port

PAGE = '<body>ann@example.org <a href="mailto:bo@example.org?subject=a&amp;b">bo@example.org</a></body>'
BOT_FINDER = "<script>(function(){function c(){d.innerHTML=\"window.__CF$cv$params={r:'1'};\"}})();</script>"


DECOY = '<a href="https://site.test/cdn-cgi/content?id=a-1.0" aria-hidden="true" rel="nofollow"></a>'


@pytest.fixture(params=["with the original", "by its hash alone"])
def passes_for(request):
    return partial(is_taken_for, has_original=request.param == "with the original")


def is_taken_for(sealed, served, has_original=True):
    sha256 = hashlib.sha256(sealed.encode()).hexdigest()
    originals = {sha256: sealed.encode()} if has_original else {}
    return unaltered(served.encode(), sha256, originals.get) == sealed.encode()


@pytest.mark.parametrize(
    "page",
    [
        PAGE,
        "no body, and no address\n",
        "<a href=mailto:ann@example.org>Ann</a>",
        "<a href='mailto:ann@example.org'>Ann</a>",
        PAGE + DECODER + BEACON,
        as_proxied(PAGE) + "cy@example.org",
        '<a href="http://secure.a.test/"><a href="http://b.test/"><a href="https://c.test/">' + PAGE,
    ],
)
def test_a_page_passes_and_one_with_other_words_does_not(passes_for, page):
    assert passes_for(page, as_proxied(page)) and passes_for(page, as_proxied(page) + BOT_FINDER)
    assert not passes_for(page, as_proxied(page + "."))


@pytest.mark.parametrize(
    "other",
    [
        PAGE.replace("ann@", "eve@"),
        PAGE.replace("mailto:bo", "mailto:eve"),
        PAGE + BEACON.replace("static.cloudflareinsights.com", "other.test"),
        PAGE + BEACON.replace("></script>", ">alert(1)</script>"),
    ],
)
def test_what_is_undone_hides_no_change(passes_for, other):
    assert not passes_for(PAGE, as_proxied(other))


@pytest.mark.parametrize(
    ("sealed", "old"),
    [
        ('<a href="https://b.test/">', '<a href="http://b.test/">'),
        ("Go to http://b.test/", "Go to https://b.test/"),
        (PAGE + BEACON.replace("RAY", "own"), PAGE),
    ],
)
def test_a_page_that_cloudflare_could_not_have_made_of_the_sealed_one_is_caught(passes_for, sealed, old):
    assert not passes_for(sealed, as_proxied(old))


@pytest.mark.parametrize(
    "page",
    [
        "<!--email_off-->npm install a@next<!--/email_off-->",
        '<a href="http://secure.a.test/old"><a href="https://secure.a.test/new">',
        "".join(f'<a href="http://secure.{n}.test/"><a href="https://{n}.test/">' for n in range(20)),
    ],
)
def test_the_original_shows_what_the_page_itself_cannot(page):
    assert is_taken_for(page, as_proxied(page))
    assert not is_taken_for(page, as_proxied(page + "."))


def test_the_link_that_misleads_bots_is_taken_out(passes_for):
    assert passes_for(PAGE, DECOY + as_proxied(PAGE))


def test_with_no_hash_to_go_by_the_likeliest_reading_is_given():
    assert unaltered(as_proxied(PAGE).encode()) == PAGE.encode()


@pytest.mark.parametrize(("ray", "is_undone"), [({"CF-RAY": "1"}, True), ({}, False)])
def test_a_download_is_the_sealed_file_only_if_cloudflare_says_that_it_answered(ray, is_undone):
    reply = vercel_wire.Reply(200, as_proxied(PAGE).encode(), {"Content-Type": "text/html", **ray})
    release = release_with({"index.html": PAGE.encode()}, media=())
    with vercel_wire.serving(lambda _: reply) as host:
        [(_, body)] = SiteClient(Endpoint(f"http://{host}"), settings_of()).download(release, ["index.html"])
    assert body == (PAGE.encode() if is_undone else reply.body)


@pytest.mark.parametrize(
    ("wanted", "sent", "cache", "passes"),
    [
        ("public, max-age=0", "public, max-age=14400", "MISS", True),
        ("no-cache", "max-age=14400", "REVALIDATED", True),
        ("public, max-age=0", "max-age=14400", "MISS", False),
        ("max-age=86400", "max-age=14400", "HIT", False),
        ("max-age=60", "max-age=31536000", "HIT", False),
        ("max-age=60", "max-age=14400", "DYNAMIC", False),
        ("max-age=60", "max-age=14400", "", False),
    ],
)
def test_only_the_default_raise_of_a_cached_files_age_passes(wanted, sent, cache, passes):
    expected = Expected(headers=(("Cache-Control", wanted),))
    reply = Reply(200, headers=(("cache-control", sent), ("cf-cache-status", cache)))
    comparing = Comparer(ServedSite("http://site.test")).require("/", expected, expected.request("/"), reply)
    if passes:
        converse(comparing, None)
    else:
        with pytest.raises(Fault, match="lacks the Cache-Control"):
            converse(comparing, None)


def test_a_dead_server_behind_it_is_down(release):
    with proxy(f"http://127.0.0.1:{free_port()}", {}) as url:
        assert not is_answering(Endpoint(url), settings_of())
        assert f"{url} is down" in sweep(job_of(release, url, url, settings=settings_of(patience=0))).remedy()
