"""A target is one package and one line of the registry."""

import ast
import re
from typing import get_args

import pytest

from runner.targets.registry import TargetSettings
from tests.support.servers import REPOSITORY
from tests.targets.test_protocol import HOSTS

NAMES = {get_args(one.model_fields["target"].annotation)[0] for one in get_args(TargetSettings)}
# `init` writes a starter for nginx. It does not ask which target a release has.
STARTER = "cli/setup.py"


def questions_in(source):
    """The lines that compare with a target's name, look one up, or import from a target's package."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            imported = [f"{node.module}.{one.name}." for one in node.names]
            if any(one.startswith(f"runner.targets.{name}.") for one in imported for name in NAMES):
                yield node.lineno
        elif isinstance(node, ast.Compare | ast.Subscript | ast.Match):
            subject = node.subject if isinstance(node, ast.Match) else node
            if "deploy.target" in ast.unparse(subject):
                yield node.lineno


def test_nothing_outside_targets_asks_which_target_it_has():
    package = REPOSITORY / "runner"
    outside = [path for path in package.rglob("*.py") if not path.is_relative_to(package / "targets")]
    found = [
        f"{path.relative_to(package)}:{line}" for path in outside for line in questions_in(path.read_text())
    ]
    assert [place for place in found if not place.startswith(STARTER)] == []


@pytest.mark.parametrize(
    "source",
    [
        'config.deploy.target == "nginx"',
        "SECONDS[config.deploy.target]",
        "from runner.targets.vercel.api import VercelApi",
        "from runner.targets import nginx",
    ],
)
def test_that_check_can_fail(source):
    assert list(questions_in(source)) == [1]


def test_only_targets_and_the_reader_of_that_format_know_of_prebuilt_output():
    package = REPOSITORY / "runner"
    knowing = {
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        if not path.is_relative_to(package / "targets")
        and re.search(r"prebuilt|\bSTATIC\b", path.read_text())
    }
    assert knowing == {"release/release.py", "release/build_output.py"}  # the first has the stored field


@pytest.mark.parametrize("name", sorted(NAMES))
def test_settings_import_nothing_of_their_target(name):
    assert "runner.targets" not in (REPOSITORY / f"runner/targets/{name}/settings.py").read_text()


def test_the_shared_suite_covers_every_target():
    assert set(HOSTS) >= NAMES
