"""The commands that set a release up."""

import os
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import ReleaseFile
from runner.cli.install import generators, options, starter, units
from runner.cli.install.starter import TargetName
from runner.cli.install.units import packaged
from runner.release.settings.trials import BrowserConfig
from runner.run.release_file import load_config, load_config_for_rollback
from runner.system import console, processes
from runner.system.errors import BadInput, Refused
from runner.system.files import read_if_present, write_atomic
from runner.targets.nginx.layout import make_folder
from runner.targets.nginx.own import is_taken
from runner.targets.nginx.own_config import blocks_for_the_operator
from runner.targets.registry import open_target

_FIRST_PORT = 8080


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The site's folder.")] = Path(),
    one_approval: Annotated[
        bool, typer.Option("--one-approval", help="Make gates 1, 2 and 4 automatic.")
    ] = False,
    serves: Annotated[
        bool, typer.Option("--serve", help="Serve the site with an nginx of the runner's own, with no root.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(
            min=1024, max=65534, metavar="N", help="With --serve: live's port. The preview has N+1."
        ),
    ] = None,
    target: Annotated[
        TargetName | None,
        typer.Option(
            metavar="NAME",
            help=f"One of {', '.join(TargetName)}.",
            show_default="nginx, or cloudflare beside wrangler's file",
        ),
    ] = None,
) -> None:
    """Write a commented release.toml, and say what comes next."""
    if serves and target not in (None, TargetName.NGINX):
        raise BadInput(f"--serve sets up nginx, and not {target}", "leave out --serve or --target")
    if port and not serves:
        raise BadInput("--port is for the runner's own nginx", "add --serve, or leave it out")
    if serves and not port:
        port = next(one for one in range(_FIRST_PORT, 65535, 2) if not (is_taken(one) or is_taken(one + 1)))
    if os.path.lexists(folder) and not folder.is_dir():
        raise BadInput(f"{folder} is not a folder", "name the folder that release.toml is to go in")
    generator, worker = generators.recognise(folder), generators.recognise_worker(folder)
    target = target or (TargetName.CLOUDFLARE if worker and not serves else TargetName.NGINX)
    file, no_browser = folder / "release.toml", _why_no_browser(folder)
    text = starter.release_file(
        folder, generator, worker, target, one_approval=one_approval, browser=not no_browser, serve=port
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x") as new:
            new.write(text)
    except FileExistsError:
        raise Refused(f"{file} exists, and is left as it is", "edit it, or move it aside") from None
    shown = shlex.quote(str(file))
    lines = [f"Wrote {file}." + " Fill in every REPLACE_ME." * ("REPLACE_ME" in str(tomllib.loads(text)))]
    if generator:
        found = f"Found {generator.name}: `{shlex.join(generator.build)}` builds into {generator.site_dir}."
        lines.append(f"{found} {generator.advice}".rstrip())
    if worker:
        lines.append(f"Found a wrangler configuration: it serves {worker.site_dir}.")
    lines.append(
        f"The review will have no pictures: {no_browser}\nOnce that is mended, uncomment [browser]."
        if no_browser
        else "Chromium works here, so [browser] is on: the review will have pictures."
    )
    if not one_approval:
        lines.append(
            "A release asks for four approvals. For just one, uncomment [gates] and its `auto` line."
        )
    if serves:
        lines += [f"The site will be at http://127.0.0.1:{port}.", f"Next: release-runner run {shown}"]
    elif target is not TargetName.NGINX:
        lines.append(f"Next, for credentials and all else that {target} needs: release-runner doctor {shown}")
    else:
        lines += [
            f"If nginx serves the site already, keep it as the way back: release-runner adopt {shown} FOLDER",
            "Then put this in nginx's http block, or on Debian in sites-enabled/, and reload nginx.",
            "Give it your server_name. In a server block that you have, the live include replaces `root`.",
            f"\n{blocks_for_the_operator(starter.nginx_root(folder), starter.PREVIEW_PORT)}\n",
            f"Next: release-runner doctor {shown}",
        ]
    console.say("\n".join(lines))


def serve(
    file: ReleaseFile, stop: Annotated[bool, typer.Option("--stop", help="End it instead.")] = False
) -> None:
    """Start the runner's own nginx, which `run` also does."""
    config = load_config_for_rollback(file)  # a typo must not keep the site down after a reboot
    if not config.deploy.has_own_server():
        raise Refused(
            f"{config.place('deploy')}: this release has no server of its own",
            "`release-runner init --serve` writes the settings for one",
        )
    disks = open_target(config).disks
    if stop:
        console.say("Stopped. The site is down." if disks.stop_server() else "It was not running.")
    else:
        console.say(f"{disks.start_server()}\nThe site is at {config.site.url}")


def _why_no_browser(folder: Path) -> str:
    """The browser is really started, since a [browser] that does not work would stop every release."""
    from runner.checks.browser.check import require_browser_starts

    try:
        require_browser_starts(BrowserConfig(), folder)
    except Refused as error:
        return f"{error.cause}\n  {error.remedy}"
    return ""


def install_units(
    file: ReleaseFile,
    user: Annotated[bool, typer.Option("--user", help="For this account's own systemd manager.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Write there, and do not reload systemd.")
    ] = None,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run as this account. The default is FILE's owner.")
    ] = None,
    credential: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="Give the units a secret. Repeatable.")
    ] = None,
) -> None:
    """Install the release's systemd units."""
    if user and account:
        raise BadInput("--user units run as whoever installs them", "leave out --account or --user")
    config, credentials = load_config(file), options.credential_files(credential or [])
    owner = None if user else options.account_for(config.file, account)
    destination = folder or _unit_folder(user)
    _write_units(destination, config.name, units.unit_files(config, owner and owner.pw_name, credentials))
    for exposure in options.exposures(config.file, owner.pw_uid if owner else os.getuid(), credentials):
        console.warn(f"Warning: {exposure}")

    systemctl = ["systemctl", "--user"] if user else ["systemctl"]
    triggers = [trigger.unit(config) for trigger in units.triggers(config)]
    triggers += [f"{units.SERVE}@{config.name}.service"] * config.deploy.has_own_server()
    steps = [["enable", "--now", *triggers]] if triggers else []
    steps += [] if config.paths.inbox else [["start", f"{units.MAIN}@{config.name}"]]
    if folder or not _has_reloaded(systemctl):
        steps.insert(0, ["daemon-reload"])
    lines = [
        f"Installed in {destination}:",
        *(f"  {unit}@{config.name}.service" for unit in units.services(config)),
        *(f"  {unit}" for unit in triggers),
        f"Account: {owner.pw_name if owner else 'this one'}",
        f"Credentials: {', '.join(credentials) or 'none'}",
        f"Next: {' && '.join(shlex.join([*systemctl, *step]) for step in steps)}",
    ]
    if user and config.deploy.has_own_server():
        lines.append("So that the site is up without your login: loginctl enable-linger")
    console.say("\n".join(lines))


def _unit_folder(user: bool) -> Path:
    if user:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd/user"
    return Path("/etc/systemd/system")


def _write_units(folder: Path, name: str, files: dict[str, str]) -> None:
    drop_in = f"{units.MAIN}@{name}.service.d/{units.DROP_IN}"
    try:
        before = (read_if_present(folder / drop_in) or b"").decode(errors="replace").splitlines()
        for path, text in files.items():
            make_folder((folder / path).parent)
            write_atomic(folder / path, text.encode(), mode=0o644)
    except PermissionError:
        raise Refused(
            f"this account may not write to {folder}", "run it as root, or add --user for units of your own"
        ) from None
    for line in before:
        is_choice = line.startswith(('Environment="RELEASE_FILE=', "User=", "LoadCredential="))
        if is_choice and line not in files[drop_in].splitlines():
            console.warn(f"Warning: the units no longer have {line}")


def _has_reloaded(systemctl: list[str]) -> bool:
    with suppress(Refused):
        finished = processes.run([*systemctl, "daemon-reload"], cwd=Path("/"))
        if finished.exit_code == 0:
            return True
        console.warn(f"Warning: {finished.describe()}")
    return False


def install_skill(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The agent's folder of skills.")] = Path(
        ".claude/skills"
    ),
) -> None:
    """Teach an AI agent to release, and never to approve.

    Writes or replaces `DIR/release-runner/SKILL.md`. DIR is `.claude/skills` by default.
    """
    file = folder / "release-runner" / "SKILL.md"
    write_atomic(file, packaged("SKILL.md").read_bytes())
    console.say(f"Wrote {file}. Run this again after an upgrade.")
