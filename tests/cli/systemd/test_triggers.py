"""The path unit of the inbox, the monitor's timer, and the browser inside the unit's sandbox."""

import pytest

from tests.support.servers import wait_until

pytestmark = pytest.mark.root


@pytest.mark.browser
def test_a_dropped_archive_is_checked_in_the_browser_and_released_and_the_timer_then_finds_drift(
    blog, folder
):
    inbox, metrics = folder / "the 100% inbox", folder / "metrics/blog.prom"
    inbox.mkdir()
    blog.configure(paths={"inbox": inbox}, monitor={"every": 10, "metrics": metrics}, browser={"sample": 0})
    blog.configure(gates={"auto": [1, 2, 4]})
    blog.machine.shell(blog.cli("install-units").stdout.partition("Next: ")[2])
    blog.machine.run("systemctl", "stop", "release-runner-monitor@blog.timer")
    blog.cli("pack", "--output", inbox / "site.zip")
    wait_until(lambda: blog.show("ActiveState") != ("inactive",), "the path unit")
    blog.reach(3)
    assert "Browser: loaded 1 page" in blog.hold(3)

    # A stop holds although another archive has arrived, and the next start releases both.
    blog.cli("pack", "--output", inbox / "again.zip")
    blog.systemctl("stop")
    assert [path.suffix for path in inbox.iterdir()] == [".waiting"] * 2
    assert blog.show("ActiveState") == ("inactive",)
    blog.release()
    assert not list(inbox.iterdir())

    (blog.served.root / "releases" / blog.live_release() / "site/a.css").write_text("edited by hand")
    blog.machine.run("systemctl", "start", "release-runner-monitor@blog.timer")
    wait_until(lambda: metrics.exists() and 'failed_urls{name="blog"} 1' in metrics.read_text(), "the timer")
    (blog.served.root / "releases" / blog.live_release() / "site/a.css").write_text("a {}")
    wait_until(lambda: 'sweep_success{name="blog"} 1' in metrics.read_text(), "the timer's next round")
