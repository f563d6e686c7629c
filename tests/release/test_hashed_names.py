import base64
import hashlib

import pytest

from runner.release.files.hashed_names import is_hashed_asset, without_hash

HASHED = """
    assets/index-BX3kq9_a.js assets/About-D-x1bQ0z.css assets/logo-CHdo91hT.svg assets/index.4f9a1c2e.js
    assets/guide_start.md.Cq0xY-1b.lean.js assets/chunks/framework.BZemHgQ6.js
    assets/inter-roman-latin.Di8DUHzh.woff2 assets/index-BX3kq9_a.js.map assets/index-BX3kq9_a.js.gz
    css/main.min.0c1f5e0a7b3d9e210c1f5e0a7b3d9e210c1f5e0a7b3d9e210c1f5e0a7b3d9e21.css
    posts/a/photo_hu_8c1f5e0a7b3d9e21.webp photo_hu3d03a01dcc18bc5be0e67db3d8d209a6_2041_300x0_resize.jpg
    assets/javascripts/bundle.79ae519e.min.js assets/stylesheets/main.84215603.min.css
    static/js/787.3f2a9c1e.chunk.js 0c1f5e0a7b3d9e210c1f.png chunk-5JQ7XK2M.js
    _next/static/chunks/webpack-8fa1640cc84ba8fe.js _next/static/KxL2v/_buildManifest.js
    static/_next/static/css/a.css _astro/hero.BX3kq9_a_Z1fPq2.webp _app/immutable/nodes/0.js
"""
NOT_HASHED = """
    index.html assets/page-BX3kq9_a.html 3f2a9c1e/index.html _astro/page.html report-3f2a9c1e.pdf
    style.css js/jquery-3.7.1.min.js assets/bootstrap.bundle.min.js assets/app-settings.js
    assets/font-Semibold.woff2 fonts/Roboto-BoldItal.ttf img/cover-1200x630.png photos/trip-IMG_2041.jpg
    photos/IMG_20240131_101500.jpg photos/scan-00012345.png js/data-20240131.js assets/my-side-bar.js
    assets/app-polyfill.js assets/user-NavPanel.js photos/a-DSC01234.jpg img/icon-512x512a.png
    assets/javascripts/lunr/min/lunr.da.min.js search/search_index.json _nuxt/builds/latest.json sw.js
"""


@pytest.mark.parametrize("name", HASHED.split())
def test_the_names_that_generators_hash(name):
    assert is_hashed_asset(name)


@pytest.mark.parametrize("name", NOT_HASHED.split())
def test_pages_documents_and_names_that_people_choose(name):
    assert not is_hashed_asset(name)


def test_few_of_vites_hashes_look_like_words():
    hashes = (base64.urlsafe_b64encode(hashlib.sha256(b"%d" % n).digest()).decode()[:8] for n in range(5000))
    missed = [part for part in hashes if not is_hashed_asset(f"assets/index-{part}.js")]
    assert len(missed) < 75, missed


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("assets/index-D-x1bQ0z.js.map", "assets/index-*.js.map"),
        ("assets/guide.md.Cq0xY-1b.lean.js", "assets/guide.md.*.lean.js"),
        ("bundle.79ae519e.min.js", "bundle.*.min.js"),
        ("assets/app-settings.js", "assets/app-settings.js"),
    ],
)
def test_a_name_without_its_hash(name, plain):
    assert without_hash(name) == plain


def test_a_page_chunk_of_vitepress_is_hashed_even_if_its_hash_looks_like_words():
    assert is_hashed_asset("assets/guide_tides.md.DbipNxir.lean.js")
    assert not is_hashed_asset("assets/guide_tides.DbipNxir.js")
