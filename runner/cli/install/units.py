"""The unit files of one release: the templates in units/, and a drop-in with what is particular to it."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from runner.release.settings import Config
from runner.system import formats
from runner.system.errors import BadInput

PACKAGE = Path(__file__).parents[2]
MAIN = "release-runner"
ONE_SHOTS = tuple(f"{MAIN}-{command}" for command in ("seal", "doctor", "rollback"))
MONITOR = f"{MAIN}-monitor"
SERVE = f"{MAIN}-serve"
DROP_IN = "20-release.conf"

_NOTICE = (
    f"# format {formats.SYSTEMD_UNIT.version}. "
    "`release-runner install-units` replaces this file; use `systemctl edit` instead.\n"
)
_READ_ONLY = ("/usr", "/etc", "/boot", "/efi")  # under ProtectSystem=full
_IN_TMP = re.compile(r"(?<![\w.-])(/var)?/tmp\b")
# A line ends at a line break, loses trailing space, and goes on after a trailing backslash.
_UNSPELLABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|[ \\]$")


def unit_files(config: Config, account: str | None, credentials: Mapping[str, Path]) -> dict[str, str]:
    """Text by path under the unit folder. With no account, they are for a user manager."""
    main, settings = _source(f"{MAIN}@.service"), "\n".join(_settings(config, account, credentials)) + "\n"
    files = {}
    for unit in services(config):
        files[f"{unit}@.service"] = main if unit == MAIN else f"{main}\n{_source('oneshot.conf')}"
        files[f"{unit}@.service"] += f"\n{_source('monitor.conf')}" if unit == MONITOR else ""
        files[f"{unit}@{config.name}.service.d/{DROP_IN}"] = settings
    if config.deploy.has_own_server():
        files[f"{SERVE}@.service"] = f"{main}\n{_source('serve.conf')}"
        # It faces the internet, so it gets no credentials.
        files[f"{SERVE}@{config.name}.service.d/{DROP_IN}"] = "\n".join([*_settings(config, account, {}), ""])
        server = f"{SERVE}@{config.name}.service"
        for unit in (MAIN, f"{MAIN}-rollback"):
            files[f"{unit}@{config.name}.service.d/{DROP_IN}"] += (
                f"\n[Unit]\nWants={server}\nAfter={server}\n"
            )
    for trigger in triggers(config):
        files[trigger.template] = _source(trigger.template)
        files[f"{trigger.unit(config)}.d/{DROP_IN}"] = "\n".join([_NOTICE, *trigger.settings, ""])
    return files


def services(config: Config) -> list[str]:
    return [MAIN, *ONE_SHOTS, *([MONITOR] if config.monitor else [])]


class Trigger(NamedTuple):
    """A unit that starts a service by itself, once the operator has enabled it."""

    template: str
    settings: list[str]

    def unit(self, config: Config) -> str:
        return self.template.replace("@", f"@{config.name}")


def triggers(config: Config) -> Iterator[Trigger]:
    if config.paths.inbox:
        # systemd would watch the wrong folder if the name were escaped, and match others if it were not.
        if re.search(r"[*?\[\\{]", str(config.paths.inbox)):
            raise BadInput(
                f"{config.place('paths', 'inbox')}: systemd cannot watch a path that has * ? [ {{ or \\",
                "choose another folder",
            )
        yield Trigger(f"{MAIN}@.path", ["[Path]", f"PathExistsGlob={_text(str(config.paths.inbox))}/*.zip"])
    if config.monitor:
        yield Trigger(f"{MONITOR}@.timer", ["[Timer]", f"OnUnitInactiveSec={config.monitor.every}"])


def _source(name: str) -> str:
    return (packaged("units") / name).read_text()


def _settings(config: Config, account: str | None, credentials: Mapping[str, Path]) -> Iterator[str]:
    yield _NOTICE
    if account:
        yield _source("sandbox.conf")
    yield "[Service]"
    search_path = os.pathsep.join(dict.fromkeys(filter(os.path.isabs, os.get_exec_path())))
    variables = {"RELEASE_FILE": config.file, "RELEASE_PYTHON": sys.executable, "PATH": search_path}
    yield from (f"Environment={_word(f'{name}={value}')}" for name, value in variables.items())
    yield from (f"LoadCredential={name}:{_text(str(file))}" for name, file in credentials.items())
    if account:
        yield f"User={_text(account)}"
        if account != "root":
            yield "CapabilityBoundingSet="
        yield from _openings(config)


def _openings(config: Config) -> Iterator[str]:
    """Unit settings that relax systemd's sandbox, so that the release can reach its own files."""
    written = sorted({folder.resolve() for folder in _written_folders(config)})
    for folder in written:
        if any(map(folder.is_relative_to, _READ_ONLY)):
            yield f"ReadWritePaths={_word(f'-{folder}')}"
    if _IN_TMP.search(" ".join(map(str, [config.model_dump_json(), sys.executable, PACKAGE, *written]))):
        yield "PrivateTmp=no"


def _written_folders(config: Config) -> Iterator[Path]:
    yield from filter(None, [config.folder, config.site.dir, config.paths.state, config.paths.evidence])
    yield from filter(None, [config.paths.inbox, config.monitor and config.monitor.metrics_folder])
    yield from config.deploy.own_folders().values()
    yield from filter(
        None,
        [config.store_folder, *(file and file.parent for file in (config.database_file, config.ledger_file))],
    )


def _word(text: str) -> str:
    """For the settings that systemd splits into words and unquotes."""
    return _text('"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"')


def _text(text: str) -> str:
    if _UNSPELLABLE.search(text):
        raise BadInput(
            f"a unit file cannot hold {text!a}",
            "use a path in UTF-8, with no control character, and no space or backslash at its end",
        )
    return text.replace("%", "%%")


def packaged(name: str) -> Path:
    """units/ or SKILL.md. A wheel has it inside the package, and a checkout beside it."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name
