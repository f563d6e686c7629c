"""What a person typed: a file's path, and what only stands in for a value."""

import os
import re
from pathlib import Path

PLACEHOLDER = re.compile(
    r"(?<![A-Za-z])(?:(?i:replace[_-]?me|change_?me)|CHANGE-ME|FILL[_-]?ME[_-]?IN|YOUR[_-][A-Z]+)(?![A-Za-z])"
    r"|^(?:TODO|TBD|FIXME|XXX+|PLACEHOLDER|<[\w -]+>)$"
    r"|(?<=://)<[\w -]+>"
)


def beside(folder: Path, typed: Path | str) -> Path:
    """A path of release.toml, which lies in `folder`."""
    return Path(os.path.normpath(folder / os.path.expanduser(typed)))
