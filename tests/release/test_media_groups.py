"""Under keys = "content", a relative URL in a media file still leads to the file that it names."""

from urllib.parse import quote, urljoin

import pytest

from tests.release.projects import MEDIA, inputs_of

PLAYLIST = (
    '\ufeff#EXTM3U\r\n#EXT-X-MAP:URI="init.mp4"\r\n#EXTINF:4,\r\npart%201.ts?v=2\r\n../../v/720/2.ts\r\n'
)
# A file, its text, and the URLs in it.
CASES = [
    ("v/720/list.m3u8", PLAYLIST, ["init.mp4", "part 1.ts", "../../v/720/2.ts"]),
    ("v/all.M3U8", "#EXTM3U\r720/list.m3u8\r", ["720/list.m3u8"]),
    ("d/film.mpd", '<SegmentTemplate media="$Id$/$Number$.m4s"/>', ["a/1.m4s", "a/2.m4s"]),
    (
        "f/a.css",
        "@import 'b.css'; @import url(c.css); a{src:URL( '../g/x.eot?#i')}",
        ["b.css", "c.css", "../g/x.eot"],
    ),
    ("h/a.html", '<img SRC=a.png><a href="b c.pdf">', ["a.png", "b c.pdf"]),
    ("m/a.gltf", '{"buffers": [{"uri": "a.bin"}]}', ["a.bin"]),
    ("s/a.js", 'import("./b.js")', ["./b.js"]),
    ("t/a.vtt", "WEBVTT\n\n00:00.000 --> 00:05.000\nsprite.jpg#xywh=0,0,9,9\n", ["sprite.jpg"]),
]
FILES = {
    **{urljoin("/" + name, url)[1:]: url for name, _, urls in CASES for url in urls},
    **{name: text for name, text, _ in CASES},
    "v/poster.jpg": "alone",
    "prose.html": "<p>See v/poster.jpg</p>",
}


def objects_of(folder, files):
    media = {f"media/{name}": text for name, text in files.items()}
    return {item.path: item for item in inputs_of(folder, media, MEDIA + 'keys = "content"').release.media}


@pytest.mark.parametrize(("name", "urls"), [(name, urls) for name, _, urls in CASES])
def test_a_relative_url_leads_to_the_object_that_it_names(tmp_path, name, urls):
    objects = objects_of(tmp_path, FILES)
    for url in urls:
        assert urljoin(objects[name].url, quote(url)) == objects[urljoin("/" + name, url)[1:]].url


def test_a_changed_segment_gives_its_group_new_keys_and_no_other_file(tmp_path):
    before = objects_of(tmp_path, FILES)
    after = objects_of(tmp_path, {**FILES, "v/720/2.ts": "cut again"})
    moved = {path for path in before if before[path].key != after[path].key}
    assert moved == {path for path in FILES if path.startswith("v/")} - {"v/poster.jpg"}
    assert after["v/poster.jpg"].key == f"v/{after['v/poster.jpg'].sha256[:16]}/poster.jpg"
