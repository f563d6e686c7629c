"""The variables of the project's own .env files: those that lie in it, and those that release.toml names."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path

from runner.checks.guard.private_files import is_env_file
from runner.checks.guard.secret_values import is_named_secret, secret_part
from runner.release.settings import Config
from runner.system import secrets
from runner.system.errors import BadInput, RunnerError, raise_all

Variables = list[tuple[str, str]]
_LARGEST_FOUND = 1 << 20
_LOOSE_LINE = re.compile(
    r"""^[ \t]*+(?:export )?([\w.-]++)[ \t]*+[=:][ \t]*+["']?([^\s"']++)""", re.MULTILINE
)


def found_variables(config: Config) -> Variables:
    """Never fails: nobody asked for these files, and what this account cannot read, its build cannot."""
    variables: Variables = []
    for folder in _project_folders(config):
        with suppress(OSError):
            for path in [folder / name for name in sorted(os.listdir(folder)) if is_env_file(name)]:
                with suppress(OSError):
                    # A virtual environment may be named .env, and a password manager makes a pipe of it.
                    if path.is_file() and path.stat().st_size <= _LARGEST_FOUND:
                        variables += _parse(path.read_text(encoding="utf-8-sig", errors="replace"))[0]
    return variables


def named_variables(path: Path, shown: Path) -> Variables:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(
            f"{shown}:1: {error.strerror}, so the content guard cannot search for its values",
            "make it readable, or take it out of env_files under [guard]",
        ) from None
    if undecoded := re.search("[\0\ufffd]", text):
        line = text.count("\n", 0, undecoded.start()) + 1
        raise BadInput(f"{shown}:{line}: this is not UTF-8 text", "save the file with the encoding UTF-8")
    variables, bad_lines = _parse(text)
    raise_all(
        BadInput(
            f"{shown}:{line}: is not NAME=value, so the content guard cannot search for it",
            "correct the line, or start it with #",
        )
        for line in bad_lines
    )
    return variables


def mask_their_secrets(config: Config) -> None:
    """From now on, in all that this process prints, stores or sends. A build or a step may print them."""
    variables = found_variables(config)
    for path in config.guard.env_files:
        with suppress(RunnerError):  # the guard reports it
            variables += named_variables(path, path)
    for name, value in variables:
        if secret := secret_part(name, value.strip()):
            secrets.conceal(secret)
        elif is_named_secret(name):
            # A password such as "postgres" would blot out ordinary words, so it is masked beside its name.
            secrets.conceal(f"{name}={value}" if value.isalpha() or len(value) < secrets.SHORTEST else value)


def _project_folders(config: Config) -> list[Path]:
    """From the site's folder up to the top of the git repository, or else to the folder of release.toml."""
    upwards = [config.folder, *config.folder.parents]
    top = next((folder for folder in upwards if os.path.lexists(folder / ".git")), config.folder)
    return sorted({one for one in (*upwards, *config.site.dir.parents) if one.is_relative_to(top)})


def _parse(text: str) -> tuple[Variables, list[int]]:
    """The variables, and the numbers of the lines that are not NAME=value."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    variables: Variables = []  # a value that a later line overrides is a secret still
    known, bad_lines = dict(os.environ), []
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        if entry.error:
            bad_lines.append(entry.original.line + written[: -len(written.lstrip())].count("\n"))
            variables += _LOOSE_LINE.findall(written)
        elif entry.key and entry.value:
            known[entry.key] = "".join(atom.resolve(known) for atom in parse_variables(entry.value))
            variables.append((entry.key, known[entry.key]))
    return variables, bad_lines
