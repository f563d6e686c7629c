"""`run` ships today's sources, or says why not and how to go on."""

import os
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pexpect

from tests.support.generators import TOOLS
from tests.support.git import commit, git
from tests.support.project import OLD_SITE
from tests.support.servers import wait_until

HUGO_SITE = {
    "hugo.toml": 'publishDir = "dist"\ndisableKinds = ["taxonomy", "term", "rss", "sitemap"]',
    "layouts/all.html": "<title>Shop</title>{{ .Content }}",
    "content/_index.md": "Boats cost 100",
    "content/about.md": "About us",
    "content/secret.md": "---\ndraft: true\n---\nNot yet",
    ".gitignore": "/dist\n/state\n/evidence\n*.log\n*.lock\n*.db*",
}


def options_of(line):
    """Of a printed `release-runner run FILE ...`."""
    return shlex.split(line.partition("release-runner run ")[2].partition(";")[0])[1:]


def test_a_hugo_site_in_git_is_broken_mended_approved_and_reverted_with_run_alone(blog):
    def edit(files):
        blog.write(files)
        commit(blog.folder)

    blog.configure(site={"build": [TOOLS / "hugo/bin/hugo"]}, gates={"auto": [1, 2, 4]})
    edit({**HUGO_SITE, "dist/secret/index.html": "Not yet"})  # as `hugo -D` leaves it
    assert "Start building sites" in blog.release().output
    assert b"100" in blog.live().body and blog.live("/secret/").status == 404

    edit({"content/about.md": "About us ![the crew](/about/crew.png)"})
    assert "crew.png" in blog.release(expect=6).output
    edit({"static/about/crew.png": b"\x89PNG\r\n\x1a\nIEND"})
    assert options_of(blog.json("status")["next"]) == []
    runner = blog.start()
    runner.reach(3)
    runner.kill()

    edit({"content/_index.md": "Boats cost 1"})
    runner = blog.start()
    runner.reach(3)
    assert "{+1+}" in blog.hold(3), "what nobody approved gives way"
    runner.kill()
    blog.go(3)
    git(blog.folder, "revert", "--no-edit", "HEAD")
    replace, finish = blog.cli("run", expect=3).stderr.partition("Next: ")[2].splitlines()[0].split("; or ")
    assert options_of(finish) == ["--resume-at", "checks"] and b"100" in blog.live().body
    assert blog.release(*options_of(replace)).approved == [3]
    assert b"100" in blog.live().body and blog.live("/about/crew.png").status == 200


def test_a_build_that_never_gives_the_same_bytes_needs_no_second_approval(blog):
    script = "while test -e wait.log; do sleep .05; done; cp -r src/. dist; date +%N > dist/built.txt"
    blog.write({"index.html": "approved", "about/index.html": "about"}, "src")
    blog.write({"wait.log": ""})
    blog.configure(site={"build": ["sh", "-c", f"echo at work; {script}"]})
    runner = blog.start()
    runner.says("\nat work")
    assert blog.json("status")["phase"] == "build"
    (blog.folder / "wait.log").unlink()
    runner.reach(2)
    runner.kill()

    runner = blog.start()
    runner.reach(3)
    assert runner.kill().approved == [2] and "at work" not in runner.output
    blog.write({"index.html": "edited"}, "src")
    runner = blog.release("--resume-at", "checks")
    assert runner.approved == [3, 4] and blog.live().body == b"approved"
    assert "other sources" in runner.output


def test_at_a_terminal_run_asks_before_it_replaces_what_was_approved(blog):
    runner = blog.start()
    runner.reach(2)
    approved = runner.kill() and blog.sealed_release()
    blog.write({"index.html": "edited"}, "dist")
    for answer, outcome in (("n", "--replace"), ("y", "Waiting at HOLD-1")):
        assert blog.sealed_release() == approved
        command = [*map(str, blog.command), "run", str(blog.file)]
        with pexpect.spawn(command[0], command[1:], env=os.environ | blog.env, timeout=120) as terminal:
            terminal.expect(r"site changed: index\.html\s+Replace it\?")
            terminal.sendline(answer)
            terminal.expect_exact(outcome)
    assert blog.sealed_release() != approved


def test_a_second_run_names_what_waits_and_one_flag_replaces_it(blog):
    starts = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    blog.configure(window_starts=starts, gates={"auto": [1, 2, 4]})
    first = blog.start()
    first.reach(3)
    said = blog.cli("run", expect=3).stderr
    assert f"{blog.sealed_release()}, which {blog.events('start')[-1]['user']} started" in said
    assert "waits at HOLD-3" in said
    first.pass_gate(3)
    first.says("waits for window_starts")
    blog.write({"index.html": "corrected"}, "dist")
    said = blog.cli("run", expect=3).stderr
    assert f"waits for window_starts, {starts.isoformat()}" in said

    second = blog.start(*options_of(said))
    first.ended(5)
    second.pass_gate(3)
    assert "corrected" in blog.hold(3)
    assert wait_until(lambda: blog.json("status")["scheduled"], "the wait")["starts"] == starts.isoformat()
    blog.cli("reject", "--sha", blog.cli("status").stdout.partition("--sha ")[2].split()[0])
    second.ended(5)
    assert blog.live().body.decode() == OLD_SITE["index.html"]


def test_a_stale_clone_needs_a_person(blog, folder):
    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.write({".gitignore": "*\n!/dist\n!/dist/**"})
    commit(blog.folder)
    stale = shutil.copytree(blog.folder / ".git", folder / "stale")
    blog.write({"index.html": "newer"}, "dist")
    live = commit(blog.folder)
    assert blog.release().approved == []

    shutil.rmtree(blog.folder / ".git")
    stale.rename(blog.folder / ".git")
    git(blog.folder, "checkout", "dist")
    blog.start().reach(3)
    assert "WARNING: this release goes behind live" in blog.hold(3) and live[:10] in blog.hold(3)
