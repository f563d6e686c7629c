"""One nginx and its root, reached through a connector."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from runner.release.deployment import Deployment, Endpoint, Wiring
from runner.release.files.hashed_names import is_hashed_asset
from runner.release.files.kept_assets import naming_no_dropped_page, replaced_assets
from runner.system import console
from runner.system.errors import Refused, RunnerError, Transient, Unreachable, collect
from runner.targets.disks import ManifestOf
from runner.targets.nginx import claim, probe, reserve
from runner.targets.nginx.connector import Connector, Link, LinkFiles, Remove, Step
from runner.targets.nginx.control import NOTHING, Control
from runner.targets.nginx.layout import ROLES
from runner.targets.nginx.releases import Releases
from runner.targets.nginx.settings import Machine
from runner.targets.nginx.survey import ADOPTED, Selection, Survey
from runner.targets.nginx.upload import SiteUpload, Source, read_stored_tree
from runner.targets.nginx.wiring import read_wiring
from runner.targets.protocol import explained


class NginxServer:
    def __init__(self, machine: Machine, connector: Connector) -> None:
        self.name, self.live = machine.name, machine.live
        self.machine, self.connector = machine, connector
        self.releases = Releases(connector, machine)
        self.peers: Sequence[NginxServer] = ()
        self._control = Control(connector, machine)

    def survey(self) -> Survey:
        """Every change starts from one, so none is made to another's root."""
        survey = Survey(self.connector)
        claim.require_own(self.connector, survey, self.machine.owner)
        return survey

    @explained
    def current(self) -> Deployment | None:
        """What the configuration selects. After a crash before the reload, `switch` makes nginx follow."""
        selection = Selection.of(self.connector)
        name = selection.selected("live")
        return self.deployment(selection, name) if name else None

    def deployment(self, selection: Selection, name: str) -> Deployment:
        url = self.machine.preview.url if selection.selected("preview") == name else ""
        return Deployment(name, None if name.startswith(ADOPTED) else name, url)

    def is_whole(self, survey: Survey, name: str, beside: str | None = None) -> bool:
        """Whether its files are as they were written, each hashed now."""
        top = survey.tree(name)
        return top is not None and self.connector.trees.is_whole(top, survey.tree(beside) if beside else None)

    def holds_damaged(self, name: str, beside: str | None) -> bool:
        """A server that neither serves it nor could is only behind: it will fetch a sound copy."""
        survey = self.survey()
        is_held = survey.selected("live") == name or survey.can_be_switched_to(name)
        return is_held and not self.is_whole(survey, name, beside)

    def check(self) -> list[RunnerError]:
        errors = self.connector.check([*filter(None, (self.machine.test, self.machine.reload))])
        if any(isinstance(error, Unreachable) for error in errors):
            return errors
        can_run_commands = not errors
        with collect(errors):
            survey = self._check_root()
            if can_run_commands:
                self._check_nginx(survey)
        # Otherwise this would show only after the switch, and cause a rollback of the other servers too.
        if self.peers and not probe.is_listening(self.live):
            errors.append(
                Refused(
                    f"server {self.name} takes no connection at {self.live.url}",
                    "start nginx there, or correct its live_url",
                )
            )
        return errors

    def wiring(self) -> Wiring:
        machine = self.machine
        wiring = read_wiring(
            self.connector.read_configuration,
            [machine.test, machine.reload],
            machine.root,
            machine.live.url,
            machine.preview.url,
            machine.nginx_conf,
            machine.live.base,
        )
        if not self.name:
            return wiring
        # From here it cannot be told whether all of that configuration was readable.
        for error in wiring.errors:
            console.warn(f"{self.name}, as far as this account can see: {error}")
        return wiring._replace(errors=[], asked_as=machine.preview.asked_as)

    def write(self, upload: SiteUpload) -> None:
        survey = self._with_no_trial()
        if not survey.records:  # else a candidate that is then rejected would have taken the root
            self.connector.apply(claim.claiming(survey, self.machine.owner))
        self.releases.write(survey, upload)
        self.connector.apply(reserve.refill(survey))

    @explained
    def preview(self, deployment: Deployment) -> Endpoint:
        endpoint, survey = self.machine.preview, self._ready_for(deployment)
        is_shown = (
            not self._reconfigure(survey, [deployment.id]) and survey.selected("preview") == deployment.id
        )
        if not (is_shown and probe.previews(endpoint, deployment)):
            self._control.select(survey, "preview", deployment.id, partial(self._await_preview, deployment))
        return endpoint

    def end_preview(self, deployment: Deployment) -> None:
        if self._with_no_trial().selected("preview") == deployment.id:
            self.connector.apply([Link("preview", NOTHING)])
            self._control.reload()
            probe.wait_out_old_workers(lambda: not probe.previews(self.machine.preview, deployment))

    def was_reverted(self) -> bool:
        """A switch moves the old `live` to `previous`, so the two agree only once someone has put it back."""
        links = Selection.of(self.connector).seen.links
        return links.get("live") != NOTHING and links.get("previous") == links.get("live", NOTHING)

    @explained
    def switch(self, to: Deployment, *, rollback: bool) -> None:
        attempt = partial(self._switch, to, rollback=rollback)
        if rollback:
            attempt = partial(reserve.freeing_space_for, self.connector, attempt)
        try:
            explained(attempt)()
        except Refused as error:
            if self.current() != to:
                raise
            # Not a refusal: the link has moved, so nginx has followed it or will at its next reload.
            raise Transient(error.cause, error.remedy) from error

    def serve_assets_of_next(self, live: Deployment, coming: Deployment) -> None:
        """For the pages that other servers of a fleet show first. `coming` has kept what it needs itself."""
        survey = self.survey()
        if survey.tree(live.id) and live != coming:
            own, next_site = (self.releases.contents(survey, each.id).site for each in (live, coming))
            self._serve_beside(live.id, coming.id, "all", filter(is_hashed_asset, next_site.keys() - own))

    def mend(self, manifest_of: ManifestOf) -> None:
        def attempt() -> Survey:
            survey = self._with_no_trial()
            if self._needs_mending(survey):
                survey = self._mended(survey, survey.in_use(), manifest_of)
                self._test_and_reload()  # nginx may have started with the empty files
            return survey

        survey = reserve.freeing_space_for(self.connector, attempt)
        # The root of an earlier version has no claim yet. It goes to the site that is seen to serve it.
        if (steps := claim.claiming(survey, self.machine.owner)) and (name := survey.selected("live")):
            self.connector.apply(steps if probe.serves(self.live, self.deployment(survey, name)) else [])
        self._reconfigure(survey, survey.in_use(), self._test_and_reload)

    def prune(self, keep: Collection[str]) -> None:
        survey = self._with_no_trial()
        self.releases.remove_all_but(survey, {*keep, *survey.in_use(), *filter(None, [survey.previous()])})

    def _switch(self, to: Deployment, *, rollback: bool) -> None:
        survey = self._ready_for(to)
        if not rollback:  # if there is no room for a rollback, the switch does not happen
            self.connector.apply([*reserve.refill(survey), *claim.claiming(survey, self.machine.owner)])
        leaving = survey.selected("live")
        other = survey.beside(to.id) if leaving == to.id else leaving
        if other and self.machine.site.keep_assets_days and survey.is_newer(other, than=to.id):
            # Pages of the newer release are still open in browsers, and `to` has kept none of its assets.
            own, newer = (self.releases.contents(survey, name) for name in (to.id, other))
            read = partial(self.releases.site_file, other)
            assets = naming_no_dropped_page(replaced_assets(own, newer), own, newer, read)
            self._serve_beside(to.id, other, "kept", assets)
        else:
            self.connector.apply([step for step in _nothing_beside(to.id) if step.path in survey.seen.names])
        try:
            self._reconfigure(survey, [to.id])
        except OSError as error:  # as on a full disk
            if not rollback:
                raise
            console.warn(f"{to} goes back with nginx's settings of its own day: {error.strerror}")
        self._control.select(survey, "live", to.id, partial(self._await_live, survey, to))

    def _serve_beside(self, name: str, other: str, kind: str, assets: Iterable[str]) -> None:
        """nginx follows these links for each request, with no reload. No move fails for their sake."""
        inside = f"beside/{other}/{kind}"
        links = LinkFiles(f"releases/{name}/{inside}", f"releases/{other}/site", sorted(assets))
        try:
            self.connector.apply([links, Link(f"releases/{name}/site.beside", inside)])
        except OSError:
            self.connector.apply(_nothing_beside(name))

    def _reconfigure(self, survey: Survey, names: list[str], load: Callable[[], None] = lambda: None) -> bool:
        """Bring their copies of the operator's lines up to date. Returns whether any file changed."""
        fitted = list(self.releases.reconfigured(survey, names))
        changed = [
            new for new in fitted if new.record.configuration != survey.records[new.name].configuration
        ]
        for new in changed:
            # After a crash, this record calls no file edited, and has the next start begin again.
            unfinished = new.writing_record(configuration={}, surroundings="")
            self.connector.apply([unfinished, *new.writing_files()])
        if changed:
            load()
        self.connector.apply([new.writing_record() for new in fitted])
        return bool(changed)

    def _test_and_reload(self) -> None:
        self._control.test()
        self._control.reload()

    def _ready_for(self, deployment: Deployment) -> Survey:
        """Mend or fetch whatever would keep nginx from loading it."""
        survey, name = self._with_no_trial(), deployment.id
        survey = self._mended(survey, list(dict.fromkeys([name, *survey.in_use()])))
        if not survey.can_be_loaded(name) and self._fetch(name):
            survey = self.survey()
        if not survey.can_be_loaded(name):
            raise Refused(
                f"deployment {name} is missing from {self.connector.show(survey.root / 'releases')}, "
                "or damaged",
                "release its inputs again, or choose another deployment",
            )
        return survey

    def _with_no_trial(self) -> Survey:
        survey = self.survey()
        if survey.is_on_trial():
            self._control.end_trials(survey)
            return self.survey()
        return survey

    def _needs_mending(self, survey: Survey) -> bool:
        return self._control.lacks_tables(survey) or any(map(survey.has_emptied_files, survey.in_use()))

    def _mended(self, survey: Survey, names: list[str], manifest_of: ManifestOf | None = None) -> Survey:
        emptied = list(filter(survey.has_emptied_files, names))
        if not (emptied or self._control.lacks_tables(survey)):
            return survey
        for name in emptied:
            release = self.releases.release(name)
            if not (release or name.startswith(ADOPTED)) and manifest_of:
                release = manifest_of(name)
            if release or name.startswith(ADOPTED):
                self.releases.derive_again(survey, name, release)
                console.warn(
                    f"mended the empty files in {self.connector.show(survey.root / 'releases' / name)}"
                )
            elif name == survey.selected("preview"):
                self.connector.apply([Link("preview", NOTHING)])  # or nginx would refuse every reload
        self.connector.apply([self._control.include_tables(survey)])
        return self.survey()

    def _fetch(self, name: str) -> bool:
        """Copy a deployment from the first other server that holds it whole."""
        for peer in self.peers:
            with ExitStack() as cleanup:
                upload = None
                with suppress(Unreachable):
                    upload = peer._copy_of(name, cleanup)
                if upload:
                    console.say(f"copying {name} from {peer.name} to {self.name}")
                    self.write(upload)
                    return True
        return False

    def _copy_of(self, name: str, cleanup: ExitStack) -> SiteUpload | None:
        survey = self.survey()
        top, release = survey.tree(name), self.releases.release(name) if name in survey.records else None
        if not (top and (release or name.startswith(ADOPTED))):
            return None
        folder = cleanup.enter_context(self.connector.fetched(survey.root / "trees" / top))
        if (found := read_stored_tree(folder, top)) is None:
            return None
        inventory = self.releases.inventory(survey, name) or found
        return cleanup.enter_context(SiteUpload(name, release, inventory, Source(folder)))

    def _await_preview(self, deployment: Deployment) -> None:
        endpoint = self.machine.preview
        if probe.wait_out_old_workers(lambda: probe.previews(endpoint, deployment)):
            return
        if (loaded := probe.loaded(endpoint)) and loaded[0] != deployment.id:
            raise self._failed_reload(f"{endpoint.url} still shows {loaded[0]}")
        self._warn_of_reload(endpoint, deployment)

    def _await_live(self, before: Survey, to: Deployment) -> None:
        previewed = before.selected("preview")
        expected = to.id if before.has_file(to.id, probe.NAMES_ITSELF) else None

        def has_loaded() -> bool | None:
            if not before.has_file(previewed, probe.NAMES_LIVE):
                return None
            loaded = probe.loaded(self.machine.preview)
            return loaded and loaded[1] == expected

        def is_right() -> bool | None:
            # A cache in front of live is purged only after the switch, so the preview is believed first.
            verdict = has_loaded()
            return probe.serves(self.live, to) if verdict is None else verdict

        if probe.wait_out_old_workers(is_right):
            return
        if has_loaded() is False and not probe.serves(self.live, to):
            raise self._failed_reload("its old worker processes still serve the previous release")
        self._warn_of_reload(self.live, to)

    def _failed_reload(self, sign: str) -> Refused:
        return Refused(
            f"the reload failed inside {self.machine.nginx}: the command exited 0, but after "
            f"{probe.PATIENCE_SECONDS:g} s {sign}",
            "nginx's error log has the cause, such as a port that is in use; correct it, then start again",
        )

    def _warn_of_reload(self, endpoint: Endpoint, deployment: Deployment) -> None:
        """Warn that nginx has not confirmed the reload. The caller's wait for the marker will decide."""
        console.warn(
            f"{endpoint.url} does not show {deployment.id} yet. Unless a cache is in the way, "
            f"{self.machine.nginx} lacks the include or failed to reload: see its error log"
        )

    def _check_root(self) -> Survey:
        root, show = self.connector.root, self.connector.show
        if closed := self.connector.unwritable([root, root / "http", root / "releases", root / "trees"]):
            raise Refused(
                f"{show(closed)} is not a folder that this account can write to, "
                "and [deploy] root needs that",
                f"create {show(root)} and give it to this account",
            )
        survey = self.survey()
        seen = survey.seen
        for role in (role for role in ROLES if role in seen.names and role not in seen.links):
            if role not in seen.folders or any(name.startswith(f"{role}/") for name in seen.names):
                raise Refused(
                    f"{show(root / role)} holds files that the runner did not write", "move them elsewhere"
                )
        _ = survey.records  # refuses a newer format
        return survey

    def _check_nginx(self, survey: Survey) -> None:
        if survey.is_on_trial():  # the test would judge a link that is about to be undone
            return
        if not self._needs_mending(survey):
            self._control.test()
            self._check_copied_lines(survey)
            return
        root = self.connector.show(survey.root)
        raise Refused(
            f"configuration under {root} is empty or missing, as after a power cut, so nginx may not start",
            "`release-runner run` and `rollback` write it again. If `run` gave this message, the ledger has "
            f"lost that release too: go back with `rollback --to ID`, or else remove the link {root}/live, "
            "which takes the site down until the next release",
        )

    def _check_copied_lines(self, survey: Survey) -> None:
        file = "live/server.conf"
        for new in self.releases.reconfigured(survey, [*filter(None, [survey.selected("live")])]):
            if new.record.configuration[file] != survey.records[new.name].configuration.get(file):
                raise Refused(
                    f"the configuration of {self.machine.nginx} has changed, and live still has a copy of "
                    "its earlier lines, such as `add_header` or `types`",
                    "`release-runner run` brings the copy up to date, also with nothing to release",
                )


def _nothing_beside(name: str) -> list[Step]:
    return [Remove(f"releases/{name}/site.beside"), Remove(f"releases/{name}/beside")]
