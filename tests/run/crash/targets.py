"""The targets, as their visitors and their other administrators meet them."""

import json
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.targets.nginx.target import NginxTarget
from tests.run.crash.starts import Killed
from tests.support.nginx_site import get, nginx_site
from tests.support.servers import readable_folder, wait_until
from tests.support.sites import write_files
from tests.support.vercel import Drop, Vercel
from tests.support.vercel_wire import Reply
from tests.support.workers import TOKEN, Worker
from tests.targets.hosts import adopt, command_server


def pages(edition):
    return {"index.html": f"home {edition}", "about.html": f"about {edition}", f"{edition}.css": "a {}"}


class OnNginx:
    def __init__(self, served):
        self.served, self.live_url, self.deploy, self.env = served, served.live_url, served.deploy_table, {}
        self._old_worker = self._reloading = None

    def set_up(self, world, edition):
        today = write_files(world.folder / "today", pages(edition))
        world.command("adopt", today, expect=0, checked=False)

    def publish_by_hand(self, world, edition):
        """With no lock, and no word in the site's record."""
        wait_until(lambda: not list(self.served.root.glob(".undo-*")), "a dead runner's trial to be undone")
        (self.served.root / "live").unlink()
        self._old_worker = self._worker()
        adopt(NginxTarget(self.served.config), write_files(world.folder / edition, pages(edition)))

    def deployments_of(self, release):
        markers = self.served.root.glob("releases/*/site/.well-known/release-runner.json")
        return [marker for marker in markers if json.loads(marker.read_text())["release"] == release]

    def before(self, start, effect):
        if effect.label == "run nginx reload":
            self._reloading = self._worker()

    def after(self, start, effect, result):
        if effect.label == "run nginx reload" and result == 0:
            self._old_worker = self._reloading

    def steady(self):
        """Wait until one worker answers, so that several requests show one configuration."""

        def has_left():
            with suppress(FileNotFoundError, ProcessLookupError):
                return Path(f"/proc/{self._old_worker}/cmdline").read_bytes().count(b"shutting down")
            return True

        wait_until(has_left, "nginx to finish its reload")
        self._old_worker = None

    def check_at_rest(self, release):
        """The next reload, whoever asks for it, changes nothing."""
        marker = self.served.root / "live/../site/.well-known/release-runner.json"
        assert (json.loads(marker.read_text())["release"] if marker.exists() else None) == release

    def _worker(self):
        self.steady()
        return int(get(self.live_url, "/worker").body)


class OnCommand(OnNginx):
    """The example of the command target, on real nginx."""

    def __init__(self, host):
        self.host, self.root, self.live_url = host, host.config.folder / "server", host.live_url
        script = str(host.config.folder / "host-from-anywhere/host.sh")
        names = ("find", "deploy", "current", "switch", "preview", "deployments", "prune")
        self.deploy = {"target": "command", **{name: [script, name] for name in names}}
        self.env, self._old_worker = {"PATH": host.path}, None

    def publish_by_hand(self, world, edition):
        folder = self.root / "releases" / edition
        write_files(folder / "site", pages(edition))
        write_files(folder, {"nginx/server.conf": f"root {folder}/site;"})
        (self.root / "live").unlink()
        (self.root / "live").symlink_to(f"releases/{edition}")
        self._old_worker = self._worker()
        subprocess.run(self.host.server.reload, check=True, capture_output=True)

    set_up = publish_by_hand

    def deployments_of(self, release):
        return list(self.root.glob(f"releases/{release}"))

    def before(self, start, effect):
        if effect.label in ("run host.sh switch", "run host.sh preview"):
            self._reloading = self._worker()

    def after(self, start, effect, result):
        if effect.label in ("run host.sh switch", "run host.sh preview") and result == 0:
            self._old_worker = self._reloading

    def check_at_rest(self, release):
        marker = self.root / "live/site/.well-known/release-runner.json"
        assert (json.loads(marker.read_text())["release"] if marker.exists() else None) == release


class OnVercel(Vercel):
    def __enter__(self):
        super().__enter__()
        self.deploy, _, self.env = self.settings()
        return self

    def publish_by_hand(self, world, edition):
        self.project.settle()
        self.add_deployment(pages(edition), live=True)

    set_up = publish_by_hand

    def before(self, start, effect):
        """The CLI's requests are effects too."""

        def hook(moment, request):
            label = f"CLI {request}"
            try:
                if moment == "before":
                    lost[:] = [
                        start.before("read" if request.method == "GET" else "request", label) == "lose"
                    ]
                    return
                start.after("request", label, None)
            except Killed:
                self.hook = lambda moment, request: None
                start.kill()
                raise Drop from None
            if lost[0]:
                raise Drop

        lost = []
        self.hook = hook if effect.label == "run vercel deploy" else self.hook

    def after(self, start, effect, result):
        if effect.label == "run vercel deploy":
            self.hook = lambda moment, request: None

    def steady(self):
        """The stand-in moves only when its API is asked."""

    def check_at_rest(self, release):
        self.project.settle()
        places = {self.project.aliases[domain] for domain in self.domains} | {self.project.pointer}
        assert [self.project.deployments[place].meta.get("releaseId") for place in places] == [release]

    def _live(self, request):
        reply = super()._live(request)
        is_trapped = reply.status == 200 and (self.traps / request.path[1:]).is_file()
        return Reply(500) if is_trapped else reply


class OnCloudflare(Worker):
    def __init__(self, folder):
        super().__init__()
        self.traps, self.env = folder / "traps", {"CLOUDFLARE_API_TOKEN": TOKEN}

    def __enter__(self):
        super().__enter__()
        self.deploy = self.deploy_table
        return self

    def publish_by_hand(self, world, edition):
        # Without the second name, /about.html would redirect to it.
        super().publish_by_hand({**pages(edition), "about": f"about {edition}"})

    set_up = publish_by_hand

    def deployments_of(self, release):
        return [version for version in self.versions if release in str(version.metadata.get("annotations"))]

    def before(self, start, effect):
        """The runner's own requests are all that reach it."""

    def after(self, start, effect, result):
        pass

    def steady(self):
        """A switch takes no time."""

    def check_at_rest(self, release):
        [share] = self.deployments[0]["versions"]
        assert not release or [share["version_id"]] == [one.id for one in self.deployments_of(release)]

    def _live(self, request):
        self.broken_on_live = {f"/{trap.name}" for trap in self.traps.iterdir()}
        return super()._live(request)


@contextmanager
def on_nginx(folder):
    with nginx_site(folder, live=_with_traps(folder), serving=folder / "today") as served:
        served.configure(live=_with_traps(folder))  # for the reload in `adopt`
        yield OnNginx(served)


@contextmanager
def on_command(folder):
    # Its scripts must lie where programs may run.
    with readable_folder() as own, command_server(own, live=_with_traps(folder)) as host:
        yield OnCommand(host)


def _with_traps(folder):
    return f"if (-f {folder}/traps$uri) {{ return 500; }} location = /worker {{ return 200 $pid; }}"


@contextmanager
def on_vercel(folder):
    # Its CLI must lie where programs may run.
    with readable_folder() as own, OnVercel(own, first_site=None) as vercel:
        vercel.traps = folder / "traps"
        yield vercel


TARGETS = {"nginx": on_nginx, "vercel": on_vercel, "command": on_command, "cloudflare": OnCloudflare}
