"""What one server's root holds, read in one look. Nothing here does I/O beyond that look."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from runner.release.release import ID_LENGTH
from runner.system import formats
from runner.system.errors import Mismatch
from runner.system.formats import Record
from runner.targets.nginx.connector import Connector, Seen
from runner.targets.nginx.layout import ROLES, LinkRole

ADOPTED = "adopted-"
RECORD = "deployment.json"
CLAIM = "release-runner.site"
HTTP_INCLUDES = "http/release-runner.conf"
_NAME = rf"[0-9a-f]{{{ID_LENGTH}}}|{ADOPTED}[0-9a-f]{{12}}"
_LINKS = [*ROLES, "previous", ".undo-*"]
_EMPTY = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class DeploymentRecord:
    number: int  # rises with each deployment, since clocks can go back
    root: str  # the configuration holds absolute paths
    tree: str
    configuration: dict[str, str]  # SHA-256 by file
    surroundings: str = ""  # the digest of the operator's configuration, which those files were made to fit


DEPLOYMENT = Record(DeploymentRecord, formats.NGINX_DEPLOYMENT, added_later=["surroundings"])


class Selection:
    """The links that say which deployments nginx serves."""

    def __init__(self, seen: Seen) -> None:
        self.seen = seen

    @classmethod
    def of(cls, connector: Connector) -> Self:
        # The undo links come last: one that appears during the look then overrules the link that moved.
        return cls(connector.look(names=_LINKS))

    def selected(self, role: LinkRole) -> str | None:
        """The deployment that nginx serves in that role from its next reload on."""
        links = (self.seen.links.get(name) for name in [*self.undos(role), role])
        return _deployment_in(next(filter(None, links), None))

    def in_use(self) -> list[str]:
        return sorted(filter(None, set(map(self.selected, ROLES))))

    def previous(self) -> str | None:
        return _deployment_in(self.seen.links.get("previous"))

    def undos(self, role: LinkRole) -> list[str]:
        return [name for name in self.seen.links if name.startswith(f".undo-{role}-")]

    def is_on_trial(self) -> bool:
        return any(map(self.undos, ROLES))


class Survey(Selection):
    """The links and the deployments. It hashes their configuration, but none of their pages."""

    def __init__(self, connector: Connector) -> None:
        self.root, self._show = connector.root, connector.show
        listed = ["live/*", "preview/*", "reserve/*", "releases/*", "releases/*/*"]
        super().__init__(
            connector.look(
                names=[*_LINKS, *listed],
                contents=[CLAIM, HTTP_INCLUDES, f"releases/*/{RECORD}"],
                sha256=["releases/*/*.*", "releases/*/live/*", "releases/*/preview/*"],
            )
        )

    @cached_property
    def folders(self) -> list[str]:
        """Every deployment's folder, half-written ones too."""
        found = (re.fullmatch(rf"releases/({_NAME})", path) for path in self.seen.folders)
        return sorted(match[1] for match in found if match)

    @cached_property
    def records(self) -> dict[str, DeploymentRecord]:
        """Newest first."""
        found = [(name, record) for name in self.folders if (record := self._record(name))]
        return dict(sorted(found, key=lambda item: (-item[1].number, item[0])))

    def tree(self, name: str) -> str | None:
        """The digest of a deployment's files, if that folder is there."""
        path = f"releases/{name}/site"
        target = self.seen.links.get(path, "")
        top = PurePosixPath(target).name
        return top if target == tree_link(top) and path in self.seen.folders else None

    def beside(self, name: str) -> str | None:
        """The deployment some of whose assets it serves beside its own."""
        return _deployment_in(self.seen.links.get(f"releases/{name}/site.beside"))

    def is_newer(self, name: str, *, than: str) -> bool:
        one, other = self.records.get(name), self.records.get(than)
        return one is not None and other is not None and one.number > other.number

    def can_be_loaded(self, name: str) -> bool:
        """Whether it has a site and unaltered configuration. A damaged page must not stop a rollback."""
        return self._is_in_place(name) and not self._wrong_files(name)

    def has_emptied_files(self, name: str) -> bool:
        """Whether its only damage is empty or missing configuration, as a power cut can leave it.

        A file with other content is somebody's edit, which the runner does not undo unasked.
        """
        if self.seen.contents.get(f"releases/{name}/{RECORD}") == b"":
            return self.tree(name) is not None
        return self._is_in_place(name) and set(self._wrong_files(name).values()) == {_EMPTY}

    def can_be_switched_to(self, name: str) -> bool:
        return self.can_be_loaded(name) or (self.has_emptied_files(name) and self.can_be_derived(name))

    def can_be_derived(self, name: str) -> bool:
        """Whether it has what its configuration is rendered from. The runner's first version kept none."""
        stored = self.seen.sha256.get(f"releases/{name}/release.json", _EMPTY)
        return name.startswith(ADOPTED) or stored != _EMPTY

    def has_inventory(self, name: str) -> bool:
        return f"releases/{name}/inventory" in self.seen.names

    def has_file(self, name: str | None, file: str) -> bool:
        return name in self.records and file in self.records[name].configuration

    def _is_in_place(self, name: str) -> bool:
        record = self.records.get(name)
        return record is not None and record.root == str(self.root) and record.tree == self.tree(name)

    def _wrong_files(self, name: str) -> dict[str, str]:
        wanted = self.records[name].configuration
        found = {file: self.seen.sha256.get(f"releases/{name}/{file}", _EMPTY) for file in wanted}
        return {file: sha256 for file, sha256 in found.items() if sha256 != wanted[file]}

    def _record(self, name: str) -> DeploymentRecord | None:
        path = f"releases/{name}/{RECORD}"
        try:
            return DEPLOYMENT.from_bytes(self.seen.contents.get(path, b""), str(self._show(self.root / path)))
        except Mismatch:
            return None


def tree_link(top: str) -> str:
    return f"../../trees/{top}"


def _deployment_in(link: str | None) -> str | None:
    return Path(link).parent.name or None if link else None
