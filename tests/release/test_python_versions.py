"""No result depends on the patch version of Python."""

import ast
import re
from pathlib import Path

import pytest

import runner
from runner.checks.site.addresses import is_loopback
from runner.release.settings.guard import POSSESSIVE_GROUP
from runner.release.urls import ascii_host
from runner.system.errors import RunnerError
from tests.release.projects import project

# What a pattern is put together from may be a group, and so may a count be filled in.
FILLED_IN = re.compile(r"%[sd]")


def texts(source):
    """Each string, with a group wherever something is filled in. `()` stands only in lists of characters."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            text = "".join(part.value if isinstance(part, ast.Constant) else "(x)" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            text = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
        else:
            continue
        yield node.lineno, FILLED_IN.sub("(x)", text).replace("{(x)}", "{1}").replace("()", "")


def possessive_groups(source):
    return sorted({line for line, text in texts(source) if POSSESSIVE_GROUP.search(text)})


@pytest.mark.parametrize(
    ("source", "is_found"),
    [
        ('r"(?:ab?c)*+"', True),
        (r'rb"(a\\)++"', True),
        ('r"(?:ab){0,5}+"', True),
        ('rf"{word}?+"', True),
        ('rf"(?:ab){{{count}}}+"', True),
        ('rb"%s*+" % word', True),
        (r'r"(?>(?:ab?c)*)[a-z]*+\)++"', False),
    ],
)
def test_a_possessive_group_is_told_from_what_is_safe(source, is_found):
    assert bool(possessive_groups(source)) == is_found


def test_the_source_has_no_possessive_group():
    """Before 3.11.5, a turn of `(?:ab?c)*+` that fails halfway keeps what it read. Use `(?>(?:ab?c)*)`."""
    root = Path(runner.__file__).parent
    nginx_runs_it = root / "targets/nginx/matching.py"
    found = [
        f"{file}:{line}"
        for file in sorted(set(root.rglob("*.py")) - {nginx_runs_it})
        for line in possessive_groups(file.read_text())
        if "(ab)*+" not in file.read_text().splitlines()[line - 1]  # the message that refuses one
    ]
    assert found == []


def test_an_operators_possessive_group_is_refused_with_a_spelling_that_works(tmp_path):
    more = "[guard]\npatterns = [{ name = 'own', regex = '%s' }]"
    with pytest.raises(RunnerError, match=r"release.toml:13: .* write \(\?>\(ab\)\*\)"):
        project(tmp_path, {}, more % "x(ab)*+")
    assert project(tmp_path, {}, more % "x(?>(ab)*)").guard.patterns


def test_addresses_that_the_standard_library_has_changed_its_mind_about():
    assert is_loopback("http://[::ffff:127.0.0.1]")
    assert ascii_host("[::1]:80") == "[::1]:80"
    with pytest.raises(ValueError):
        ascii_host("[abc]")
