"""A daily release, from its start to live: one page edited in a real manual, or in a small site."""

import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from bench import bounds
from bench.measuring import Race
from bench.rows import Inputs, Target
from runner.release.routing.router import encode_path
from runner.release.settings.inspect import SiteCheckKind
from tests.support.nginx_site import nginx_site
from tests.support.project import COMMAND, Project
from tests.support.servers import REPOSITORY, program, readable_folder
from tests.support.sites import write_files

WHOLE, CHANGED, LIMITED = "run", 'run, scope "changed"', "the same at 100 a second"
EARLIER = "efc4a85"
_SMALL_PAGES = 100
_PAGE = "edited.html"
_LYCHEE = "-n --max-concurrency 64 --host-concurrency 64 --host-request-interval 0"
# Both servers share one allowance. What goes beyond it waits its turn, as behind a relay.
_LIMIT = "limit_req_zone $server_addr zone=all:1m rate=100r/s; limit_req zone=all burst=1000;"


def daily(inputs: Inputs, race: Race) -> Iterator[Target]:
    with _released(inputs.manual, COMMAND, get_args(SiteCheckKind)) as project:
        served, site, folder = project.served, project.settings["site"]["dir"], project.folder.parent
        shutil.copytree(site, folder / "script-0")
        for number in race.rounds():
            for name, scope, http in (
                (WHOLE, "all", ""),
                (CHANGED, "changed", ""),
                (LIMITED, "changed", _LIMIT),
            ):
                served.configure(http=http)  # the run's own reload brings it into force
                project.configure(verify={"scope": scope})
                _release_an_edit(race, name, project, number)
                assert ("Scope: what changed" in project.hold(3)) == (scope == "changed")
            served.configure()
            subprocess.run(served.nginx.reload, check=True, capture_output=True)
            _script(race, site, folder / f"script-{number}", folder / f"script-{number + 1}", served.live_url)
    yield Target("a whole run's speed over the script's", race.ratio("script", WHOLE), at_least=4)
    yield Target("its peak, MB", race.megabytes[WHOLE], at_most=300)
    yield Target('with scope "changed"', race.ratio("script", CHANGED), at_least=8)
    yield Target("its seconds at 100 requests a second", race.median(LIMITED), at_most=60)


def daily_small(inputs: Inputs, race: Race) -> Iterator[Target]:
    site = inputs.site_of(_SMALL_PAGES).folder
    earlier = [program(f"{REPOSITORY}/.tools/earlier-{EARLIER}/venv/bin/release-runner")]
    with _released(site, COMMAND) as project, _released(site, earlier) as peer:
        for number in race.rounds():
            _release_an_edit(race, "run", project, number)
            _release_an_edit(race, EARLIER, peer, number)
    yield Target(f"a run's speed over that of {EARLIER}", race.ratio(EARLIER, "run"), at_least=1.5)


@contextmanager
def _released(pages: Path, command: list[str], own_faults: Iterable[str] = ()) -> Iterator[Project]:
    """A copy of the pages is live on an nginx of its own, and every gate is automatic."""
    with readable_folder() as folder, nginx_site(folder) as served:
        site = shutil.copytree(pages, folder / "site")
        settings = {
            "name": "bench",
            "site": {"dir": site, "live_url": served.live_url},
            "deploy": served.deploy_table,
            "gates": {"auto": [1, 2, 3, 4]},
        }
        with Project(folder / "project", settings) as project:
            project.served, project.command = served, command
            _edit(site, "first")
            # A person approves the site's own faults, once. From then on the base has them too.
            project.configure(inspect={"levels": dict.fromkeys(own_faults, "person")})
            project.release()
            project.configure(inspect=None)
            yield project


def _release_an_edit(race: Race, name: str, project: Project, number: int) -> None:
    text = _edit(project.settings["site"]["dir"], f"{name} {number}")
    race.time(name, [*project.command, "run", project.file])
    assert project.live(f"/{_PAGE}").body == text


def _edit(site: Path, words: str) -> bytes:
    text = f"<!doctype html><title>Edited</title><p>This is the edit for {words}.".encode()
    write_files(site, {_PAGE: text})
    return text


def _script(race: Race, site: Path, previous: Path, new: Path, live_url: str) -> None:
    """Copy what changed, check the links offline, and ask for every URL once. Then the bounds."""
    names = [path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()]
    urls = site.parent / "urls.txt"
    urls.write_text("".join(f"{live_url}/{encode_path(name)}\n" for name in names))
    lychee, started = program("lychee"), time.monotonic()
    race.run("script", [program("rsync"), "-a", "--checksum", f"--link-dest={previous}", f"{site}/", new])
    offline = subprocess.run([lychee, "--offline", "-n", "--root-dir", new, new], capture_output=True)
    online, _ = race.run("script", [lychee, *_LYCHEE.split(), urls])
    race.note("script", time.monotonic() - started)
    assert offline.returncode in (0, 2) and b"Total" in offline.stdout  # 2: the manual has broken links
    assert f" {len(names)} OK" in online, online
    shutil.rmtree(previous)
    for name, work in (("pycurl alone, once", ["fetch", urls]), ("hashlib alone, once", ["hash", site])):
        assert int(race.time(name, [*bounds.COMMAND, *work], REPOSITORY)) == len(names)
