"""Runs `[site] build` so that only what it writes will ship, and notes what it was built from."""

from dataclasses import replace

from runner.checks.guard.env_files import mask_their_secrets
from runner.release.changes.commits import Receipt
from runner.release.files.output_folder import BuildRecord, OutputFolder, check_folder
from runner.release.files.sources import hash_sources, sources_digest
from runner.release.git import checkout
from runner.release.settings import Config
from runner.release.untrusted import run_untrusted
from runner.system import console
from runner.system.errors import Refused
from runner.system.text import some

_HOME_PAGE = "index.html"


def build(config: Config) -> Receipt:
    """`make_seal` fills in the receipt's digest of the output."""
    receipt, before = checkout(config), hash_sources(config)
    build_site(config)
    # A file that is new is taken for a by-product. One that has changed may have been edited too late for
    # this build, so its old hash is kept, and the next start finds it different.
    return receipt._replace(built=True, sources=sources_digest(config, hash_sources(config) | before))


def build_site(config: Config) -> None:
    output, shown = OutputFolder(config), config.shown(config.site.dir)
    if output.path.is_dir():
        check_folder(config, "site", output.path)  # it may be the project itself
    if displaced := output.undo_killed_build():
        console.warn(
            f"{shown} is as it was before a build was killed. What was written since is in {displaced}"
        )
    old, tracked, record = output.stamps(), output.tracked(), output.record
    outdated = {name for name, stamp in old.items() if record.written.get(name) == stamp}
    in_git = tracked or set()
    # A tracked home page is made by hand, or is committed output. Only a build without it shows which.
    is_committed = _HOME_PAGE in in_git
    by_hand = (in_git if is_committed else old.keys()) - outdated
    staying = set() if is_committed and not record.is_hand_made else in_git - outdated

    with output.holding_only(staying):
        failure, written = _run_command(config), output.stamps().keys() - staying
        if failure and not is_committed:
            needs_folder = bool(by_hand) and tracked is None and not record.has_worked_alone
        else:
            needs_folder = _HOME_PAGE in by_hand - staying and (bool(failure) or _HOME_PAGE not in written)
        if not (failure or needs_folder):
            output.put_back(deleting=outdated)
    if needs_folder:
        console.warn(f"the build does not make a site alone, so it runs again among the files of {shown}")
        with output.holding_only(staying := by_hand):
            failure, written = _run_command(config), output.stamps().keys() - staying
            if not failure:
                output.put_back(deleting=outdated)

    now = output.stamps()
    if failure:
        created = {name: stamp for name, stamp in now.items() if name not in old}
        output.remember(replace(record, written=record.written | created))
        hint = f". It finds only those files in {shown} that git tracks" * bool(by_hand - staying - in_git)
        raise Refused(f"the build failed: {failure}", f"correct it, and start again{hint}")
    if needs_folder and not is_committed and now == old:
        raise Refused(
            f"the build wrote nothing in {shown}, so what is there may be out of date",
            f"correct `build` or `dir` at {config.place('site', 'build')}; or `git add` a hand-made site",
        )
    left_out = {name: stamp for name, stamp in now.items() if name not in staying and name not in written}
    output.remember(
        BuildRecord(
            written={name: stamp for name, stamp in now.items() if name in written},
            left_out=left_out,
            has_worked_alone=not needs_folder,
            is_hand_made=_HOME_PAGE in staying and now.get(_HOME_PAGE) == old.get(_HOME_PAGE),
        )
    )
    if left_out:
        console.warn(
            f"not written by the build, so left in {shown} and not shipped: {some(sorted(left_out))}"
        )


def _run_command(config: Config) -> str:
    """Why it failed, or nothing."""
    site = config.site
    assert site.build is not None
    console.warn(f"build: {' '.join(site.build)}")
    built = run_untrusted(
        config, site.build, site.build_credentials, timeout=site.build_timeout, show_output=True
    )
    mask_their_secrets(config)  # the build may have fetched a .env
    return built.describe() if built.exit_code else ""
