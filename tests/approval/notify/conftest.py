import tomllib
from dataclasses import replace

import pytest

from runner.approval.notify.notice import Notice
from runner.approval.notify.opening import open_notifiers
from runner.targets.registry import ReleaseToml
from tests.support.telegram import TOKEN, TelegramServer

NOTICE = Notice(
    name="blog",
    release="a1" * 12,
    stage="working",
    title="Tide tables",
    live_url="https://www.example.org",
    changes=("1 new page: /tides/",),
    preview_url="http://localhost:8081",
)


class Site:
    """Starts notifiers as a run does, and notes the taps that reach it."""

    def __init__(self, folder):
        self.folder, self.sent_folder = folder, folder / "evidence/blog/notified"
        self.sections, self.taps, self.notifier = {}, [], None
        self.blocks = lambda text: "draft marker" if "DRAFT" in text else None

    def config(self):
        site = {"dir": "dist", "live_url": NOTICE.live_url}
        deploy = {"target": "nginx", "root": "www", "preview_url": NOTICE.preview_url, "reload": ["true"]}
        settings = {"name": "blog", "site": site, "deploy": deploy, **self.sections}
        return ReleaseToml.model_validate(settings, context={"file": self.folder / "release.toml"})

    def on_tap(self, tap):
        self.taps.append(tap)
        return f"Recorded: {tap.action}"

    def show(self, stage, gate=None, **facts):
        if self.notifier is None:
            (self.notifier,) = open_notifiers(
                self.config(),
                on_tap=lambda tap: self.on_tap(tap),
                blocks=self.blocks,
            )
        bound = {"gate": gate, "sha256": str(gate) * 64} if gate else {}
        self.notifier.show(replace(NOTICE, stage=stage, **bound | facts))

    def end(self):
        """It sends nothing of its own, so to the next start this is as good as a crash."""
        if self.notifier:
            self.notifier.close()
        self.notifier = None

    def run(self, *stages, **facts):
        for stage in stages:
            self.show(stage, {"waiting": 3, "countdown": 4}.get(stage), **facts)
        self.end()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr("runner.approval.notify.courier.CLOSING_SECONDS", 60)  # for a loaded machine
    monkeypatch.setattr("runner.system.secrets._asked_for", {})
    monkeypatch.delenv("WEBHOOK_URL", raising=False)
    site = Site(tmp_path)
    yield site
    site.end()


@pytest.fixture
def telegram(site, monkeypatch):
    with TelegramServer() as server:
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
        site.sections = tomllib.loads(server.toml)
        yield server
        site.end()
