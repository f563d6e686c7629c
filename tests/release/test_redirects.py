import json

import pytest

from tests.release.projects import assert_refusals, refusals, rows_of, with_redirects

ROWS = [("/a", "/b", 308), ("/c,d", "https://other.example/e;f", 308)]
OTHER = "https://other.example/e;f"


def errors_of(folder, name, text):
    return refusals(folder, rows_of, folder, name, text)


def vercel_json(*redirects, **others):
    """Rule N is on line N + 1."""
    rules = ",\n".join(map(json.dumps, redirects))
    return (
        f'{{"redirects": [\n{rules}\n]'
        + "".join(f',\n"{k}": {json.dumps(v)}' for k, v in others.items())
        + "}"
    )


@pytest.mark.parametrize(
    "text",
    [
        f'source,target\n/a,/b\n"/c,d",{OTHER}\n',
        f'\ufeffsource,target\r\n/a,/b\r\n"/c,d",{OTHER}',
        f'source,target\r/a,/b\r"/c,d",{OTHER}\r',
        f'from;to\n/a;/b\n/c,d;"{OTHER}"\n',
        f'sep=;\nFROM;TO\n/a;/b\n/c,d;"{OTHER}"\n',
        f"Old URL\tNew URL\n/a\t/b\n/c,d\t{OTHER}\n",
        f' Source , Destination \n /a\u00a0, /b \n "/c,d", {OTHER}\u200b\n',
        f'\n,,\nsource,target\n\n/a,/b\n,\n"/c,d",{OTHER}\n,,\n',
        f'Redirects for the move,,\nSite:,https://www.example.org\n\nsource,target\n/a,/b\n"/c,d",{OTHER}\n',
        f'No.,target,owner,source,notes\n#1,/b,web,/a,"two\nlines"\n#2,{OTHER},web,"/c,d",\n',
        f'/a,/b\n"/c,d",{OTHER}\n',
        f"/a\t/b\n/c,d\t{OTHER}\n",
        f'Redirects\n,/a,/b,308,a note\n,"/c,d",{OTHER}\n',
        f'source,target\n# a comment\n/a,/b\nsource,target\n/a,/b\n"/c,d",{OTHER}\n',
        f'source,target,status\nhttps://www.example.org/a,/b,308.0\n"HTTP://WWW.example.org:80/c,d",{OTHER},\n',
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    assert rows_of(tmp_path, "m.csv", text) == ROWS


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("/a, /b", ("/a", "/b", 308)),
        ("/a,b/c.html", ("/a", "/b/c.html", 308)),
        ("a.html,/b", ("/a.html", "/b", 308)),
        ("www.example.org/a,/b", ("/a", "/b", 308)),
        ("https://www.example.org,/b", ("/", "/b", 308)),
        ("/a,/b,301!", ("/a", "/b", 301)),
        ("/a,/b,302 Found", ("/a", "/b", 302)),
        ("/a,/b?x=1&y=2#top", ("/a", "/b?x=1&y=2#top", 308)),
        ("/a%3Fb%2520,/b", ("/a?b%20", "/b", 308)),
        ("/旧 页,/新 页%20%", ("/旧 页", "/%E6%96%B0%20%E9%A1%B5%20%25", 308)),
        ("/a,HTTPS://Bücher.example/B", ("/a", "https://xn--bcher-kva.example/B", 308)),
        ("/a//b,/c", ("/a/b", "/c", 308)),
        ("/old/*,/new/:splat", ("/old/*", "/new/:splat", 308)),
        ("/Case,/case", ("/Case", "/case", 308)),
    ],
)
def test_a_row_gets_its_evident_meaning(tmp_path, row, expected):
    assert rows_of(tmp_path, "m.csv", f"source,target,status\n{row}\n") == [expected]


def test_every_bad_row_is_named_in_one_go(tmp_path):
    rows = {
        "/a#part,/b": "#fragment",
        "/b?id=1,/c": "has a query",
        "https://other.example/c,/d": "another host",
        "/d/:id,/e": "is a pattern",
        "/e/*/f,/g": "is a pattern",
        "/f,/g,200": "rewrite",
        "/g,/h,404": "not a redirect status",
        "/h,": "target is missing",
        ",/i": "source is missing",
        "/j,other.example/k": "could be a host or a path",
        "/k,../l": "neither a path",
        "/l,javascript:alert(1)": "neither a path",
        "/m,/n/:splat": "the source has no *",
        "/n/*,https://other.example:splat": "a visitor could choose",
        "/o,https://me:pw@other.example/": "password",
        "/p/../q,/r": ".. segment",
        "/q%0A,/r": "control character",
        "/r%FF,/s": "not UTF-8",
        "/s /t": "separated by a space",
        "/t,/u,301,more": "more cells than the header",
        "/.well-known/release-runner.json,/v": "release marker",
        "/two-dots,https://other..example/": "no valid host",
        "/no-address,https://[1.2]/": "no valid host",
        "/u,https://REPLACE_ME/u": "placeholder",
        '/v,"/w': "quote opens here",
    }
    found = errors_of(tmp_path, "m.csv", "\n".join(["source,target,status", *rows, "/y,/z"]))
    assert_refusals(found, *((f"m.csv:{line}", phrase) for line, phrase in enumerate(rows.values(), 2)))


@pytest.mark.parametrize(
    ("text", "line", "phrase"),
    [
        ("Alt,Neu\n/a,/b\n", 1, "neither a rule nor a header"),
        ("from,source,to\n/a,/b,/c\n", 1, "could each be the source"),
        ("/a,/b,c\n", 1, "not a status"),
        ("source,target,regex\n/a,/b,1\n", 2, "cannot be honoured"),
        ("source,target\n/a,/b\n/a,/c\n", 3, "two targets: /c here, and /b on line 2"),
        ("source,target\n/a,/b\nhttps://www.example.org/%61,/c\n", 3, "two targets"),
        ("/a,/b,301\n/a,/b,302\n", 2, "two statuses"),
        ("/a,/a\n", 1, "loop"),
        ("/x,/a\n/a,/b?q#f\n/b,https://www.example.org/a\n", 2, "loop"),
        ("/a/*,/a/b/:splat\n", 1, "loop"),
        ("/*,/index.html\n", 1, "loop"),
        ("".join(f"/{n},/{n + 1}\n" for n in range(21)), 1, "more than 20 hops"),
    ],
)
def test_csv_that_has_no_one_meaning(tmp_path, text, line, phrase):
    assert_refusals(errors_of(tmp_path, "m.csv", text), (f"m.csv:{line}", phrase))


def test_a_status_settles_which_character_separates(tmp_path):
    assert rows_of(tmp_path, "m.csv", "/a,/b;/c;301") == [("/a,/b", "/c", 301)]


def test_a_rule_is_never_taken_for_a_title_or_a_comment(tmp_path):
    assert rows_of(tmp_path, "m.csv", "a,/b\nsource,target\n") == [("/a", "/b", 308)]
    assert rows_of(tmp_path, "m.csv", "id,source,target\n#1,a,/b\n") == [("/a", "/b", 308)]


def test_chains_guesses_and_hidden_files_are_noted_for_the_reviewer(tmp_path):
    inputs = with_redirects(tmp_path, "m.csv", "/a,/b\n/b,c\n/old/,/c\n", {"dist/old/index.html": "old"})
    assert inputs.notes == [
        "Files that a redirect hides (1): /old/",
        "Redirects that take several hops (1): /a",
        "Targets that were given a leading slash (1): /c",
    ]


def test_an_empty_export_is_noted(tmp_path):
    assert with_redirects(tmp_path, "m.csv", "from,to\n").notes == [
        "Redirect files that hold no rule (1): m.csv"
    ]


def test_redirects_file(tmp_path):
    text = """\ufeff# moved\r
/a   /b\r
\t/c\t/d?x=1#top  302  # for now

/e new/e 301!
/blog/first /first 308
/blog/* https://blog.example/:splat 307
https://www.example.org/f /g
/a /b 301
"""
    assert rows_of(tmp_path, "_redirects", text) == [
        ("/a", "/b", 301),
        ("/blog/*", "https://blog.example/:splat", 307),
        ("/blog/first", "/first", 308),
        ("/c", "/d?x=1#top", 302),
        ("/e", "/new/e", 301),
        ("/f", "/g", 301),
    ]


def test_redirects_file_refuses_by_line_what_it_cannot_honour(tmp_path):
    rules = {
        "/app/* https://app.example/ 200": "proxy",
        "/ /de 302 Language=de": "condition Language",
        "/gone /403.html 403": "status 403",
    }
    found = errors_of(tmp_path, "_redirects", "\n".join(["/docs/* /manual/:splat", *rules]))
    assert_refusals(found, *((f"_redirects:{line}", phrase) for line, phrase in enumerate(rules.values(), 2)))


@pytest.mark.parametrize(
    ("line", "phrase"), [("/my page /b", "%20"), ("/c", "target is missing"), ("/d 301", "target is missing")]
)
def test_an_unreadable_line_is_set_aside_as_on_netlify_unless_there_is_no_rule(tmp_path, line, phrase):
    assert_refusals(errors_of(tmp_path, "_redirects", line), ("_redirects:1", phrase))
    [note] = with_redirects(tmp_path, "_redirects", f"/a /b 301\n{line}").notes
    assert "could not read them either" in note and "(_redirects:2)" in note


def test_vercel_json(tmp_path):
    text = vercel_json(
        {"source": "/a", "destination": "/b"},
        {"source": "/c", "destination": "/d", "permanent": False},
        {"source": "/e\\(1\\)", "destination": "/f", "statusCode": 301},
        {"source": "/blog/:path*", "destination": "/news/:path*"},
        {"source": "/docs/(.*)", "destination": "https://docs.example/$1"},
    )
    inputs = with_redirects(tmp_path, "vercel.json", text)
    assert [row[:3] for row in inputs.release.mappings] == [
        ("/a", "/b", 308),
        ("/c", "/d", 307),
        ("/docs/*", "https://docs.example/:splat", 308),
        ("/e(1)", "/f", 301),
    ]
    assert [rule.source for rule in inputs.release.rules] == ["/blog/:path*"] and not inputs.notes


def test_vercel_json_refuses_by_line_what_it_cannot_honour(tmp_path):
    text = vercel_json(
        {"source": "/a", "destination": "/b", "has": [{"type": "host", "value": "a.example"}]},
        {"source": "/post/:", "destination": "/p/"},
        {"source": "/(en|de/c", "destination": "/c"},
        {"source": "/d", "destination": "/e", "permanant": True},
        {"source": "/f"},
        {"source": "/g", "destination": "/h", "permanent": "false"},
        "/i",
        routes=[{"src": "/j", "dest": "/k"}],
    )
    phrases = [
        "condition",
        "pattern",
        "pattern",
        "unknown key",
        "destination is missing",
        "true or",
        "object",
    ]
    assert_refusals(
        errors_of(tmp_path, "vercel.json", text),
        *((f"vercel.json:{line}", phrase) for line, phrase in enumerate(phrases, 2)),
        ("vercel.json:10", "routes cannot be honoured"),
    )


@pytest.mark.parametrize(
    ("text", "line", "phrase"),
    [
        ('{"redirects": [\n// old\n]}', 2, "not valid JSON"),
        ("[]", 1, 'no list named "redirects"'),
        ('{"redirects": [{"source": "/a", "destination": "/b"}],\n"redirects": []}', 2, "also on line 1"),
    ],
)
def test_json_that_would_lose_rules(tmp_path, text, line, phrase):
    assert_refusals(errors_of(tmp_path, "vercel.json", text), (f"vercel.json:{line}", phrase))
