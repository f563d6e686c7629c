"""write-reference.py [--check]: write the generated parts of the reference, or exit 1 if they are stale.

A key is described by the docstring under its field, and a command by its help.
"""

import ast
import inspect
import json
import re
import sys
import typing
from itertools import pairwise
from pathlib import Path

import typer

from runner.cli.app import GROUPS, build_app
from runner.release.settings import Config
from runner.release.settings.fields import Section
from runner.release.settings.gates import HostPolicy
from runner.targets.registry import TargetSettings

FOLDER = Path(__file__).parents[1] / "docs/reference"
START, END = "<!-- `make reference` writes this part from the code. -->", "<!-- End of that part. -->"
SHARED_OPTIONS = {"--json"}  # the page describes it once


def descriptions(model):
    """By key. Read from the source here, so that no start of the runner pays for it."""
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        field.target.id: re.sub(r"(?:how-to|reference)/([\w-]+)\.md", r"[\1](../\g<0>)", text.value.value)
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def table_in(annotation):
    """The model of a field that is a table, or a list of tables."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(table_in, typing.get_args(annotation))), None)


def default_of(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, "", [], {}) else f"`{json.dumps(value)}`"


def key_rows(model, keys, prefix=""):
    described = descriptions(model)
    for key in keys:
        field = model.model_fields[key]
        inner = table_in(field.annotation)
        if field.annotation is not inner:  # a plain table says nothing that its keys do not
            if key not in described:
                sys.exit(f"{inspect.getfile(model)}: describe {model.__name__}.{key} in a docstring under it")
            yield f"| `{prefix}{key}` | {default_of(field)} | {described[key]} |"
        if inner:
            yield from key_rows(inner, inner.model_fields, f"{prefix}{key}.")


def section(heading, about, model, keys):
    table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *key_rows(model, keys)])
    return "\n\n".join(filter(None, [f"## {heading}", about, table]))


def settings():
    fields = Config.model_fields
    tables = {key: table_in(field.annotation) for key, field in fields.items()}
    yield section("Top level", "", Config, [key for key in fields if not tables[key]])
    for key, model in tables.items():
        if key == "deploy":
            yield from map(target_section, typing.get_args(TargetSettings))
        elif model:
            is_list = typing.get_origin(fields[key].annotation) is list
            heading = f"`[[{key}]]`" if is_list else f"`[{key}]`"
            yield section(heading, descriptions(Config).get(key), model, model.model_fields)
    own_keys = [key for key in HostPolicy.model_fields if key not in tables["gates"].model_fields]
    yield section("policy.toml", inspect.getdoc(HostPolicy), HostPolicy, own_keys)


def target_section(model):
    (name,) = typing.get_args(model.model_fields["target"].annotation)
    keys = [key for key in model.model_fields if key != "target"]
    return section(f'`[deploy]` with `target = "{name}"`', descriptions(model)["target"], model, keys)


def spelled(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {parameter.metavar}"


def command_entry(name, command):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    options = [one for one in command.params if one not in arguments]
    required = [spelled(one) for one in options if one.required]
    shared = [f"[{spelled(one)}]" for one in options if one.opts[0] in SHARED_OPTIONS]
    # What follows `--` is another program's.
    words = sorted([*map(spelled, arguments), *required, *shared], key=lambda word: word.startswith("-- "))
    yield f"- **`{' '.join([name, *words])}`** {' '.join(command.help.split())}"
    for option in options:
        if option.opts[0] not in SHARED_OPTIONS:
            default = option.show_default if isinstance(option.show_default, str) else option.default
            yield f"  - `{spelled(option)}` {option.help}" + (f" Default: {default}." if default else "")


def commands():
    known = typer.main.get_command(build_app()).commands
    for heading, names in GROUPS.items():
        yield f"## {heading}"
        yield "\n".join(line for name in names for line in command_entry(name, known[name]))


def main():
    for name, parts in (("release-toml.md", settings()), ("commands.md", commands())):
        page = FOLDER / name
        old = page.read_text()
        new = "\n\n".join([old[: old.index(START)] + START, *parts, old[old.index(END) :]])
        if "--check" not in sys.argv:
            page.write_text(new)
        elif new != old:
            sys.exit(f"{page} is stale: run `make reference`")


if __name__ == "__main__":
    main()
