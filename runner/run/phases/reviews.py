"""What a reviewer is shown: the comparison that goes into the seal, and the files beside the open HOLD."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from runner.approval.review.page import OpenGate, Review, changed_images, render
from runner.checks.guard.guard import Guard
from runner.machine.actions import Hold
from runner.machine.gate import warnings_in
from runner.release import git
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.changes.commits import Receipt, commit_lines, why_behind
from runner.release.changes.comparison import WITHHELD, Comparison
from runner.release.changes.comparison_text import DIFF_FILE, PAGE_FILE, full_diff, lines_after_diff
from runner.release.changes.pictures import PICTURES_FILE, STORED_PICTURES, Pair
from runner.release.deployment import Deployment
from runner.release.files.file_reader import Files
from runner.release.release import File, Release
from runner.run.workspace import Workspace, deployment_reader, input_reader
from runner.stores.contents.reader import Folder, Reader
from runner.stores.seal import Seal
from runner.system import console
from runner.system.files import write_atomic


def compare_with(workspace: Workspace, base: Deployment | None, release: Release) -> Comparison:
    from runner.approval.review.comparing import compare  # slow to import, and a restart compares nothing

    served, read_served = _served(workspace, base, release)
    found = compare(
        served,
        read_served,
        release,
        input_reader(workspace.config, release),
        live_url=workspace.config.site.live_url,
        blocks=workspace.guard.blocks,
        type_on_live=partial(_type_on_live, workspace) if base else None,
    )
    return replace(found, is_base_known=served is not None or base is None)


def _type_on_live(workspace: Workspace, path: str) -> str:
    from runner.checks.sweep.site_client import SiteClient  # slow to import, and seldom needed

    return SiteClient(workspace.live, workspace.config.verify).content_type(path)


def _served(workspace: Workspace, base: Deployment | None, release: Release) -> tuple[Release | None, Files]:
    served = workspace.contents(base)
    if base is None or served is None:
        return None, Reader({}, [])
    if base.release is None:  # of a site that the runner did not release, only the files are known
        served = replace(served, serving=release.serving)
    return served, deployment_reader(workspace, base, served, release)


def ready_for_review(workspace: Workspace, seal: Seal, previous: Seal | None) -> Seal:
    """The seal with its comparison, title and commits.

    They are sealed so that a HOLD keeps its bytes whatever live or git say at a later start. For the same
    reason, sealing an unfinished release again keeps them, unless a file could not be read the last time.
    """
    config, comparison, receipt = workspace.config, None, seal.receipt
    if previous and previous.comparison and _is_same_attempt(previous, seal):
        comparison = None if previous.comparison.has_unread_files else previous.comparison
        if receipt.commit not in (None, previous.receipt.commit):
            console.warn(
                "another commit has built the same bytes; the seal keeps its own, so approvals stand"
            )
        receipt = previous.receipt._replace(sources=receipt.sources)
    else:
        receipt = _screened(_placed_in_history(workspace, receipt, seal.base), workspace.guard)
    comparison = comparison or compare_with(workspace, seal.base, seal.release)
    title = config.title or comparison.title.replace(WITHHELD, "") or receipt.subject or config.name
    return replace(seal, comparison=comparison, receipt=receipt, title=title)


def _placed_in_history(workspace: Workspace, receipt: Receipt, base: Deployment | None) -> Receipt:
    config, entry = workspace.config, base and workspace.ledger.read().entry(base)
    if not (entry and entry.commit):
        return receipt
    receipt, live_time = git.with_commits_since(receipt, entry.commit, config.folder), None
    for event in workspace.audit.events():
        match event:
            case {"event": "seal", "receipt": {"commit": entry.commit, "committed_at": int(seconds)}}:
                live_time = seconds
    said = UnpackedArchives(workspace.paths.evidence).description(config)
    lineage = said.lineage if said else git.lineage(config.folder)
    return receipt._replace(behind_live=why_behind(receipt, lineage, entry.commit, live_time))


def _is_same_attempt(one: Seal, other: Seal) -> bool:
    return (one.release.id, one.base, one.earlier_endings) == (
        other.release.id,
        other.base,
        other.earlier_endings,
    )


def _screened(receipt: Receipt, guard: Guard) -> Receipt:
    subject, *since = (WITHHELD if guard.blocks(text) else text for text in (receipt.subject, *receipt.since))
    return receipt._replace(subject=subject, since=tuple(since))


class ReviewFiles:
    """review.diff and review.html. A reviewer may be able to read no folder but the state folder."""

    def __init__(self, workspace: Workspace, seal: Seal) -> None:
        self._workspace, self._seal, self._folder = workspace, seal, workspace.paths.state

    def write(self, hold: Hold, approve: str, preview_url: str) -> bytes:
        """Returns the page. The HOLD stands without these files, so a full disk is only a warning."""
        seal, config = self._seal, self._workspace.config
        if seal.comparison is None:
            return b""
        reject = self._workspace.paths.command("reject", "--sha", hold.sha256)
        pictures = STORED_PICTURES.read_or_none(self._folder / PICTURES_FILE) if preview_url else None
        page = render(
            Review(
                seal.name,
                seal.title,
                seal.comparison,
                config.site.live_url,
                preview_url,
                base_path=seal.release.serving.base,
                commit=commit_lines(seal.receipt),
                warnings=warnings_in(hold.text),
                results=lines_after_diff(hold.text),
                images=self._images,
                pictures=pictures if pictures and pictures.release == seal.release.id else None,
                gate=OpenGate(hold.gate, hold.text, approve, reject, has_chat=config.telegram is not None),
            )
        )
        try:
            write_atomic(self._folder / DIFF_FILE, full_diff(seal.comparison))
            write_atomic(self._folder / PAGE_FILE, page)
            self._workspace.target.disks.show_review(page)
        except OSError as error:
            console.warn(f"{error.filename} could not be written: {error.strerror}")
        return page

    def remove_page(self) -> None:
        """It would ask for an answer that has been given."""
        with suppress(OSError):
            self._workspace.target.disks.show_review(b"")
            (self._folder / PAGE_FILE).unlink()

    @cached_property
    def _images(self) -> list[Pair]:
        workspace, release, differences = self._workspace, self._seal.release, self._seal.differences
        served, read_served = _served(workspace, self._seal.base, release)
        old, read_new, blocks = (
            served or Release(site={}),
            input_reader(workspace.config, release),
            workspace.guard.blocks,
        )
        pairs = changed_images(differences.site, old.site, read_served, release.site, read_new, blocks)
        if media := workspace.config.media:
            new = {item.path: File(item.sha256, item.size) for item in release.media}
            read_new = Reader(new, [Folder(media.dir, new)])
            pairs += [
                pair._replace(old="in the media store; not shown")
                if pair.name in differences.media.changed
                else pair
                for pair in changed_images(differences.media, {}, read_served, new, read_new, blocks)
            ]
        return pairs
