"""`monitor`, on real nginx, with the Telegram stand-in."""

import re

from runner.run.monitor import MonitorState, Observation
from tests.support.telegram import CHAT, REVIEWER, TelegramServer


def test_drift_and_recovery_are_told_once_and_live_is_never_moved(blog, folder):
    def metrics():
        lines = re.findall(r"^release_runner_(\w+)\{(.*)\} (\d+)$", (folder / "site.prom").read_text(), re.M)
        return {name: labels if name == "live_info" else int(value) for name, labels, value in lines}

    blog.configure(gates={"auto": [1, 2, 3, 4]}, monitor={"metrics": folder / "site.prom"})
    blog.release()
    live = blog.live_release()
    blog.configure(gates={"auto": []})
    blog.write({"post.html": "the next release"}, "dist")
    blog.start().reach(1)
    page = blog.served.root / "releases" / live / "site/about/index.html"
    with TelegramServer() as telegram:
        blog.configure(telegram={"chat": CHAT, "users": [REVIEWER], "api": telegram.url})
        blog.cli("monitor")
        seen = metrics()
        assert seen["live_info"] == f'name="site",release="{live}"'
        assert (seen["sweep_success"], seen["open_gate"]) == (1, 1)
        assert 0 < seen["live_since_timestamp_seconds"] <= seen["sweep_timestamp_seconds"]

        sound = page.read_text()
        page.write_text("edited by hand")
        assert "TELEGRAM_BOT_TOKEN is not set" in blog.cli("monitor", expect=6).stderr
        assert (metrics()["sweep_success"], metrics()["sweep_failed_urls"]) == (0, 1)
        refused = blog.cli("monitor", expect=6, env={"TELEGRAM_BOT_TOKEN": "1:another-token"})
        assert "Telegram: it does not know the token" in refused.stderr
        for _ in range(2):
            blog.cli("monitor", expect=6, env=telegram.environment)
        page.write_text(sound)
        blog.cli("monitor", env=telegram.environment)
        drifted, recovered = (message.text for message in telegram.messages)
    assert "drifted" in drifted and "/about/" in drifted and "Recovered" in recovered
    assert blog.live_release() == live and metrics()["gate_wait_seconds"] > seen["gate_wait_seconds"]


def test_only_a_second_sweep_without_an_answer_is_news():
    state, news = MonitorState(), []
    for health in ("unknown", "sound", "unknown", "unknown"):
        state = state.after(Observation(health=health, at=0, seconds=0))
        news.append(state.is_news_to("Webhook"))
    assert news == [False, False, False, True]
