"""The docs say nothing that the product does not do."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import typing

import pytest
import typer
from pydantic import BaseModel
from typer.testing import CliRunner

from runner.cli.app import COMMANDS, build_app
from runner.release.settings.gates import HostPolicy
from runner.release.settings.policy import load_policy
from runner.run.release_file import load_config
from runner.targets.registry import ReleaseToml
from tests.support.project import toml
from tests.support.servers import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "SKILL.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
CLI = typer.main.get_command(build_app())
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
SMALLEST = {
    "name": "blog",
    "site": {"dir": "dist", "live_url": "https://www.example.org"},
    "deploy": {"target": "nginx", "root": "www", "preview_url": "http://127.0.0.1:8081", "reload": ["true"]},
}


def blocks(text, language):
    return [body for kind, body in BLOCK.findall(text) if kind == language]


def spans(text):
    return re.findall(r"`([^`]+)`", BLOCK.sub("", text))


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def mistakes_in(text):
    """Commands and flags that the CLI lacks, and examples that it would not parse."""
    lines = [line for block in blocks(text, "sh") for line in block.replace("\\\n", " ").splitlines()]
    mentions = [(line, True) for line in lines] + [(span, False) for span in spans(text)]
    for line, is_example in mentions:
        named = re.match(rf"(?:{'|'.join(COMMANDS)}) (?:\S+ )*--", line) and not is_example
        for call in [line] if named else re.findall(r"(?<![\w/@.-])release-runner +([^|&;>#<]*)", line):
            verb, *words = shlex.split(call.rstrip(")"))
            command, words = (
                (CLI, [verb, *words]) if verb.startswith("-") else (CLI.commands.get(verb), words)
            )
            if command is None:
                yield f"{verb}: no such command"
                continue
            own = words[: words.index("--")] if "--" in words else words
            for flag in set(re.findall(r"--[\w-]+", " ".join(own))) - flags_of(command) - {"--help"}:
                yield f"{verb} has no {flag}"
            if is_example and command is not CLI:
                try:
                    command.make_context(verb, words)
                except Exception as error:
                    yield f"{call}: {error!r}"


@each_page
def test_every_command_and_flag_exists(page):
    assert list(mistakes_in(page.read_text())) == []


@pytest.mark.parametrize(
    "text",
    [
        "`release-runner deploy FILE`",
        "`release-runner status FILE [--follow]`",
        "`verify --again`",
        "```sh\nrelease-runner adopt release.toml\n```",
    ],
)
def test_that_check_can_fail(text):
    assert list(mistakes_in(text))


def test_the_reference_is_what_the_code_says(tmp_path):
    for folder in ("scripts", "docs/reference"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    check = [sys.executable, tmp_path / "scripts/write-reference.py", "--check"]
    subprocess.run(check, check=True)
    page = tmp_path / "docs/reference/commands.md"
    page.write_text(page.read_text().replace("`--replace`", "`--substitute`"))
    assert "commands.md is stale" in subprocess.run(check, capture_output=True, text=True).stderr


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for inner in typing.get_args(annotation):
        yield from keys_of(inner)


def test_every_key_is_documented():
    code = " ".join(spans((REPOSITORY / "docs/reference/release-toml.md").read_text()))
    assert {*keys_of(ReleaseToml), *keys_of(HostPolicy)} - set(re.findall(r"\w+", code)) == set()


def test_every_toml_example_loads(tmp_path, monkeypatch):
    file, examples = (
        tmp_path / "example.toml",
        [one for page in PAGES for one in blocks(page.read_text(), "toml")],
    )
    monkeypatch.setenv("RELEASE_RUNNER_POLICY", str(file))
    assert len(examples) > 15
    for example in examples:
        if example.startswith("# policy.toml"):
            file.write_text(example)
            assert load_policy().signers
            continue
        if example.startswith("[[steps."):
            example = f'[[steps]]\nname = "a"\ncommand = ["a"]\ncheck = ["a"]\n{example}'
        given = tomllib.loads(example)
        settings = {**SMALLEST, **given, "site": {**SMALLEST["site"], **given.get("site", {})}}
        file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
        assert load_config(file).name == settings["name"]


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_every_test_that_the_docs_name_exists():
    named = {span for page in PAGES for span in spans(page.read_text()) if re.fullmatch(r"test_\w+", span)}
    source = "".join(path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    assert named and named - set(re.findall(r"def (test_\w+)", source)) == set()


def test_the_skill_is_short_and_covers_every_exit_code():
    lines = (REPOSITORY / "SKILL.md").read_text().splitlines()
    codes = [int(found[1]) for line in lines if (found := re.match(r"\| (\d+) \|", line))]
    assert len(lines) < 200 and codes == [0, 1, 2, 3, 4, 5, 6, 7, 8, 75]


def test_the_help_lists_every_command_and_the_daily_path_first():
    shown = re.findall(r"^  ([a-z-]+)  ", CliRunner().invoke(build_app(), ["--help"]).output, re.MULTILINE)
    commands = [name for name in shown if not name.startswith("-")]
    assert commands == list(COMMANDS) and commands[:5] == ["diff", "run", "status", "review", "rollback"]
