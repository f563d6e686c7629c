"""`diff` and `inspect` of a folder, against real builds on a real nginx, a folder and an archive."""

import json
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from runner.checks.site import live_copy
from runner.run.folder_and_base import opened_with_base
from runner.run.folder_review import FolderReview
from runner.system.errors import BadInput, Transient
from tests.support import cloudflare, launcher
from tests.support.generators import ASTRO_WITH_A_POST, GENERATORS, Source
from tests.support.nginx_site import get
from tests.support.servers import Nginx, free_port, program
from tests.support.sites import write_files
from tests.support.vercel_wire import Reply, serving

UNCHANGED = "Pages: as in the base"
DEPLOY = 'deploy = { target = "nginx", root = "www", preview_url = "http://127.0.0.1:1", reload = ["true"] }'
CLEAN_URLS = r"""location / {
    if ($request_uri ~ ^(.*)\.html$) { return 308 $1; }
    try_files $uri $uri.html $uri/ =404;
}"""


def page(body):
    return f'<!doctype html><meta charset="utf-8"><title>Site</title><body>{body}</body>'


SITE = {
    "index.html": page('<a href="/about.html">About</a> <a href="/old/">Old</a> <img src="/logo.svg">'),
    "about.html": page("We sail boats."),
    "old/index.html": page('<a href="deep/">Deeper</a>'),
    "old/deep/index.html": page("Far down."),
    "logo.svg": "<svg/>",
}


class Live:
    def __init__(self, folder, stack):
        self.folder, self.root, self._stack, self.port = folder, folder / "live", stack, free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def serve(self, server="", http=""):
        http += f"""include {Path(program("nginx")).parents[1]}/etc/nginx/mime.types;
            log_format seen '$status $request_uri';
            server {{ listen 127.0.0.1:{self.port}; root {self.root};
                access_log {self.folder}/access.log seen; {server} }}"""
        self._stack.enter_context(Nginx(self.folder / "nginx", http, self.port))

    def log(self):
        return (self.folder / "access.log").read_text().splitlines()


@pytest.fixture
def live(folder):
    with ExitStack() as stack:
        yield Live(folder, stack)


def review(dist, base, url=None, rules=None):
    with opened_with_base(dist, str(base), url, rules) as site:
        return FolderReview(site)


def assert_unchanged(found):
    assert found.lines()[: -len(found.concerns.evidence) - 1] == [UNCHANGED]


def gone(found):
    return [move.old for move in found.comparison.gone_pages]


def cli(*arguments, expect=0):
    done = launcher.run([*launcher.COMMAND, *arguments])
    assert done.returncode == expect, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("generator", [*GENERATORS, "astro"])
def test_live_tells_the_same_as_its_folder(live, generator):
    source = Source(generator)
    shutil.copytree(source.built(), live.root)
    live.serve()
    assert_unchanged(review(source.built(), live.url))
    edited = (ASTRO_WITH_A_POST if generator == "astro" else source.with_everyday_edit()).built()
    found = review(edited, live.url)
    added = [change.edit.added for change in found.comparison.changes]
    added += (page.text for page in found.comparison.new_pages)
    assert ("Sound your horn" if generator == "astro" else "each") in "".join(added)
    # VitePress has chunks that no file names, so live gives fewer edits of code.
    unseen = set(review(edited, source.built()).comparison.changes) ^ set(found.comparison.changes)
    assert {change.edit.kind for change in unseen} <= ({"code"} if generator == "vitepress" else set())
    assert not found.verdict.judged and not found.comparison.not_compared


@pytest.mark.parametrize("has_sitemap", [True, False])
def test_a_dropped_page_is_found_and_fails_inspect(live, folder, has_sitemap):
    Source("hugo").build_into(live.root, live.url)
    if not has_sitemap:
        (live.root / "sitemap.xml").unlink()
    live.serve()
    dist = shutil.copytree(live.root, folder / "dist")
    shutil.rmtree(dist / "posts/tides")
    said = cli("diff", dist, "--base", live.url).stdout
    assert "Dropped page /posts/tides/" in said and "the link to /posts/tides/ leads nowhere" in said
    assert ("it has no sitemap" in said) != has_sitemap
    assert "/posts/tides/ is live now" in cli("inspect", dist, "--base", live.url, expect=6).stdout


def test_links_are_followed_only_where_there_is_no_sitemap(live, folder, monkeypatch):
    write_files(live.root, SITE)
    live.serve()
    dist = write_files(folder / "dist", {name: SITE[name] for name in SITE if not name.startswith("old/")})
    assert gone(review(dist, live.url)) == ["/old/deep/", "/old/"]
    with monkeypatch.context() as patched:
        patched.setattr(live_copy, "MOST_OTHER_PATHS", 5)
        assert review(dist, live.url).comparison.not_compared == {"past the limit of 5 paths": ["/old/deep/"]}
    index = "<sitemapindex><sitemap><loc>https://site.example/pages.xml</loc></sitemap></sitemapindex>"
    pages = "<urlset><url><loc>https://site.example/old/</loc></url></urlset>"
    write_files(
        live.root, {"robots.txt": "Sitemap: https://site.example/a.xml", "a.xml": index, "pages.xml": pages}
    )
    assert gone(review(dist, live.url)) == ["/old/"]


@pytest.mark.parametrize(
    ("server", "said"), [("charset windows-1251;", "Цена: [-да-]{+нет+}"), ("", "could not be decoded")]
)
def test_a_page_is_read_in_the_charset_that_live_gives(live, folder, server, said):
    write_files(live.root, {"index.html": "<p>Цена: да".encode("cp1251")})
    live.serve(server)
    dist = write_files(folder / "dist", {"index.html": "<p>Цена: нет".encode("cp1251")})
    assert said in "\n".join(review(dist, live.url).lines())


def test_clean_urls_are_found_out(live, folder):
    Source("vitepress").build_into(live.root)
    live.serve(CLEAN_URLS)
    dist = shutil.copytree(live.root, folder / "dist")
    assert_unchanged(review(dist, live.url))
    write_files(dist, {"a.html": page('<a href="/b">B</a>'), "b.html": page('<a href="/c">C</a>')})
    assert [one.finding.subject for one in review(dist, live.url).verdict.judged] == ["/c"]
    (dist / "guide/tides.html").unlink()
    assert gone(review(dist, live.url)) == ["/guide/tides"]


@pytest.mark.parametrize(
    "unknown",
    [
        "try_files $uri $uri/ /index.html;",
        "error_page 404 = @other;",
        "error_page 404 =302 $scheme://$http_host/;",
        "error_page 404 =403 /about.html;",
    ],
)
def test_what_live_says_of_any_path_is_no_file(live, folder, unknown):
    write_files(live.root, SITE | {"about.html": page('<a href="/nowhere/">Broken</a>')})
    live.serve(
        f"location / {{ {unknown} }} location @other {{ default_type text/html; return 200 'No $uri'; }}"
    )
    dist = shutil.copytree(live.root, folder / "dist")
    assert_unchanged(review(dist, live.url))
    write_files(dist, {"new.html": page("News"), "new.css": "", "index.html": SITE["index.html"] + "More"})
    found = review(dist, live.url).comparison
    assert [one.path for one in found.new_pages] == ["/new.html"] and found.changed_pages == 1
    assert found.files == {"New files": ["new.css"]} and not found.not_compared


def test_a_rate_limit_slows_it_down_and_loses_nothing(live):
    Source("hugo").build_into(live.root)
    live.serve(
        "limit_req zone=all burst=2 nodelay; limit_req_status 429;",
        "limit_req_zone all zone=all:1m rate=15r/s;",
    )
    assert_unchanged(review(Source("hugo").built(), live.url))
    refused = sum(line.startswith("429") for line in live.log())
    assert 0 < refused < len(live.log()) - refused


def test_no_other_host_is_asked_and_what_was_not_read_is_said(live, folder):
    asked = []
    with serving(lambda request: asked.append(request) or Reply(200)) as other:
        links = f'<script src="http://{other}/a.js"></script><a href="http://{other}/b/">B</a>'
        links += '<a href="/go">Go</a>'
        write_files(live.root, SITE | {"index.html": page(links), "CNAME": "site.example"})
        write_files(live.root, {"robots.txt": f"Sitemap: http://{other}/map.xml"})
        live.serve(
            f"""location ~ ^/(about|go|away/) {{ return 301 http://{other}$uri; }}
            location = /logo.svg {{ return 403; }} location = /CNAME {{ return 404; }}"""
        )
        found = review(live.root, live.url)
        assert found.comparison.not_compared == {
            "live answers 403": ["/logo.svg"],
            "live redirects it": ["/about.html"],
        }
        assert "CNAME" in found.lines()[-1] and not found.comparison.files
        with pytest.raises(BadInput, match=f"redirects to http://{other}/away/"):
            review(live.root, live.url + "/away")
    assert not asked


def test_a_site_under_a_path_is_read_there_alone(live, folder):
    site = {
        "index.html": page('<a href="/docs/a/">A</a> <a href="/shop/">Shop</a>'),
        "a/index.html": page("A"),
    }
    write_files(live.root / "docs", site)
    write_files(live.root, {"shop/index.html": page("Shop"), "blog/index.html": page("Blog")})
    live.serve()
    assert_unchanged(review(live.root / "docs", f"{live.url}/docs/"))
    assert all(" /docs/" in line for line in live.log())
    dist = write_files(folder / "dist", {"index.html": page('<a href="/blog/">B</a> <a href="/none/">N</a>')})
    found = review(dist, f"{live.url}/docs")
    assert gone(found) == ["/docs/a/"]
    assert [one.finding.subject for one in found.verdict.judged if one.finding.kind == "broken_link"] == [
        "/none/"
    ]
    with pytest.raises(BadInput, match="serves none of the build's files"):
        review(dist, f"{live.url}/manual")


def as_netlify(text):
    notice = "\n<!-- This site is hosted on Netlify. Anyone can build\n  one. -->"
    text = text.replace('"utf-8">', f'"utf-8">{notice}\n<meta name="hosting-provider" content="Netlify">')
    text = re.sub(r'<a href="([^":]*)\.html">', lambda link: f"<a href='{link[1].lower()}'>", text)
    text = text.replace(
        '<form name="hi" data-netlify="true">',
        "<form name='hi'><input type='hidden' name='form-name' value='hi' />",
    )
    drawer = '<div data-netlify-deploy-id="1f">\n  <script async src="/.netlify/scripts/cdp">'
    text = text.replace("</body>", drawer + "</script>\n</div>\n</body>")
    return text + '\n<script async src="/.netlify/scripts/hud?variant=public"></script>\n'


def as_vercel(text):
    toolbar = "https://vercel.live/_next-live/feedback/feedback.js"
    return f'{text}<script async data-deployment-id="dpl_1" src="{toolbar}"></script>'


def adding(origin, edit, headers):
    def answer(request):
        status, sent, body = get(origin, request.path)
        body = edit(body.decode()).encode() if sent.get_content_type() == "text/html" else body
        return Reply(status, body, {"Content-Type": sent["Content-Type"], **headers})

    return serving(answer)


@pytest.mark.parametrize("host", ["cloudflare", "netlify", "vercel"])
def test_what_a_host_adds_is_no_change_and_hides_none(live, folder, host):
    contact = (
        '<a href="/Team.html">Team</a> <a href="mailto:ann@example.org">ann@example.org</a> We sail boats.'
    )
    contact += '<form name="hi" data-netlify="true"></form>'
    Source("hugo").build_into(live.root)
    write_files(
        live.root, {"contact.html": page(contact), "Team.html": page("Us"), "robots.txt": "User-agent: *\n"}
    )
    live.serve()
    front = {
        "cloudflare": cloudflare.proxy(live.url, {}),
        "netlify": adding(live.url, as_netlify, {"X-NF-Request-ID": "1"}),
        "vercel": adding(live.url, as_vercel, {}),
    }
    dist = shutil.copytree(live.root, folder / "dist")
    with front[host] as address:
        url = "http://" + address.removeprefix("http://")
        assert get(url, "/contact.html").body.decode() != page(contact)
        assert_unchanged(review(dist, url))
        write_files(dist, {"contact.html": page(contact.replace("boats", "ships"))})
        [change] = review(dist, url).comparison.changes
        assert "boats" in change.edit.removed and "ships" in change.edit.added


def test_a_live_site_that_does_not_answer_is_not_called_unchanged(live, folder):
    dist = write_files(live.root, SITE | {f"{number}.txt": "" for number in range(20)})
    live.serve(r"location ~ \.txt$ { return 503; } location /locked/ { return 401; }")
    rules = f"""name = "a"
        site = {{ dir = "live", live_url = "{live.url}" }}
        {DEPLOY}
        verify.patience = 0
    """
    write_files(folder, {"release.toml": rules})
    with pytest.raises(Transient, match="12 paths in all have got no answer"):
        review(dist, live.url, rules=folder / "release.toml")
    with pytest.raises(Transient, match="answers 401"):
        review(dist, f"{live.url}/locked")


def test_an_archive_is_a_base_with_or_without_its_release_file(folder):
    rules = f"""name = "a"
        site = {{ dir = "old", live_url = "https://site.example" }}
        {DEPLOY}
        mappings.file = "moves.csv"
    """
    write_files(folder, {"release.toml": rules, "moves.csv": "source,target\n/a,/about.html\n"})
    write_files(folder / "old", SITE)
    cli("pack", folder / "release.toml", "--output", folder / "site.zip")
    dist = write_files(folder / "dist", SITE | {"about.html": page("We sail ships.")})
    write_files(folder, {"moves.csv": "source,target\n/b,/about.html\n"})
    assert [change.edit.kind for change in review(dist, folder / "site.zip").comparison.changes] == ["text"]
    found = review(dist, folder / "site.zip", rules=folder / "release.toml")
    assert sorted(change.edit.kind for change in found.comparison.changes) == ["redirect", "redirect", "text"]
    with pytest.raises(BadInput, match="not an archive"):
        review(dist, folder / "moves.csv")


def outside_code(markdown):
    return re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", markdown)


def test_in_markdown_a_pages_text_stays_text_and_fits_a_comment(folder):
    words = "@octocat #12 &lt;img src=x&gt; ````` [a](http://b.test) " + "`" * 99
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    hosts = "".join(f'<script src="https://{"é" * 40}{number}.test/a.js"></script>' for number in range(2000))
    edits = {
        "about.html": page(words),
        "@all.html": page(f'{secret} <img src="/{secret}.png">'),
        "old/index.html": page(hosts),
    }
    old, dist = write_files(folder / "old", SITE), write_files(folder / "dist", SITE | edits)
    markdown = cli("diff", dist, "--base", old, "--markdown").stdout
    assert "too long for a comment" in markdown and len(markdown.encode()) < 61_000
    write_files(dist, {"old/index.html": SITE["old/index.html"]})
    markdown = cli("diff", dist, "--base", old, "--markdown").stdout
    assert "@octocat" in markdown and secret not in markdown
    assert not set("@<`[") & set(outside_code(markdown))


@pytest.mark.browser
def test_the_page_has_pictures_and_json_has_the_changes(live, folder):
    write_files(live.root, SITE)
    live.serve()
    dist = write_files(folder / "dist", SITE | {"about.html": page("We sail ships.")})
    found = json.loads(cli("diff", dist, "--base", live.url, "--json", "--html", folder / "page.html").stdout)
    assert found["changed_pages"] == 1 and not (
        found["blocked"] or found["needs_person"] or found["findings"]
    )
    html = (folder / "page.html").read_text()
    assert (
        "<ins>ships" in html
        and 'src="data:image/' in html
        and "ships" in (folder / "review.diff").read_text()
    )


def test_bad_arguments_name_the_way_out(folder):
    dist = write_files(folder / "dist", SITE)
    assert "--base https://" in cli("diff", dist, expect=2).stderr
    assert "starts with https://" in cli("diff", dist, "--base", "example.org", expect=2).stderr
    assert "would ship" in cli("diff", dist, "--base", dist, "--html", dist / "a.html", expect=2).stderr
