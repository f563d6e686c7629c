"""Writing, mending and deleting the deployments under one server's ROOT/releases."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from runner.release.release import Release, canonical, digest
from runner.targets.nginx import probe, render
from runner.targets.nginx.connector import Connector, Link, MakeFolder, Remove, Step, WriteFile
from runner.targets.nginx.inventory import Inventory, tree_of, unpacked
from runner.targets.nginx.operator_config import OperatorConfig, read_operator_config
from runner.targets.nginx.settings import Machine
from runner.targets.nginx.survey import ADOPTED, DEPLOYMENT, RECORD, DeploymentRecord, Survey, tree_link
from runner.targets.nginx.upload import SiteUpload, read_stored_tree


class Configuration(NamedTuple):
    """A deployment's files for nginx, and the record that vouches for them."""

    name: str
    files: dict[str, bytes]
    record: DeploymentRecord

    def writing_files(self) -> list[Step]:
        return [WriteFile(f"releases/{self.name}/{file}", data) for file, data in self.files.items()]

    def writing_record(self, **changes: Any) -> Step:
        return WriteFile(
            f"releases/{self.name}/{RECORD}", DEPLOYMENT.to_bytes(replace(self.record, **changes))
        )


class Releases:
    def __init__(self, connector: Connector, machine: Machine) -> None:
        self._connector, self._machine, self._root = connector, machine, connector.root

    def write(self, survey: Survey, upload: SiteUpload) -> None:
        """Write a deployment, or mend what there is of it."""
        name, trees = upload.name, self._connector.trees
        folder = f"releases/{name}"
        donors = [self._root / "releases" / each / "site" for each in recent(survey)]
        self._connector.apply([MakeFolder("."), MakeFolder("releases"), MakeFolder(folder)])
        trees.store(upload, donors)
        link = Link(f"{folder}/site", tree_link(upload.top))
        new = self._configuration(
            survey, name, upload.top, upload.release, upload.inventory, self._operator_config()
        )
        inventory = WriteFile(f"{folder}/inventory", upload.packed_inventory)
        self._connector.apply([link, inventory, *new.writing_files(), new.writing_record()])

    def derive_again(self, survey: Survey, name: str, release: Release | None) -> None:
        top = survey.tree(name)
        assert top is not None
        inventory = self.inventory(survey, name) or {}
        new = self._configuration(survey, name, top, release, inventory, self._operator_config())
        self._connector.apply([*new.writing_files(), new.writing_record()])

    def reconfigured(self, survey: Survey, names: Sequence[str]) -> Iterator[Configuration]:
        """For each one that was made when the operator's configuration was another: what fits it now.

        One that somebody has edited is left alone. So is one of the first version, which copied no lines.
        """
        sound = [name for name in names if survey.can_be_loaded(name) and survey.has_inventory(name)]
        surroundings = self._operator_config() if sound else {}
        for name in sound if surroundings else ():
            record = survey.records[name]
            if record.surroundings == digest(surroundings):
                continue
            if (release := self.release(name)) or name.startswith(ADOPTED):
                inventory = self.inventory(survey, name) or {}
                yield self._configuration(survey, name, record.tree, release, inventory, surroundings)

    def inventory(self, survey: Survey, name: str) -> Inventory | None:
        """What it was written with. None if that is lost and the files are no longer whole."""
        if not (top := survey.tree(name)):
            return None
        if kept := unpacked(self._read(name, "inventory")):
            return kept
        with self._connector.fetched(self._root / "trees" / top) as folder:
            return read_stored_tree(folder, top)

    def release(self, name: str) -> Release | None:
        """Its rules, without the lists of its files. None if they were not kept, or are damaged."""
        try:
            return Release.from_json(json.loads(self._read(name, "release.json")))
        except (ValueError, LookupError, TypeError):
            return None

    def contents(self, survey: Survey, name: str) -> Release:
        """Its rules and its own files, as far as they are known."""
        release, tree = self.release(name) or Release({}), tree_of(self.inventory(survey, name) or {})
        return replace(release, site={path: file for path, file in tree.items() if path not in release.kept})

    def site_file(self, name: str, file: str) -> bytes | None:
        """None if it cannot be read, which must not hold up a rollback."""
        with suppress(OSError):
            return self._read(name, f"site/{file}") or None
        return None

    def remove_all_but(self, survey: Survey, keep: Collection[str]) -> None:
        doomed = [name for name in survey.folders if name not in keep]
        if not doomed:
            return
        self._connector.apply([Remove(f"releases/{name}/{RECORD}") for name in doomed])
        # Go by the links, so that the live deployment keeps its files even if its deployment.json is lost.
        self._connector.trees.remove_all_but(filter(None, map(survey.tree, keep)))
        # Last, so that a repeat after a crash still finds something to do.
        self._connector.apply([Remove(f"releases/{name}") for name in doomed])

    def _operator_config(self) -> dict[str, OperatorConfig]:
        machine = self._machine
        return read_operator_config(
            self._connector.read_configuration, [machine.test, machine.reload], self._root, machine.nginx_conf
        )

    def _configuration(
        self,
        survey: Survey,
        name: str,
        top: str,
        release: Release | None,
        inventory: Inventory,
        surroundings: dict[str, OperatorConfig],
    ) -> Configuration:
        machine, folder = self._machine, f"releases/{name}"
        files = render.configuration(
            self._root / folder,
            release,
            inventory,
            surroundings,
            mount=machine.live.base,
            caches=machine.is_own,
        )
        files |= probe.configuration(self._root, name)
        newest = max((record.number for record in survey.records.values()), default=0)
        record = DeploymentRecord(
            number=survey.records[name].number if name in survey.records else newest + 1,
            root=str(self._root),
            tree=top,
            configuration={file: hashlib.sha256(data).hexdigest() for file, data in files.items()},
            surroundings=digest(surroundings),
        )
        if release:
            files["release.json"] = canonical(replace(release, site={}, media=(), steps=()).to_json())
        return Configuration(name, files, record)

    def _read(self, name: str, file: str) -> bytes:
        path = f"releases/{name}/{file}"
        return self._connector.look(contents=[path]).contents.get(path, b"")


def recent(survey: Survey) -> Sequence[str]:
    """The deployments that the next one is most like: live, then the newest."""
    return list(filter(None, dict.fromkeys([survey.selected("live"), *list(survey.records)[:1]])))
