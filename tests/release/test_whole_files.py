"""Files of Netlify, Cloudflare Pages, Vercel and nginx, taken as they are."""

import json
import re

import pytest

from runner.checks.guard.guard import Guard
from runner.release.reading import read_release
from runner.release.routing.router import Router
from runner.targets.nginx import limits
from tests.release.projects import MEDIA, RELEASE_TOML, assert_refusals, inputs_of, project, refusals

SITE = {
    f"dist/{name}": name for name in ("app/index.html", "app/m.js", "fr/404.html", "gone.html", "notes.txt")
}
ALIASES = 'aliases = ["https://Old.example/"]'


def read(folder, files, settings="", site=ALIASES):
    listed = json.dumps([name for name in files if not name.startswith("dist/")])
    return inputs_of(folder, {**SITE, **files}, f"[mappings]\nfile = {listed}\n{settings}", site)


def answers(inputs, *requests):
    router = Router(inputs.release)
    found = (router.answer(*([one] if isinstance(one, str) else one)) for one in requests)
    return [(answer.status, answer.location or answer.file) for answer in found]


def test_every_kind_of_netlify_rule(tmp_path):
    text = """
/docs/:lang/setup.html   /docs/:lang/install.html   301
/:lang/start             /:lang/guide/
/fr/*                    /fr/404.html               404
/retired/*               /gone.html                 410
/app/*                   /app/index.html            200
/notes.txt               /notes.txt                 200!
/shop id=:id             /products/:id              301
https://old.example/*    https://www.example.org/:splat  301!
"""
    expected = {
        "/docs/de/setup.html": (301, "/docs/de/install.html"),
        "/fr/start/": (301, "/fr/guide/"),
        "/fr/x": (404, "fr/404.html"),
        "/retired/a/b": (410, "gone.html"),
        "/app/a": (200, "app/index.html"),
        "/app/m.js": (200, "app/m.js"),
        "/notes.txt": (200, "notes.txt"),
        ("/shop", "id=7"): (301, "/products/7"),
        "/shop": (404, None),
        ("/a", "b", "old.example"): (301, "https://www.example.org/a?b"),
    }
    assert answers(read(tmp_path, {"_REDIRECTS": text}), *expected) == list(expected.values())


def test_plain_redirects_stay_mappings_among_other_rules(tmp_path):
    text = "https://old.example/* https://www.example.org/:splat 301!\n"
    text += "/a /b\n/blog/* /posts/:splat\n/* /gone.html 404\n"
    release = read(tmp_path, {"_redirects": text}).release
    assert [row.source for row in release.mappings] == ["/a", "/blog/*"]
    assert [(rule.name, rule.early) for rule in release.rules] == [("old.example/*", True), ("/*", False)]


def test_a_file_means_what_it_meant_on_its_old_host(tmp_path):
    files = {"_redirects": "/a /b\n/notes.txt /b\n/blog* /posts/:splat\n"}
    asked = ("/a/", "/notes.txt", "/blog/a")
    assert answers(read(tmp_path, files), *asked) == [(301, "/b"), (200, "notes.txt"), (301, "/posts/a")]
    cloudflare = read(tmp_path, files, 'old_host = "cloudflare"')
    assert answers(cloudflare, *asked) == [(404, None), (302, "/b"), (302, "/posts/a")]


def test_a_site_on_cloudflare_has_cloudflares_files_unless_they_show_or_it_says_otherwise(tmp_path):
    def on_cloudflare(redirects, settings=""):
        deploy = '[deploy]\ntarget = "cloudflare"\naccount = "a1"\nworker = "blog"\n[mappings]\n'
        text = RELEASE_TOML.partition("[deploy]")[0] + deploy + settings
        return inputs_of(tmp_path, {"release.toml": text, "dist/_redirects": redirects})

    assert answers(on_cloudflare("/a /b"), "/a", "/a/") == [(302, "/b"), (404, None)]
    assert_refusals(
        refusals(tmp_path, on_cloudflare, "/a /b 301!"), ("dist/_redirects:1", 'old_host = "netlify"')
    )
    assert answers(on_cloudflare("/a /b 301!", 'old_host = "netlify"'), "/a/") == [(301, "/b")]
    assert answers(on_cloudflare("/a /b 301!", 'old_host = "cloudflare"'), "/a") == [(404, None)]


def test_dead_rules_and_other_domains_are_set_aside_by_name(tmp_path):
    text = """/docs/* /manual/:splat 301
/docs/a /b 301
/*.php /:splat 301
/a#part /b 301
https://other.example/* /x 301 Country=nz
http://www.example.org/* https://www.example.org/:splat 301!
/gone.html /b 301
---
"""
    inputs = read(tmp_path, {"_redirects": text})
    assert [row.source for row in inputs.release.mappings] == ["/docs/*"]
    assert answers(inputs, "/gone.html", "/a.php") == [(200, "gone.html"), (404, None)]
    assert [note.removeprefix("Rules set aside, since ") for note in inputs.notes] == [
        "a file answers at their path, and they are not forced (1): /gone.html (_redirects:7)",
        "an earlier rule always matches first (1): /docs/a (_redirects:2)",
        "other.example is not in site.aliases (1): https://other.example/* (_redirects:5)",
        "sending visitors to HTTPS is the server's job (1): http://www.example.org/* (_redirects:6)",
        "the old host could not read them either (1): --- (_redirects:8)",
        "the old host never matched such a source (2): /*.php (_redirects:3), /a#part (_redirects:4)",
    ]


def test_what_cannot_be_honoured_is_one_report_and_its_remedy_works(tmp_path):
    files = {
        "_redirects": "/api/* https://api.example/:splat 200\n/ /de/ 302 Language=de\n"
        "/ /en/ 302!\n/x /x 301!\n",
        "netlify.toml": '[[redirects]]\nfrom = "/f"\nto = "/.netlify/functions/f"\nstatus = 200\n'
        '[[redirects]]\nfrom = "/admin"\nto = "/a"\nconditions = {Role = ["admin"]}\n',
        "vercel.json": '{"redirects": [{"source": "/h", "destination": "/", "has": [{"type": "cookie"}]}]}',
        "_headers": "/private/*\n  Basic-Auth: me:hunter2\n  X-A: 1\n",
    }
    found = refusals(tmp_path, read, tmp_path, files)
    assert_refusals(
        found,
        ("_redirects:1", "proxy"),
        ("_redirects:2", "condition Language"),
        ("_redirects:4", "loop"),
        ("netlify.toml:1", "function"),
        ("netlify.toml:5", "condition Role"),
        ("vercel.json:1", "has or missing"),
        ("_headers:2", "password"),
    )
    assert "hunter2" not in "".join(found)

    entries = [re.search(r"\{ source.*\}", error)[0].replace("...", "moved") for error in found]
    inputs = read(tmp_path, files, f"set_aside = [{', '.join(entries)}]")
    assert answers(inputs, "/", "/x", "/api/a") == [(302, "/en/"), (404, None), (404, None)]
    assert [rule.headers for rule in inputs.release.headers] == [(("X-A", "1"),)]
    assert len(inputs.whole_notes["Rules set aside by mappings.set_aside (moved)"]) == 7


def test_an_entry_that_sets_nothing_aside_is_noted(tmp_path):
    inputs = read(tmp_path, {"m.csv": "/a,/b\n"}, 'set_aside = [{source = "/c", reason = "old"}]')
    assert inputs.notes == ["Entries of mappings.set_aside that name no rule (1): /c"]


def test_a_file_with_no_readable_line_is_refused(tmp_path):
    assert_refusals(refusals(tmp_path, read, tmp_path, {"_redirects": "/a,/b\n/c,/d\n"}), ("_redirects:1",))


def test_a_splat_spares_its_own_target(tmp_path):
    inputs = read(tmp_path, {"_redirects": "/* /app/:splat 302!\n"})
    expected = [(302, "/app/m.js"), (200, "app/m.js"), (404, None)]
    assert answers(inputs, "/m.js", "/app/m.js", "/app/none") == expected


def test_a_rule_that_loops_only_where_no_file_answers_is_accepted(tmp_path):
    inputs = read(tmp_path, {"_redirects": "/* /:splat/m.js 302\n"})
    assert inputs.notes == ["Redirects that loop where no file answers, as on the old host (1): /*"]


def test_the_builds_own_files_are_applied_and_not_published(tmp_path):
    files = {
        "dist/_redirects": "/a /b\n",
        "dist/_Headers": "/*\n  X-A: 1\n  x-a: 2\n",
        "m.csv": "/c/*,/d\n/c/e,/f\n",
        "netlify.toml": '[[redirects]]\nfrom = "/*"\nto = "/app/"\nstatus = 200\n',
    }
    inputs = read(tmp_path, files)
    assert answers(inputs, "/a", "/c/e", "/_redirects") == [(301, "/b"), (308, "/f"), (200, "app/index.html")]
    assert Router(inputs.release).answer("/").headers == (("X-A", "1, 2"),)
    assert not {"_redirects", "_Headers"} & set(inputs.release.site)


def test_cloudflares_headers_add_up_and_can_be_taken_back(tmp_path):
    text = "/*\n  X-A: 1\n  X-B: 1\n/app/*\n  X-A: 2\n  ! X-B\n  Server: mine\n"
    inputs = read(tmp_path, {"_headers": text}, 'old_host = "cloudflare"')
    assert Router(inputs.release).answer("/app/m.js").headers == (("X-A", "1, 2"),)
    assert inputs.notes == ["Rules set aside, since only the server may set Server (1): /app/* (_headers:7)"]


@pytest.mark.parametrize(
    "text",
    [
        '/a\t/b;\n/c/d\t/e;\n"/q?id=1"\t/r;\n~^/n/(\\d+)$\t/news/$1;\n/n/1\t/first;\n',
        '# old\nmap $request_uri $new {\n  default "";\n  /a /b; \'/c/d\' "/e" ; # both\n'
        "  ~^/n/(?<id>[0-9]+) /news/${id};\n  /q?id=1 /r;\n  /n/1 /first;\n}\n",
    ],
)
def test_nginx_maps(tmp_path, text):
    asked = ("/a", "/c/d", ("/q", "id=1"), "/n/1", "/n/12")
    expected = [(301, target) for target in ("/b", "/e", "/r", "/first", "/news/12")]
    assert answers(read(tmp_path, {"old.txt": text}, ""), *asked) == expected


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("/((?:a+)+)b", "nested"),
        ("/:p(.*a)*", "separator"),
        ("/(.*)a(.*)b(.*)c(.*)d", "limit"),
        ("/b" + "{a}?" * 40, "limit"),
        (f"/({'a?' * 40}{'a' * 40})", "limit"),
        ("/(\\bx)", "read differently"),
        ("/((?<=a)b)", "read differently"),
        ("/*", "not a pattern that Vercel accepts"),
    ],
)
def test_expressions_that_servers_could_not_share(tmp_path, source, phrase):
    text = json.dumps({"redirects": [{"source": source, "destination": "https://other.example/"}]})
    assert_refusals(refusals(tmp_path, read, tmp_path, {"vercel.json": text}), ("vercel.json:1", phrase))


def test_a_rule_for_the_live_host_does_not_hide_its_neighbour_for_an_alias(tmp_path):
    inputs = read(tmp_path, {"_redirects": "https://www.example.org/a /b\nhttps://old.example/a /c\n"})
    assert answers(inputs, "/a", ("/a", "", "old.example")) == [(301, "/b"), (301, "/c")]


def test_the_guard_reads_rules_and_headers_that_are_no_longer_files(tmp_path):
    files = {"dist/_headers": "/*\n  X-Note: DRAFT\n", "dist/_redirects": "/:a/b /DRAFT/:a\n"}
    settings = '[[guard.patterns]]\nname = "draft"\nregex = "DRAFT"\n'
    config = project(tmp_path, files, settings)
    [error] = Guard(config).scan_release(read_release(config).release).errors
    assert [line.partition(":")[0] for line in error.cause.splitlines()] == [
        "the redirect from /*",
        "the redirect from /",
    ]


def test_a_site_under_a_path_keeps_to_it(tmp_path):
    files = {**SITE, "_redirects": "/docs/a /docs/b 301\n/shop /b 301\n/* /docs/app/ 200\n"}
    toml = """name = "docs"
        site = {dir = "dist", live_url = "https://example.org/docs/"}
        mappings = {file = "_redirects"}
        deploy = {target = "nginx", root = "www", preview_url = "http://127.0.0.1:8081", reload = ["true"]}"""
    inputs = inputs_of(tmp_path, {**files, "release.toml": toml})
    expected = [(301, "/docs/b"), (200, "notes.txt"), (200, "app/index.html"), (0, None)]
    assert answers(inputs, "/docs/a", "/docs/notes.txt", "/docs/x", "/shop") == expected
    assert "Rules set aside, since they are outside /docs/ (1): /shop (_redirects:2)" in inputs.notes

    outside = {"release.toml": toml + MEDIA + 'site_path = "/assets"', "media/a.png": ""}
    assert_refusals(refusals(tmp_path, inputs_of, tmp_path, outside), ("release.toml:9", "outside /docs/"))


def test_a_title_above_a_map_does_not_turn_it_into_csv(tmp_path):
    found = refusals(tmp_path, read, tmp_path, {"old.txt": "Old pages\n/a\t/b;\n"})
    assert_refusals(found, ("old.txt:1", "not a row of an nginx map"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", "/a,/notes.txt\n/b,../notes.txt\n"),
        ("r.map", "/a /notes.txt;\n/b?x=1 mailto:jo@example.org;\n"),
        (
            "vercel.json",
            '{"redirects": [{"source": "/a", "destination": "/notes.txt"},\n'
            '{"source": "/b", "destination": "mailto:jo@example.org"}]}',
        ),
    ],
)
def test_only_netlifys_files_have_their_unreadable_lines_set_aside(tmp_path, name, text):
    found = refusals(tmp_path, read, tmp_path, {"_redirects": "/c /notes.txt\n", name: text})
    assert_refusals(found, (f"{name}:2", "neither a path"))


def test_header_lines_that_netlify_passed_over_do_not_refuse_the_file(tmp_path):
    inputs = read(tmp_path, {"_headers": "X-Early: 1\n/*\n  X-Empty:\n  X-A: a\tb\xa0c\n"})
    assert Router(inputs.release).answer("/").headers == (("X-A", "a\tb\xa0c"),)
    assert "X-Early (_headers:1), X-Empty (_headers:3)" in "".join(inputs.notes)


def test_one_header_is_set_aside_as_the_remedy_says(tmp_path):
    files = {"_headers": "/*\n  ETag: x\n  X-A: 1\n"}
    [refusal] = limits.check(read(tmp_path, files).release)
    inputs = read(tmp_path, files, f"set_aside = [{re.search('{.*}', refusal.remedy)[0]}]\n")
    assert limits.check(inputs.release) == []
    assert Router(inputs.release).answer("/").headers == (("X-A", "1"),)
    assert "name no rule" not in "".join(inputs.notes)
