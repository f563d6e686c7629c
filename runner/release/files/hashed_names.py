"""Whether a file is an asset that its generator named after its content, as in `app-BX3kq9_a.js`.

Such a name never gets other bytes, so the file can be cached for ever and served beside a later release.
Nobody links to it by hand, so it is no loss when a build renames it. In doubt the answer is no.
"""

import re

_CODE = frozenset({"js", "mjs", "cjs", "css", "wasm"})
_OTHER_ASSETS = frozenset(
    "json woff woff2 ttf otf eot png apng jpg jpeg gif webp avif jxl svg ico bmp "  # noqa: SIM905
    "mp3 m4a ogg opus wav flac aac mp4 webm mov vtt webmanifest".split()
)
# Next.js, SvelteKit, Nuxt and Astro keep folders for such files alone.
_RESERVED_FOLDER = re.compile(r"(?:^|/)(?:_next/static|_app/immutable|_nuxt(?!/builds/latest)|_astro)/")
# VitePress names each page's chunk so, and its hash may look like words.
_PAGE_CHUNK = re.compile(r"\.md\.[\w-]{8}(?:\.lean)?\.js$", re.ASCII)
_BUNDLERS_FOLDER = re.compile(r"(?:^|/)(?:assets|chunks)/")
# Hugo, MkDocs Material, webpack, Parcel and older Vite: main.3f2a9c1e.min.js, photo_hu_8c1f5e0a7b3d9e21.webp
_HEXADECIMAL = re.compile(r"(?:^|[._~-]|_hu)([0-9a-f]{8,128})(?=[._~-]|$)")
# Vite, VitePress and esbuild: index-BX3kq9_a.js, guide.md.C-x1bQ0z.lean.js, chunk-5JQ7XK2M.js
_EIGHT_CHARACTERS = re.compile(r".[.-]([\w-]{8})(?:\.(?:lean|min|chunk))?$", re.ASCII)
_WORDS = re.compile(
    r"(?:[A-Z]?[a-z]{2,}|[A-Z][a-z]|\d+(?:x\d*|px|w)?)(?:[_-]?(?:[A-Z][a-z]{2,}|\d+)|[_-][a-z]+)*"
)
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q[^ul]|[jvxz][bdfghjkmnqvwx]|[bcdfgkmpqvw][qxz]")
_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")


def is_hashed_asset(name: str) -> bool:
    """`name` is a path in the site. A page is never one, whatever it is called."""
    folder, _, file = _original_of(name).rpartition("/")
    stem, _, extension = file.rpartition(".")
    is_code = extension in _CODE
    if not (is_code or extension in _OTHER_ASSETS):
        return False
    if _RESERVED_FOLDER.search(name) or _PAGE_CHUNK.search(file):
        return True
    if any(_is_hexadecimal_hash(part, is_code) for part in _HEXADECIMAL.findall(stem)):
        return True
    found = _EIGHT_CHARACTERS.search(stem)
    return bool(found and _is_random(found[1], is_code and bool(_BUNDLERS_FOLDER.search(folder + "/"))))


def without_hash(name: str) -> str:
    """The same for every build of one asset, such as `assets/app-*.js`. Any other name stays as it is."""
    if not is_hashed_asset(name):
        return name
    folder, slash, file = name.rpartition("/")
    bare = _original_of(file)
    stem, dot, extension = bare.rpartition(".")
    plain = _HEXADECIMAL.sub(lambda found: found[0].removesuffix(found[1]) + "*", stem)
    if plain == stem and (found := _EIGHT_CHARACTERS.search(stem)):
        plain = stem[: found.start(1)] + "*" + stem[found.end(1) :]
    return folder + slash + plain + dot + extension + file.removeprefix(bare)


def _original_of(name: str) -> str:
    """The file of which this is the source map or a compressed copy, or else itself."""
    return (name.rpartition(".")[0] if name.endswith((".gz", ".br")) else name).removesuffix(".map")


def _is_hexadecimal_hash(part: str, is_code: bool) -> bool:
    # Digits alone are a date or a serial number in a photo's name, but one hash in forty in a script's.
    return not part.isdecimal() or (is_code and len(part) == 8 and not _DATE.fullmatch(part))


def _is_random(part: str, is_bundled_code: bool) -> bool:
    """Whether eight characters are a hash, and not a word such as `Semibold`, `1200x630` or `IMG_2041`."""
    if _WORDS.fullmatch(part):
        return is_bundled_code and bool(_UNPRONOUNCEABLE.search(part.lower()))
    has_upper, has_lower = part != part.lower(), part != part.upper()
    if has_upper and has_lower:
        return True
    mixes_in_digits = len(re.findall(r"\d+[A-Za-z]", part)) >= 2 and not re.search(r"\dx\d", part)
    return mixes_in_digits or (is_bundled_code and (has_upper or bool(re.search(r"\d[a-z]", part))))
