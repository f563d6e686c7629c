"""Whether nginx's configuration has the three includes and a server at `preview_url`.

Until the first release the includes match no file, so no request can show them: the configuration is read.
Where it cannot be read whole, or may belong to another nginx, a missing line proves nothing.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from runner.release.deployment import Wiring
from runner.release.urls import DEFAULT_PORTS
from runner.system.errors import Refused
from runner.system.text import listed
from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.operator_config import (
    USUAL_FILES,
    ConfigurationReader,
    Directive,
    includes,
    named,
    read_configurations,
)
from runner.targets.nginx.syntax import unquoted

_FOLDERS = ("http", "live", "preview")  # in the order of `include_lines`


def read_wiring(
    read: ConfigurationReader,
    commands: Sequence[Sequence[str] | None],
    root: Path,
    live_url: str,
    preview_url: str,
    nginx_conf: Path | None = None,
    base: str = "",
) -> Wiring:
    patterns: list[str] = []

    def read_and_remember(pattern: str) -> list[str]:
        patterns.append(pattern)
        return read(pattern)

    lines, port = include_lines(root, base), _port_of(preview_url)
    remedy = (
        f"correct preview_url; or give nginx a server block that listens on port {port} and has "
        f"`{lines[2].partition('  #')[0]}`, and start or reload nginx"
    )
    for main, everything in read_configurations(read_and_remember, commands, root, nginx_conf):
        http = [directive for block in named(everything, "http") for directive in block.block]
        servers = [server.block for server in named(http, "server")]
        blocks = {"http": [http], "live": servers, "preview": servers}
        found = {name for name in _FOLDERS if any(includes(block, root / name) for block in blocks[name])}
        has_port = any(port in _ports(server) for server in servers)
        is_named = any(urlsplit(live_url).hostname in _words(server, "server_name") for server in servers)
        if not http or (main in USUAL_FILES and not (found or has_port or is_named)):
            continue
        found |= _included_by_another_path(patterns, root)
        missing = [line for name, line in zip(_FOLDERS, lines, strict=True) if name not in found]
        errors = [_lacks(main, missing)] if missing and _is_all_readable(patterns) else []
        opens_at_reload = has_port and _is_running(read, everything)
        return Wiring(errors, preview_url, None if opens_at_reload else remedy)
    return Wiring([], preview_url, remedy)


def _lacks(main: str, lines: list[str]) -> Refused:
    return Refused(
        f"nginx would not serve a release, since {main} and the files that it includes lack:{listed(lines)}",
        "if nginx serves the site today, run `release-runner adopt` first. Then add what is missing, "
        "and reload nginx",
    )


def _port_of(url: str) -> str:
    parts = urlsplit(url)
    return str(parts.port or DEFAULT_PORTS[parts.scheme])


def _words(block: list[Directive], name: str) -> list[str]:
    return [unquoted(word) for directive in named(block, name) for word in directive.words[1:]]


def _ports(server: list[Directive]) -> Iterator[str]:
    for address in [unquoted(line.words[1]) for line in named(server, "listen") if line.words[1:]] or [""]:
        port = address.rpartition(":")[2]
        yield port if port.isdecimal() else "80"


def _included_by_another_path(patterns: list[str], root: Path) -> set[str]:
    """Through a link, by a relative path, or with a wildcard that stands for several sites."""
    folders = [Path(os.path.normpath(pattern)).parent for pattern in patterns]
    return {
        folder.name
        for folder in folders
        # Where a pattern is still relative, so is the main file, and it cannot be told where it leads.
        if not folder.is_absolute()
        or root.match(str(folder.parent))
        or os.path.realpath(folder.parent) == os.path.realpath(root)
    }


def _is_all_readable(patterns: list[str]) -> bool:
    for pattern in patterns:
        folder = Path(pattern).parent
        nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
        if not all(os.access(path, os.R_OK) for path in [str(nearest), *glob.glob(pattern)]):
            return False
    return True


def _is_running(read: ConfigurationReader, everything: list[Directive]) -> bool:
    """True if that cannot be told."""
    pid_file = next(iter(_words(everything, "pid")), "")
    if not os.path.isabs(pid_file):
        return True
    pid = "".join(read(glob.escape(pid_file))).strip()
    return pid.isdecimal() and bool(read(f"/proc/{pid}/comm") or not read("/proc/self/comm"))
