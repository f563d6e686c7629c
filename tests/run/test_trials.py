"""The browser, the operator's own checks and promotion, through `release-runner run`."""

import pytest

from tests.support.project import NEW_SITE, OLD_SITE, nginx_project

UNATTENDED = {"auto": [1, 2, 3, 4]}


@pytest.mark.browser
def test_a_script_that_breaks_in_the_browser_never_goes_live(blog):
    blog.served.configure(preview='if ($http_x_key != "key-of-the-preview") { return 401; }')
    blog.env["PREVIEW_KEY"] = "key-of-the-preview"
    access = [{"origin": blog.served.preview_url, "headers": {"X-Key": "PREVIEW_KEY"}}]
    blog.configure(browser={"sample": 0}, verify={"access": access}, gates={"auto": [1, 2, 4]})
    blog.write({"index.html": "<p>Home</p><script>menu.open()</script>"}, "dist")
    assert "on /: uncaught ReferenceError: menu is not defined" in blog.release(expect=6).output
    assert blog.live().body.decode() == OLD_SITE["index.html"]
    page = (blog.state / "review.html").read_text()
    assert "menu is not defined" in page and "data:image/webp" in page and "To approve" not in page

    blog.configure(browser={"allow": [{"path": "/", "reason": "the menu comes next week"}]})
    runner = blog.start()
    runner.reach(3)
    assert "Browser: loaded 1 page: /" in blog.hold(3) and "the menu comes next week" in blog.hold(3)
    assert "data:image/webp" in (blog.state / "review.html").read_text()


def test_own_checks_block_on_the_candidate_and_stand_in_hold_3(blog):
    def check(name, script, **more):
        return {"name": name, "command": ["sh", "-c", script], **more}

    names_release = 'curl -fsS "$CHECK_URL/.well-known/release-runner.json" | grep "$RELEASE_ID"'
    passing = [check("marker", names_release), check("later", "false", candidate=False, watch=True)]
    blog.configure(checks=[{"name": "typo", "command": ["./no-such"]}], gates={"auto": [1, 2, 4]})
    assert "`./no-such` is not an executable" in blog.cli("doctor", expect=3).stderr

    blog.configure(checks=[*passing, check("basket", "echo no basket button; exit 1")])
    said = blog.release(expect=6).output
    assert "the check basket failed" in said and "| no basket button" in said
    assert blog.live_release() is None
    assert blog.json("status")["next"].startswith("release-runner run ")

    blog.configure(checks=passing)
    blog.start().reach(3)
    assert "Check marker: passed" in blog.hold(3) and "later" not in blog.hold(3)


def test_only_a_check_that_fails_twice_in_the_watch_rolls_back(blog):
    # It cannot tell, passes after one failure, and then fails for good.
    script = 'echo "$CHECK_OF $CHECK_URL" >> asked; set -- - 75 1 0 1 1; shift $(wc -l < asked); exit $1'
    check = {"name": "errors", "command": ["sh", "-c", script], "candidate": False, "watch": True}
    blog.configure(checks=[check], cutover={"watch": 20}, gates=UNATTENDED)
    assert "the check errors failed" in blog.release(expect=8).output
    assert (blog.folder / "asked").read_text().splitlines() == [f"live {blog.served.live_url}"] * 5
    assert blog.live().body.decode() == OLD_SITE["index.html"]


def test_production_takes_only_what_staging_serves_and_staging_may_then_move_on(blog, folder):
    with nginx_project(folder / "staging", redirects="/only-here,/\n") as staging:
        staging.configure(gates=UNATTENDED)
        staging.release()
        blog.configure(promotion={"staging_url": staging.served.live_url})
        blog.write({"about/index.html": "not tried on staging"}, "dist")
        assert "/about/ has other bytes" in blog.release(expect=3).output

        blog.write(NEW_SITE, "dist")
        runner = blog.start()
        before = runner.reach(1)
        assert "Promotion: every site file was read" in blog.hold(1)
        assert blog.sealed_release() != staging.live_release()
        runner.kill()
    assert blog.start().reach(1) == before
