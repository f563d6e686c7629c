"""One table of content types, since Python's own differs between machines."""

DEFAULT = "application/octet-stream"

_EXTENSIONS = {
    "application/atom+xml": "atom",
    "application/dash+xml": "mpd",
    "application/epub+zip": "epub",
    "application/gzip": "gz tgz",
    "application/java-archive": "jar",
    "application/json": "json map",
    "application/ld+json": "jsonld",
    "application/manifest+json": "webmanifest",
    "application/msword": "doc",
    "application/pdf": "pdf",
    "application/rss+xml": "rss",
    "application/rtf": "rtf",
    "application/vnd.apple.mpegurl": "m3u8",
    "application/vnd.google-earth.kml+xml": "kml",
    "application/vnd.google-earth.kmz": "kmz",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-fontobject": "eot",
    "application/vnd.ms-powerpoint": "ppt",
    "application/vnd.oasis.opendocument.presentation": "odp",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/vnd.oasis.opendocument.text": "odt",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/wasm": "wasm",
    "application/x-7z-compressed": "7z",
    "application/x-tar": "tar",
    "application/x-x509-ca-cert": "crt der",
    "application/xhtml+xml": "xhtml",
    "application/xml": "xml xsl",
    "application/zip": "zip",
    "audio/aac": "aac",
    "audio/flac": "flac",
    "audio/mp4": "m4a m4b",
    "audio/mpeg": "mp3",
    "audio/ogg": "oga ogg opus",
    "audio/wav": "wav",
    "font/otf": "otf",
    "font/ttf": "ttf",
    "font/woff": "woff",
    "font/woff2": "woff2",
    "image/apng": "apng",
    "image/avif": "avif",
    "image/bmp": "bmp",
    "image/gif": "gif",
    "image/heic": "heic",
    "image/jpeg": "jpeg jpg",
    "image/jxl": "jxl",
    "image/png": "png",
    "image/svg+xml": "svg svgz",
    "image/tiff": "tif tiff",
    "image/webp": "webp",
    "image/x-icon": "ico",
    "text/calendar": "ics",
    "text/css": "css",
    "text/csv": "csv",
    "text/html": "htm html shtml",
    "text/javascript": "cjs js mjs",
    "text/markdown": "md",
    "text/plain": "txt",
    "text/vtt": "vtt",
    "video/iso.segment": "m4s",
    "video/mp2t": "ts",
    "video/mp4": "m4v mp4",
    "video/mpeg": "mpeg mpg",
    "video/ogg": "ogv",
    "video/quicktime": "mov",
    "video/webm": "webm",
    "video/x-msvideo": "avi",
}

BY_EXTENSION = {extension: kind for kind, names in _EXTENSIONS.items() for extension in names.split()}
# Files whose name is fixed by a standard and has no extension.
BY_NAME = {"apple-app-site-association": "application/json"}
_PAGE_ENDINGS = tuple(f".{extension}" for extension, kind in BY_EXTENSION.items() if "html" in kind)


def content_type(path: str) -> str:
    _, dot, extension = path.rpartition(".")
    if dot and (kind := BY_EXTENSION.get(extension.lower())):
        return kind
    return BY_NAME.get(path.rpartition("/")[2], DEFAULT)


def is_page(path: str) -> bool:
    """Whether this file is served as a page. Whatever checks, compares or counts pages asks here."""
    return path.lower().endswith(_PAGE_ENDINGS)


def needs_charset(path: str) -> bool:
    """Whether a browser has to guess this file's encoding unless the response names it."""
    return content_type(path).startswith("text/")
