import pytest

from tests.support.systemd import UnitProject, booted


@pytest.fixture
def machine(folder):
    with booted() as made:
        yield made


@pytest.fixture
def blog(machine, folder):
    """A project under /tmp, with system units that run as root."""
    project = UnitProject(machine, machine.serve(folder), folder / "project")
    project.install()
    return project
