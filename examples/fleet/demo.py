"""Release to three nginx servers over SSH, while visitors keep coming. `make demo-fleet` runs this.

Everything runs on loopback, in a temporary folder, on the servers that the tests use.
"""

import os
import shutil
import subprocess
import sys

from tests.support.fleet import Fleet, Visitors, edition, fleet_in
from tests.support.project import Project
from tests.support.servers import postgresql, readable_folder
from tests.support.sites import write_files


def main() -> None:
    os.umask(0o022)
    tell("Start three web servers, each with sshd and nginx, a balancer, and PostgreSQL for the ledger.")
    with (
        readable_folder() as folder,
        fleet_in(folder, live=f"if (-f {folder}/traps$uri) {{ return 500; }}") as fleet,
        postgresql() as database,
    ):
        settings = {
            "name": "demo",
            "site": {"dir": "dist", "live_url": fleet.live_url},
            "deploy": fleet.deploy_table,
            "ledger": {"store": database.new_database()},
            "gates": {"auto": [1, 2, 3, 4]},
        }
        with Project(folder / "project", settings) as project:
            tell("The first release. Its gates pass by themselves here; `make demo` shows them.")
            release(project, fleet, "one")
            with Visitors(fleet.live_url) as visitors:
                tell("Visitors come now. The next release passes as a candidate, but fails on live.")
                write_files(folder / "traps", {"two.txt": ""})
                release(project, fleet, "two", expect=8)
                print(f"It was seen on: {', '.join(visitors.servers_that_showed('two'))}")

                tell("A sound release: web1 first, then the others, then a sweep through the balancer.")
                release(project, fleet, "three")

                tell("And back again.")
                command(project, fleet, "rollback", "--to", "previous")
            tell(
                f"{len(visitors.pages)} pages were loaded, with {len(visitors.errors)} errors. "
                f"{visitors.mixed} of them got their script from a server that had another release."
            )


def release(project: Project, fleet: Fleet, name: str, expect: int = 0) -> None:
    shutil.rmtree(project.folder / "dist", ignore_errors=True)
    project.write({**edition(name), **{f"notes/{number}.txt": "unchanged" for number in range(9)}}, "dist")
    command(project, fleet, "run", expect=expect)


def command(project: Project, fleet: Fleet, verb: str, *arguments: str, expect: int = 0) -> None:
    words = ["release-runner", verb, "release.toml", *arguments]
    print(f"$ {' '.join(words)}", flush=True)
    if subprocess.run(words, cwd=project.folder, stdin=subprocess.DEVNULL).returncode != expect:
        sys.exit("That did not go as the demo expects; the cause is above.")
    editions = zip(fleet.servers, fleet.editions(), strict=True)
    print("Now " + ", ".join(f"{server.name} serves {name}" for server, name in editions), flush=True)


def tell(text: str) -> None:
    print(f"\n==> {text}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nThe demo was interrupted. `make demo-fleet` starts over.")
