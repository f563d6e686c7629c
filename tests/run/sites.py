"""Sites with a fault that the tests of the way back share."""

import subprocess
from contextlib import contextmanager

from tests.support.project import NEW_SITE, OLD_SITE, Project, nginx_project
from tests.support.servers import wait_until
from tests.targets.hosts import command_server

OLD_HOME, NEW_HOME = (site["index.html"].encode() for site in (OLD_SITE, NEW_SITE))


@contextmanager
def _with_trap(folder, name, status):
    """While that file exists, live answers /a.css with that status. The preview does not."""
    with nginx_project(
        folder, live=f"location = /a.css {{ if (-f {folder}/{name}) {{ return {status}; }} }}"
    ) as project:
        (folder / name).touch()
        # A person would be asked about a URL that cannot be compared with live, before any switch.
        project.configure(verify={"patience": 0, "lost_urls": "warning"})
        yield project


def unknown_on_live(folder):
    return _with_trap(folder, "busy", 429)


def failing_on_live(folder):
    return _with_trap(folder, "broken", 410)


@contextmanager
def command_project(folder, live=""):
    with command_server(folder, live) as host:
        settings = {
            "name": "site",
            "site": {"dir": "dist", "live_url": host.live_url},
            "deploy": host.config.deploy.model_dump(exclude_none=True),
        }
        with Project(folder, settings, env={"PATH": host.path}) as project:
            project.write(NEW_SITE, "dist")
            yield project


def revert_by_hand(project):
    """As docs/how-to/recover.md says."""
    root = project.served.root
    subprocess.run(["sh", "-c", 'ln -sfn "$(readlink previous)" live'], cwd=root, check=True)
    subprocess.run(project.served.nginx.reload, check=True, capture_output=True)
    wait_until(lambda: all(project.live().body == OLD_HOME for _ in range(20)), "the revert")
