"""What Vercel's edge does with a deployment: bulk redirects, then routes, then files, then routes."""

import io
import json
import mimetypes
import posixpath
import re
import tarfile
from urllib.parse import parse_qsl, quote, unquote

from tests.support.vercel_wire import Reply

OUTPUT = ".vercel/output/"
MOST_ROUTES = 2048
# Python's own table, which no file of the machine changes, and the newer types that it lacks.
_TYPES = {
    **mimetypes.MimeTypes().types_map[True],
    ".webp": "image/webp",
    ".woff2": "font/woff2",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
}


def content_type(name):
    kind = _TYPES.get(posixpath.splitext(name)[1].lower(), "application/octet-stream")
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind


class BuildError(Exception):
    pass


class Output:
    """An uploaded tree: `files` by path, `modes` and `links` likewise."""

    def __init__(self, files, modes=None, links=None, bulk_path=None):
        self.files, self.modes, self.links = files, modes or {}, links or {}
        self.config = json.loads(files[OUTPUT + "config.json"])
        if bulk_path and bulk_path not in files:
            raise BuildError(f"No files found at path {bulk_path}")
        self.bulk = json.loads(files[bulk_path]) if bulk_path else []
        self.router = Router(self.config.get("routes", []), self.bulk)
        static = OUTPUT + "static/"
        self.pages = {}
        for path, content in files.items():
            if path.startswith(static):
                name = path.removeprefix(static)
                override = self.config.get("overrides", {}).get(name, {})
                kind = override.get("contentType") or content_type(name)
                self.pages[override.get("path", name)] = (content, kind)
        for path in [*files, *self.links]:
            if function := re.match(rf"{re.escape(OUTPUT)}functions/(.+?)\.func(/|$)", path):
                self.pages[function[1]] = (f"function {function[1]}".encode(), "text/plain")

    @classmethod
    def of_site(cls, pages):
        files = {
            f"{OUTPUT}static/{name}": c.encode() if isinstance(c, str) else c for name, c in pages.items()
        }
        return cls({**files, OUTPUT + "config.json": b'{"version": 3}'})

    @classmethod
    def of_archive(cls, archive, root_directory, bulk_path):
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            return cls(
                {entry.name: tar.extractfile(entry).read() for entry in tar if entry.isfile()},
                {entry.name: entry.mode for entry in tar},
                {entry.name: entry.linkname for entry in tar if entry.issym()},
                bulk_path and posixpath.join(root_directory or "", bulk_path),
            )

    def page(self, path):
        name = unquote(path).strip("/")
        names = (name, *(f"{name}/{index}".lstrip("/") for index in ("index.html", "index")))
        return next(filter(None, map(self.pages.get, names)), None)

    def answer(self, request):
        host = request.headers.get("host", "").partition(":")[0]
        status, headers, page = self.router.route(request.path, request.raw_query, self.page, host)
        if page is None:
            return Reply(status or 404, b"", headers)
        return Reply(status or 200, page[0], {"Content-Type": page[1], **headers})


class Router:
    def __init__(self, routes, bulk=()):
        if len(routes) > MOST_ROUTES:
            raise BuildError(
                f"Maximum number of routes exceeded. Max is {MOST_ROUTES}, received {len(routes)}"
            )
        self.phases = {None: []}
        phase = None
        for route in routes:
            if "handle" in route:
                phase = route["handle"]
                continue
            if len(route["src"]) > 4096:
                raise BuildError("A route's `src` is longer than 4096 characters")
            pattern = re.compile(_python(route["src"]), 0 if route.get("caseSensitive") else re.IGNORECASE)
            self.phases.setdefault(phase, []).append((pattern, route))
        self.exact_bulk = {row["source"]: row for row in bulk if row.get("caseSensitive")}
        self.loose_bulk = {row["source"].lower(): row for row in bulk if not row.get("caseSensitive")}

    def route(self, path, query="", page=lambda path: None, host=""):
        """Status (or None), headers and page (or None) for a path as the client spelled it."""
        if row := self.exact_bulk.get(path) or self.loose_bulk.get(path.lower()):
            location = _merged(row["destination"], query if row.get("preserveQueryParams") else "")
            return row.get("statusCode", 308 if row.get("permanent") else 307), {"Location": location}, None
        status, headers = None, {}
        for phase in (None, "filesystem"):
            for pattern, route in self.phases.get(phase, []):
                if not (whole := pattern.fullmatch(path)):
                    continue
                if (match := _groups(whole, route, query, host)) is None:
                    continue
                status = route.get("status", status)
                headers |= {name.title(): _filled(v, match) for name, v in route.get("headers", {}).items()}
                if "Location" in headers and status in range(300, 400):
                    return status, {**headers, "Location": _merged(headers["Location"], query)}, None
                destination = _filled(route["dest"], match).partition("?")[0] if "dest" in route else path
                if route.get("continue") or (route.get("check") and not page(destination)):
                    path = destination
                    continue
                path = destination
                break  # the phase ends, and without a file there the next one begins
            if found := page(path):
                return status, headers, found
        return 404, headers, None


def _python(expression):
    return re.sub(r"\(\?<(?=\w)", "(?P<", expression)


def _groups(match, route, query, host):
    """By number and by name, or None unless all of `has` match."""
    groups = {**{str(number): text for number, text in enumerate(match.groups(), 1)}, **match.groupdict()}
    for condition in route.get("has", []):
        given = dict(parse_qsl(query, keep_blank_values=True))
        value = host if condition["type"] == "host" else given.get(condition["key"])
        if value is None or not (found := re.fullmatch(_python(condition.get("value", ".*")), value)):
            return None
        groups |= {name: quote(text) for name, text in found.groupdict().items()}
    return groups


def _filled(template, groups):
    """`$` and all the letters and digits after it name a group; an unknown one gives nothing."""
    return re.sub(r"\$([0-9A-Za-z]+)", lambda name: groups.get(name[1]) or "", template)


def _merged(location, query):
    """A redirect keeps the request's query, and puts it before the target's own."""
    address, mark, fragment = location.partition("#")
    address, _, own = address.partition("?")
    both = "&".join(filter(None, (query, own)))
    return f"{address}{'?' if both else ''}{both}{mark}{fragment}"
