"""The shape of release.toml. Relative paths are resolved against the file's folder."""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from runner.release.locations import Locations, locations_of
from runner.release.settings.delivery import CloudflareConfig, CutoverConfig, MonitorConfig, PromotionConfig
from runner.release.settings.deploy import DeploySettings
from runner.release.settings.fields import LocalPath, Name, Section
from runner.release.settings.gates import GatesConfig, TelegramConfig, WebhookConfig
from runner.release.settings.guard import GuardConfig
from runner.release.settings.inspect import InspectConfig
from runner.release.settings.site import SiteConfig
from runner.release.settings.steps import StepConfig
from runner.release.settings.stores import SQLITE, LedgerConfig, MappingsConfig, MediaConfig
from runner.release.settings.trials import BrowserConfig, Checks
from runner.release.settings.verify import VerifyConfig
from runner.release.text_files import beside

TELEGRAM_COUNTDOWN_SECONDS = 300

# The way to a value, such as ("steps", 0, "name").
KeyPath = tuple[str | int, ...]


def _moment(value: object) -> datetime:
    example = "such as 2027-03-01T02:00:00Z or 2027-03-01T03:00:00+01:00"
    typed = re.sub(r"\s*(UTC|GMT|Z)$", "Z", str(value).strip().upper())
    try:
        moment = datetime.fromisoformat(re.sub(r"\s+(?=[+-])", "", typed))
    except ValueError:
        raise ValueError(f"must be a date, a time and an offset from UTC, {example}") from None
    if moment.tzinfo is None:
        raise ValueError(f"has no time zone, so it would differ between machines; give one, {example}")
    return moment


class AuditConfig(Section):
    keep_releases: int = Field(30, ge=0)
    """How many releases keep their seals, diffs and sweep results. 0 keeps all."""


class PathsConfig(Section):
    state: LocalPath | None = None
    """Holds `NAME/`, with the gate files. By default `state`."""
    evidence: LocalPath | None = None
    """Holds `NAME/`, with the seal and the audit log. By default `evidence`."""
    inbox: LocalPath | None = None
    """The folder where archives from CI arrive."""


class Config(Section):
    name: Name
    """Names the units and the folders: letters, digits, `-` and `_`."""
    title: str | None = None
    """Names the release to people. By default, the new or edited page does."""
    window_starts: Annotated[datetime, BeforeValidator(_moment)] | None = None
    """The switch waits for this time, such as `2027-03-01T02:00:00Z`."""
    window_ends: Annotated[datetime, BeforeValidator(_moment)] | None = None
    """The switch and a rollback must fit before this time."""
    site: SiteConfig
    """See reference/what-ships.md."""
    media: MediaConfig | None = None
    """Files that an object store serves. See reference/stores.md."""
    mappings: MappingsConfig = Field(default_factory=MappingsConfig)
    """See reference/redirects.md."""
    ledger: LedgerConfig = Field(default_factory=LedgerConfig)
    """The record of what has been live. See reference/stores.md."""
    deploy: DeploySettings  # targets/registry.py narrows it to the settings of each target
    cloudflare: CloudflareConfig | None = None
    """Purges Cloudflare's cache after each switch and rollback."""
    verify: VerifyConfig = Field(default_factory=VerifyConfig)
    """See reference/verification.md."""
    browser: BrowserConfig | None = None
    """Loads pages in Chromium, even if the table is empty. See how-to/browser-and-checks.md."""
    checks: Checks = Field(default_factory=list)
    """Commands of your own that must pass. See how-to/browser-and-checks.md."""
    promotion: PromotionConfig | None = None
    """See how-to/from-ci.md."""
    monitor: MonitorConfig | None = None
    """See how-to/monitor.md."""
    cutover: CutoverConfig = Field(default_factory=CutoverConfig)
    steps: list[StepConfig] = Field(default_factory=list)
    """See how-to/steps.md."""
    gates: GatesConfig = Field(default_factory=GatesConfig)
    """See how-to/approvals.md."""
    guard: GuardConfig = Field(default_factory=GuardConfig)
    """See reference/content-guard.md."""
    inspect: InspectConfig = Field(default_factory=InspectConfig)
    """See reference/site-checks.md."""
    telegram: TelegramConfig | None = None
    """See how-to/telegram.md."""
    webhook: WebhookConfig | None = None
    audit: AuditConfig = Field(default_factory=AuditConfig)
    paths: PathsConfig = Field(default_factory=PathsConfig)
    _file: Path = PrivateAttr()
    _given: Path = PrivateAttr()
    _lines: dict[KeyPath, int] = PrivateAttr()

    @model_validator(mode="after")
    def _remember_file(self, info: ValidationInfo) -> Self:
        assert info.context is not None
        self._file = info.context["file"]
        self._given = info.context.get("given", self._file)
        self._lines = info.context.get("lines", {})
        return self

    @field_validator("window_ends")
    @classmethod
    def _window_in_order(cls, ends: datetime | None, info: ValidationInfo) -> datetime | None:
        if ends and (starts := info.data.get("window_starts")) and starts >= ends:
            raise ValueError("must come after window_starts")
        return ends

    def place(self, *key: str | int) -> str:
        """FILE:LINE of a key, to start an error with: `config.place("site", "dir")`."""
        return f"{self._given}:{line_of(key, self._lines)}"

    def shown(self, path: Path) -> Path:
        """An absolute path, spelled from where the user named release.toml."""
        if path.is_relative_to(self.folder):
            return self._given.parent / path.relative_to(self.folder)
        return path

    @property
    def file(self) -> Path:
        """Absolute."""
        return self._file

    @property
    def folder(self) -> Path:
        return self._file.parent

    @property
    def locations(self) -> Locations:
        return locations_of(self.file, self.name, self.paths.state, self.paths.evidence)

    @property
    def store_folder(self) -> Path | None:
        """The media store, if it is a directory."""
        return beside(self.folder, self.media.store) if self.media and not self.media.is_s3 else None

    @property
    def database_file(self) -> Path | None:
        """The mapping store, if it is SQLite."""
        return self.sqlite_file(self.mappings.store)

    @property
    def ledger_file(self) -> Path | None:
        """The ledger's own store, if it has one and that is SQLite."""
        return self.sqlite_file(self.ledger.store or "")

    def sqlite_file(self, store: str) -> Path | None:
        return beside(self.folder, store.removeprefix(SQLITE)) if store.startswith(SQLITE) else None

    @property
    def old_host(self) -> str:
        return self.mappings.old_host or self.deploy.usual_old_host

    @property
    def countdown(self) -> int:
        if self.cutover.countdown is not None:
            return self.cutover.countdown
        return TELEGRAM_COUNTDOWN_SECONDS if self.telegram else 0


def line_of(key: KeyPath, lines: dict[KeyPath, int]) -> int:
    """The line of `key`, or of the nearest table round it."""
    return next((lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in lines), 1)
