import csv
import gzip
import io
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.release import urls
from runner.release.url_lists import read_keep
from runner.system.errors import RunnerError
from tests.checks.sweep.test_judge import sitemap
from tests.checks.sweep.world import LIVE
from tests.support.sites import write_files

BOTH = ["/a", "/b?x=1&y=2"]
URLSET = f"""
<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="http://example.org/image">
  <url><loc> {LIVE}/a </loc><image:image><image:loc>https://cdn.test/a.png</image:loc></image:image></url>
  <url><lastmod>2024-01-01</lastmod><loc><![CDATA[{LIVE}/b?x=1&y=2]]></loc></url>
</urlset>"""
FORMS = {
    "plain.txt": "/a\n/b?x=1&y=2\n/a",
    "typed.txt": f"\ufeff# kept\r\n\r\n  /a#top  # why\r\n{LIVE}/b?x=1&y=2\r\n",
    "old-mac.txt": "/a\r/b?x=1&y=2\r",
    "spellings.txt": "HTTP://Site.test/a\nhttps://www.site.test:443/b?x=1&y=2",
    "old-domain.txt": "https://old.test/a\nhttps://old.test/b?x=1&y=2",
    "titled.txt": "Pages to keep\n\nURL\n/a\n/b?x=1&y=2",
    "export.csv": f'Top pages,Clicks\n{LIVE}/a,"1,200"\n{LIVE}/b?x=1&y=2,3\n',
    "semicolons.csv": "Report 2024;;\n;;\nHits;Referrer;Page\n1,5;/r;/a\n;;\n2;/r; /b?x=1&y=2\n",
    "tabs.tsv": "/a\t1\n/b?x=1&y=2\t2\n",
    "no-header.csv": "/a,1\n/b?x=1&y=2,2\n",
    "two-lines.csv": 'url,note\n/a,"one\ntwo"\n/b?x=1&y=2,\n',
    "sitemap.xml": URLSET,
    "sitemap.xml.gz": gzip.compress(URLSET.encode()),
    "list.txt.gz": gzip.compress(b"/a\n/b?x=1&y=2"),
}
REFUSED = {
    "typo.txt": ("/a\nabout/team\n", 2, "is not a URL"),
    "first-typo.txt": ("about/team\n/a\n", 1, "is not a URL"),
    "quote.csv": ('url,note\n/a,"one\n/b,two\n', 2, "quote"),
    "empty.txt": ("", 1, "lists no URL"),
    "latin.txt": (b"/a\n/caf\xe9", 2, "not UTF-8"),
    "wide.txt": ("/a\n".encode("utf-16"), 1, "not UTF-8"),
    "hosts.txt": (f"{LIVE}/a\nhttps://cdn.test/b", 2, "is not the live site"),
    "host.txt": ("/a\nhttps://[x/b", 2, "not a valid host"),
    "cut.xml": ("<urlset>\n<url>", 2, "not well-formed"),
    "page.xml": ("<html></html>", 1, "not a sitemap"),
    "entity.xml": ('<!DOCTYPE a [<!ENTITY b "c">]><urlset/>', 1, "declares an XML entity"),
    "cut.gz": (gzip.compress(b"/a\n" * 99)[:-9], 1, "damaged gzip"),
    "index.xml": (sitemap(f"{LIVE}/none.xml", index=True), 1, "is not beside this index"),
}
PAST_THE_LIMITS = {
    "unpacked size": (lambda: gzip.compress(bytes(10_000_000), 1) * 200, "limit of 64 MB"),
    "size": (lambda: b"/" * 65_000_000, "limit of 64 MB"),
    "line length": (lambda: b"/" * 60_000_000, "limit of 16,000 characters"),
    "lines": (lambda: b"/\n" * 30_000_000, "limit of 2,000,000 lines"),
    "URL length": (lambda: sitemap("/" * 60_000_000), "limit of 16,000 characters"),
    "element depth": (lambda: b"<urlset>" + b"<a>" * 10_000_000, "limit of 32"),
    "children": (lambda: sitemap(*range(10_001), index=True), "10,000 files"),
}
TARGETS = st.lists(st.from_regex(r"/[a-zé中%/,;&<'=?:.-]{0,12}", fullmatch=True), min_size=1)


def read(folder, name, content):
    return read_keep([write_files(folder, {name: content}) / name], LIVE)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_list(tmp_path, name):
    assert read(tmp_path, name, FORMS[name]) == BOTH


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_file_line_and_cause(tmp_path, name):
    content, line, cause = REFUSED[name]
    with pytest.raises(RunnerError, match=f"^{tmp_path / name}:{line}: .*{cause}") as raised:
        read(tmp_path, name, content)
    assert raised.value.exit_code == 2


def test_all_errors_come_at_once(tmp_path):
    write_files(tmp_path, {"a.txt": "/a\nb/\nc/\n"})
    with pytest.raises(RunnerError) as raised:
        read_keep([tmp_path / "a.txt", tmp_path / "none.txt"], LIVE)
    assert len(raised.value.errors) == 3


def test_an_index_is_read_from_the_files_beside_it_even_in_a_circle(tmp_path):
    write_files(tmp_path, {"1.xml": sitemap("/a"), "2.xml.gz": gzip.compress(sitemap("/b"))})
    index = sitemap(f"{LIVE}/maps/1.xml.gz", f"{LIVE}/2.xml", f"{LIVE}/index.xml", index=True)
    assert read(tmp_path, "index.xml", index) == ["/a", "/b"]


def test_indexes_may_not_nest_without_end(tmp_path):
    write_files(tmp_path, {f"{n}.xml": sitemap(f"/{n + 1}.xml", index=True) for n in range(9)})
    with pytest.raises(RunnerError, match="limit of 4 levels"):
        read_keep([tmp_path / "0.xml"], LIVE)


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_past_a_limit_the_refusal_comes_under_a_memory_cap(tmp_path, capped, name):
    make, cause = PAST_THE_LIMITS[name]
    (tmp_path / "list").write_bytes(make())
    code = """
import pathlib, sys
from runner.system.errors import BadInput
from runner.release.url_lists import read_keep
try:
    read_keep([pathlib.Path(sys.argv[1])], "https://site.test")
except BadInput as error:
    print(error)"""
    assert cause in capped(code, tmp_path / "list")
    (tmp_path / "list").unlink()


@given(TARGETS, st.sampled_from(["", LIVE]), st.sampled_from(",;\t"))
def test_what_is_written_is_read_back(tmp_path, targets, host, separator):
    listed, table = [host + target for target in targets], io.StringIO()
    csv.writer(table, delimiter=separator).writerows([("Hits", "URL"), *enumerate(listed)])
    forms = {"a.txt": "\n".join(listed), "a.csv": table.getvalue(), "a.xml": sitemap(*map(escape, listed))}
    for name, content in forms.items():
        assert read(tmp_path, name, content) == sorted(set(targets))


PIECES = [*'/,;\t\n\r"#[ é\0', "https://", "a", "URL", "<urlset>", "<url><loc>", "</loc></url>", "</urlset>"]


@given(st.binary() | st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["a.txt", "a.csv"]))
def test_any_file_gives_paths_or_a_refusal(tmp_path, content, name):
    with suppress(RunnerError):
        assert all(target.startswith("/") for target in read(tmp_path, name, content))


@given(st.text())
def test_a_spelling_for_the_wire_is_printable_ascii_and_stable(text):
    sent = urls.sendable(text)
    assert all("!" <= character <= "~" for character in sent)
    assert urls.sendable(sent) == sent
