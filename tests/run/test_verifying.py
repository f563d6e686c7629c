"""The sweep inside a run, and `verify --live` beside one."""

import os
import shutil

import pytest

from tests.support.project import NEW_SITE, OLD_SITE, nginx_project
from tests.support.sites import write_files


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_verify_live_checks_what_is_live_beside_a_waiting_runner_and_changes_nothing(blog):
    runner = blog.start()
    runner.reach(1)
    adopted = blog.json("verify", "--live")
    assert (adopted["release"], adopted["checked"], adopted["failed"]) == (None, len(OLD_SITE), 0)
    runner.finish()
    first = blog.live_release()

    blog.write({"post.html": "<title>Next</title>"}, "dist")
    runner = blog.start()
    runner.reach(1)
    shutil.rmtree(blog.folder / "dist")
    assert "verify release.toml --live" in blog.cli("verify", expect=6).stderr.replace(f"{blog.folder}/", "")
    before = snapshot(blog.served.root)
    assert blog.json("verify", "--live")["release"] == first
    assert snapshot(blog.served.root) == before and runner.process.poll() is None

    page = blog.served.root / "live/../site/index.html"
    page.chmod(0o644)
    page.write_text("defaced")
    [failure] = blog.json("verify", "--live", expect=6)["failures"]
    assert failure["url"] == blog.served.live_url + "/" and blog.live_release() == first
    blog.configure(verify={"allow": [{"path": "/", "reason": "known"}]})
    assert "Allowed: / (known)" in blog.cli("verify", "--live").stdout


def test_a_url_that_only_the_old_server_gave_makes_an_unattended_release_wait(folder):
    with nginx_project(folder, adopted=False, live="try_files $uri $uri.html $uri/ =404;") as blog:
        blog.write({"guide.html": "<title>Guide</title><p>Read me"}, "dist")
        blog.adopt(shutil.copytree(blog.folder / "dist", folder / "old"))
        blog.configure(gates={"auto": [1, 2, 3, 4]})
        runner = blog.start()
        assert runner.next_hold()["number"] == 3
        assert "WARNING: 1 URL on live will stop working" in blog.hold(3) and "/guide (" in blog.hold(3)
        assert "lost\t/guide\tnow answers 404\n" in (blog.evidence / "sweeps/differences.tsv").read_text()
        runner.kill()
        blog.configure(site={"clean_urls": True})
        blog.cli("seal")
        blog.cli("run")
        assert blog.live("/guide").status == 200


def test_a_password_on_live_alone_stops_the_run_before_the_switch(folder):
    (folder / "passwords").write_text("ann:{PLAIN}open sesame\n")
    with nginx_project(folder, live=f"auth_basic x; auth_basic_user_file {folder}/passwords;") as blog:
        assert "[[verify.access]]" in blog.release(expect=6).output and blog.events("switch") == []
        blog.configure(verify={"access": [{"origin": blog.served.live_url, "basic_auth": "SITE_AUTH"}]})
        blog.release(env={"SITE_AUTH": "ann:open sesame"})


def test_scope_changed_sweeps_a_typo_and_what_its_page_loads_before_and_after_the_switch(folder):
    log = folder / "asked.log"
    pages = {f"{number}.html": f"<title>{number}</title><p>Text" for number in range(600)}
    assets = {f"pictures/{number}.png": b"\x89PNG %d" % number for number in range(8)}
    style = {"page.css": "".join(f"p{{background:url({name})}}" for name in assets)}
    logging = f"access_log {log} asked;"
    with nginx_project(folder, http="log_format asked $uri;", live=logging, preview=logging) as blog:
        blog.write(pages | assets | style, "dist")
        blog.configure(verify={"scope": "changed"}, gates={"auto": [1, 2, 3, 4]})
        blog.cli("run")
        assert "Scope: every URL, since" in blog.hold(3)
        log.write_text("")
        blog.write({"7.html": '<title>7</title><link rel="stylesheet" href="page.css"><p>Typo'}, "dist")
        blog.cli("run")
        total = len(pages | assets | style | NEW_SITE)
        assert f"at the same URL: {total - 210} site files" in blog.hold(3)
        asked = log.read_text().split()
        assert (
            all(asked.count(f"/{name}") >= 2 for name in ("7.html", *style, *assets)) and len(asked) < total
        )
        assert blog.json("verify", "--live")["counts"]["site file"] == total


def test_scope_changed_does_not_narrow_a_rollback_or_the_repair_of_a_broken_site(folder):
    def was_swept_whole():
        return blog.events("sweep")[-1]["checked"] > len(pages)

    pages = {f"{number}.html": f"<title>{number}</title><p>Text" for number in range(220)}
    closed = folder / "closed"
    with nginx_project(folder, adopted=False, live=f"if (-f {closed}$uri) {{ return 403; }}") as blog:
        blog.configure(verify={"scope": "changed"}, gates={"auto": [1, 2, 3, 4]})
        for text in ("first", "second"):
            blog.write(pages | {"7.html": f"<title>7</title><p>{text}"}, "dist")
            blog.cli("run")
        second = blog.live_release()
        assert not was_swept_whole()
        blog.cli("rollback", "--to", "previous")
        blog.cli("rollback", "--to", second)
        assert was_swept_whole()

        write_files(closed, {"8.html": ""})
        blog.cli("rollback", "--to", blog.events("seal")[0]["release"], expect=6)
        blog.write({"7.html": "<title>7</title><p>third"}, "dist")
        runner = blog.start()
        runner.reach(4)
        assert blog.events("sweep")[-1]["of"] == "candidate" and was_swept_whole()
        shutil.rmtree(closed)
        runner.finish()
        assert was_swept_whole()


def release_many_pages(blog):
    """So many that a sample will miss some of any ten."""
    blog.write({f"p/{number}.html": f"<title>{number}</title><p>Text" for number in range(900)}, "dist")
    blog.configure(verify={"scope": "changed"}, gates={"auto": [1, 2, 3, 4]})
    blog.release()
    blog.write({"index.html": "a typo is mended"}, "dist")


def test_scope_changed_asks_for_every_file_that_an_allowance_names(folder):
    closed = r"location ~ ^/p/77\d.html$ { return 403; }"
    with nginx_project(folder, adopted=False, live=closed, preview=closed) as blog:
        blog.configure(verify={"allow": [{"path": "/p/77*", "reason": "closed"}]})
        release_many_pages(blog)
        blog.release()
        assert "Left out, since" in blog.hold(3) and "(closed): 10 URLs" in blog.hold(3)


@pytest.mark.parametrize("scope", ["all", "changed"])
def test_a_protected_file_that_is_open_on_live_stops_the_release_however_large_the_site(folder, scope):
    with nginx_project(folder, adopted=False) as blog:
        release_many_pages(blog)
        blog.configure(verify={"scope": scope, "protected": ["/p/777.html"]})
        assert "live lets everyone read /p/777.html" in blog.release(expect=6).output
        assert len(blog.events("switch")) == 1


def test_a_dropped_file_that_lives_own_configuration_serves_is_only_a_warning(folder):
    own = write_files(folder / "own", {"files/big.pdf": "PDF"})
    with nginx_project(folder, adopted=False, live=f"location /files/ {{ root {own}; }}") as blog:
        blog.write({"files/big.pdf": "PDF"}, "dist")
        blog.configure(verify={"scope": "changed"})
        blog.release()
        shutil.rmtree(blog.folder / "dist/files")
        assert "live still serves 1 dropped file: /files/big.pdf" in blog.release().output


def test_an_adopted_site_may_have_names_that_are_not_utf_8(folder):
    names = [
        os.fsdecode(b"caf\xe9" + end) for end in (b".html", b".3f2a9c1e.js", b".css", b".png", b"/index.html")
    ]
    with nginx_project(folder, adopted=False) as blog:
        old = write_files(folder / "old", OLD_SITE | dict.fromkeys(names, "<title>Old</title><a href=gone>"))
        blog.adopt(old)
        blog.write({f"{number}.html": f"<title>{number}</title><p>Text" for number in range(300)}, "dist")
        blog.cli("diff")
        blog.release()
        assert "caf" in blog.hold(1) and blog.live("/caf%E9.html").status == 404
        blog.cli("rollback", "--to", "previous")
        assert blog.live("/caf%E9.html").status == 200
        for verb in ("report", "history", "audit"):
            blog.cli(verb)
