"""What a person typed: the one spelling of a URL or a path, and what only stands in for a value."""

import os
import re
from ipaddress import IPv6Address
from pathlib import Path
from urllib.parse import quote

DEFAULT_PORTS = {"http": 80, "https": 443}
PLACEHOLDER = re.compile(
    r"(?<![A-Za-z])(?:(?i:replace[_-]?me|change_?me)|CHANGE-ME|FILL[_-]?ME[_-]?IN|YOUR[_-][A-Z]+)(?![A-Za-z])"
    r"|^(?:TODO|TBD|FIXME|XXX+|PLACEHOLDER|<[\w -]+>)$"
    r"|(?<=://)<[\w -]+>"
)
_HOST = re.compile(r"(\w[\w.-]*|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def beside(folder: Path, typed: Path | str) -> Path:
    """A path of release.toml, which lies in `folder`."""
    return Path(os.path.normpath(folder / os.path.expanduser(typed)))


def ascii_host(typed: str) -> str:
    """HOST[:PORT] in lower case and Punycode. Raises ValueError for anything else."""
    name, colon, rest = typed.lower().partition(":")
    host = name.encode("idna").decode() + colon + rest  # which also refuses an empty or overlong label
    if host.startswith("["):
        IPv6Address(host[1:].partition("]")[0])  # urlsplit checks this only from Python 3.11.4
    found = _HOST.fullmatch(host)
    if not found or not 0 < int(found["port"] or 1) < 65536:
        raise ValueError("not a host")
    return host


def encode_url(typed: str) -> str:
    """Percent-encode a path, with its query and fragment. What is encoded already stays as it is."""
    parts = _LONE_PERCENT.sub("%25", typed).split("#", 1)
    return "#".join(quote(part, safe="%/?[]!$&'()*+,:;=@") for part in parts)
