"""Real Hugo and MkDocs builds, released to real nginx with one approval each."""

import base64
import hashlib
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from runner.release.changes.comparison_text import digest_named_in
from runner.release.changes.pictures import NO_PICTURES
from runner.release.mapping_rows import Destination, Row, permitted_changes
from runner.release.release import Mapping
from tests.support.generators import Source
from tests.support.project import Project, nginx_project
from tests.support.servers import wait_until
from tests.support.sites import write_files
from tests.support.telegram import TelegramServer
from tests.targets.hosts import EXAMPLE, command_host

POST = "Sound your horn every two minutes, and *listen* for the answer."
TYPO = "The tide turns twice [-a-]{+each+} day."
SCRIPT = '<script src="https://stats.example/count.js"></script>'


def hugo_days():
    site = Source("hugo").with_everyday_edit()
    yield site, "Reading the tides", [f"Changed text on /posts/tides/: {TYPO}"]
    site = site.with_files(
        {"content/posts/fog.md": f"---\ntitle: Fog\ndate: 2024-06-01\ntags: [sky]\n---\n{POST}"}
    )
    yield (
        site,
        "Fog",
        ["New page /posts/fog/ (Fog, 13 words): {+Sound your horn every two minutes, and listen"],
    )
    post = site.files()["content/posts/fog.md"].replace("tags:", "aliases: [/posts/fog/]\ntags:")
    site = site.with_files({"content/posts/fog.md": None, "content/posts/mist.md": post})
    yield (
        site,
        "Fog",
        ["Moved /posts/fog/ to /posts/mist/; the old path gives a page that forwards to /posts/mist/"],
    )
    site = site.replacing(
        "layouts/baseof.html", "</main>", f"</main><footer>Fair winds to all</footer>{SCRIPT}"
    )
    site = site.with_files({"assets/main.css": "body { color: navy }"}).replacing(
        "content/about.md", "boats", "ships"
    )
    yield (
        site,
        "About",
        [
            "! New third-party script on 10 pages, such as /about/: {+https://stats.example/count.js+}",
            "Changed text on /about/: Notes on [-boats-]{+ships+} and weather.",
            "Changed text on 10 pages, such as /about/: ",
            "{+Fair winds to all+}",
        ],
    )


def mkdocs_days():
    site = Source("mkdocs").with_everyday_edit()
    yield site, "Reading the tides - Harbour manual", [f"Changed text on /guide/tides/: {TYPO}"]
    site = site.with_files({"docs/guide/fog.md": f"# Fog\n{POST}"})
    yield (
        site,
        "Fog - Harbour manual",
        ["New page /guide/fog/ (Fog - Harbour manual, 12 words): {+Sound your horn"],
    )
    site = site.with_files({"docs/guide/fog.md": None, "docs/guide/mist.md": f"# Fog\n{POST}"})
    yield (
        site,
        "Fog - Harbour manual",
        ["Moved /guide/fog/ to /guide/mist/; the old path gives 301 to /guide/mist/"],
    )
    theme = "copyright: Fair winds to all\nextra_javascript: [https://stats.example/count.js]\ntheme:"
    site = site.replacing("mkdocs.yml", "theme:", theme).replacing("docs/index.md", "Welcome", "Come")
    yield (
        site,
        "Harbour manual",
        [
            "! New third-party script on 5 pages, such as /404.html: {+https://stats.example/count.js+}",
            "Changed text on /: [-Welcome-]{+Come+} to the harbour.",
            "Changed text on 5 pages, such as /404.html: ",
            "{+Fair winds to all+}",
        ],
    )


@pytest.mark.parametrize(("generator", "days"), [("hugo", hugo_days), ("mkdocs", mkdocs_days)])
def test_a_typo_a_post_a_rename_and_a_theme_each_take_one_approval_of_a_hold_that_shows_it(
    folder, generator, days
):
    with nginx_project(folder, adopted=False) as project:
        url = project.served.live_url
        project.configure(gates={"auto": [1, 2, 4]}, mappings={"file": "redirects.csv"})
        project.write({"redirects.csv": "source,target,status\n/shop,/,302\n"})
        project.adopt(Source(generator).build_into(folder / "old", url))
        for day, (site, title, lines) in enumerate(days()):
            site.build_into(project.folder / "dist", url)
            if (generator, day) == ("mkdocs", 2):
                project.write(
                    {"redirects.csv": "source,target,status\n/shop,/,302\n/guide/fog/,/guide/mist/,301\n"}
                )
            runner = project.start()
            runner.reach(3)
            hold = project.hold(3)
            assert [line for line in lines if line not in hold] == [], hold
            assert len(hold.splitlines()) <= 60 and ("\n! " in hold) == (day == 3), hold
            diff = (project.state / "review.diff").read_bytes()
            assert digest_named_in(hold.encode()) == hashlib.sha256(diff).hexdigest()
            assert project.sha256(3)[12:] in (project.state / "review.html").read_text()
            if day == 3:
                assert project.cli("diff").stdout.encode() == diff
            assert runner.finish().approved == [3] and project.live_release() == project.sealed_release()
            assert project.events("seal")[-1]["title"] == title
        assert not (project.state / "review.html").exists()
        assert (project.state / "review.diff").read_bytes() == diff
        assert project.events("seal")[-1]["files"]["review.diff"] == hashlib.sha256(diff).hexdigest()
        assert project.json("diff")["changes"] == []


def git(project, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
    done = subprocess.run(
        [*command, *arguments], cwd=project.folder, check=True, capture_output=True, text=True
    )
    return done.stdout.strip()


def commit(project, subject, files):
    project.write(files, "src")
    git(project, "add", "src")
    git(project, "commit", "--allow-empty", "-m", subject)
    return git(project, "rev-parse", "HEAD")


def test_the_commit_is_shown_everywhere_and_another_with_the_same_bytes_keeps_the_approvals(folder):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    with nginx_project(folder) as project, TelegramServer() as telegram:
        project.configure(site={"build": ["cp", "-r", "src/.", "dist"]}, gates={"auto": [1, 2, 4]})
        git(project, "init")
        (project.folder / ".git/info/exclude").write_text("/*.log\n/release.toml\n")
        commit(project, "Start the site", {"index.html": "<p>We build baots"})
        project.cli("seal")
        project.release()

        commit(project, f"Try {token}", {})
        mended = commit(project, "Mend a typo \x1b[2J\u202e", {"index.html": "<p>We build boats"})
        project.write({"notes.txt": "not committed"})
        project.env |= telegram.environment
        chat = {"chat": -1001234567890, "users": [1111], "api": telegram.url}
        project.configure(telegram=chat, cutover={"countdown": 0})
        runner = project.start()
        sha256, hold = runner.reach(3), project.hold(3)
        line = f"Commit {mended[:10]}, with uncommitted changes: Mend a typo \\x1b[2J\\u202e"
        assert f"\n{line}\n2 commits since the base: {mended[:10]} Mend a typo" in hold and token not in hold
        assert line in telegram.wait_for("We build [-baots-]{+boats+}").text
        [attached] = wait_until(lambda: telegram.documents, "the page")
        assert attached.document[1] == (project.state / "review.html").read_bytes()
        runner.kill()

        project.go(3)
        commit(project, "Tidy the notes", {})
        assert "the seal keeps its own" in project.cli("seal").stderr
        assert project.release().approved == [] and project.sha256(3) == sha256

        assert line in project.cli("history").stdout
        assert project.json("history")["releases"][-1]["commit"] == mended
        project.cli("report")
        assert mended[:10] in (project.evidence / "report.html").read_text().partition("</summary>")[0]


def test_a_hold_keeps_its_bytes_when_the_base_cannot_be_read_and_a_new_seal_tries_again(folder):
    with nginx_project(folder, adopted=False) as project:
        project.release()
        page = next(Path(project.settings["deploy"]["root"]).rglob("about/index.html"))
        project.write({"about/index.html": "newer about"}, "dist")

        def first_hold():
            runner = project.start()
            runner.reach(1)
            runner.kill()
            return project.hold(1)

        def serve(text):
            page.unlink()
            page.write_text(text)

        hold = first_hold()
        assert "Changed text on /about/: [-new-]{+newer+} about" in hold
        serve("bad about")
        project.cli("seal")
        assert first_hold() == hold

        (project.evidence / "plan.json").unlink()
        assert "! NOT COMPARED: 1 file (the base's copy could not be read): /about/\n" in first_hold()
        serve("new about")
        project.cli("seal")
        assert first_hold() == hold

        seal = json.loads((project.evidence / "plan.json").read_bytes())
        older = {key: seal[key] for key in seal.keys() - {"comparison", "commits", "retargeted"}}
        (project.evidence / "plan.json").write_text(json.dumps(older))
        assert first_hold() == hold


def test_a_hold_stays_short_when_every_page_changes(folder):
    with nginx_project(folder, adopted=False, redirects="source,target\n/old,/p/0.html\n") as project:
        pages = [
            {f"p/{n}.html": f"<p>{word}{n}<script>{word}{n}()</script>" for n in range(80)} for word in "ab"
        ]
        project.adopt(write_files(folder / "old", pages[0] | {f"gone/{n}.html": f"{n}" for n in range(90)}))
        project.write(pages[1], "dist")
        project.release()
        for gate in (1, 2, 3, 4):
            lines = project.hold(gate).splitlines()
            assert 20 < len(lines) <= 45 and "Changed text on /p/0.html: [-a0-]{+b0+}" in lines


def test_a_page_renamed_a_second_time_is_shown_to_a_person_and_needs_no_setting(folder):
    with nginx_project(folder, redirects="source,target\n/studio/,/about/\n") as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        project.release()
        (project.folder / "dist/about").rename(project.folder / "dist/team")
        project.write({"mappings.csv": "source,target\n/studio/,/team/\n/about/,/team/\n"})
        runner = project.start()
        runner.reach(3)
        assert "WARNING: 1 live redirect will lead elsewhere: /studio/ (was /about/)" in project.hold(3)
        assert "Changed redirect: /studio/ [-308 to /about/-]{+308 to /team/+}" in project.hold(3)
        assert runner.finish().approved == [3]
        assert project.live("/studio/").headers["Location"].endswith("/team/")


def test_asking_does_not_open_a_row_that_someone_else_wrote():
    served, wanted = [Mapping("/a", "/b", 301)], [Mapping("/a", "/c", 301)]

    def changes(row):
        options = {"standing": {"live"}, "allow_changes": False}
        return permitted_changes(wanted, {"/a": row}, served=served, **options)

    assert changes(Row(Destination("/b", 301), "live")) and changes(Row(Destination("/x", 301), "draft"))
    assert not changes(Row(Destination("/x", 301)))


def test_on_another_target_the_base_is_read_from_live_and_the_page_has_its_pictures(folder):
    settings = tomllib.loads((EXAMPLE / "release.toml").read_text())
    with command_host(folder) as host, Project(folder, settings) as project:
        project.configure(site={"live_url": host.live_url}, gates={"auto": [1, 2, 4]})
        project.write({"index.html": "<p>We build baots", "logo.png": b"old logo", "a.css": "p {}"}, "dist")
        project.release()
        assert "! NOT COMPARED: the base's files are unknown" in project.hold(3)

        project.write({"index.html": "<p>We build boats", "logo.png": b"new logo", "a.css": "b {}"}, "dist")
        project.start().reach(3)
        assert "Changed text on /: We build [-baots-]{+boats+}\n" in project.hold(3)
        shown = (project.state / "review.html").read_text()
        embedded = re.findall(r";base64,([^\"]+)", shown)
        assert list(map(base64.b64decode, embedded)) == [b"old logo", b"new logo"]
        assert project.hold(3).partition("\n\n")[2].startswith(NO_PICTURES)
        assert shown.partition('id="diff"')[0].count(NO_PICTURES) == 1
        assert f"reject {project.file} --sha {project.sha256(3)}" in shown
        assert "<li>Preview: " in shown


def test_an_edit_is_read_in_the_charset_that_the_operator_has_set(folder):
    with nginx_project(folder, adopted=False, http="charset windows-1251;") as project:
        project.configure(gates={"auto": [1, 2, 3, 4]})
        for word in ("да", "нет"):
            project.write({"index.html": f"<p>Цена: {word}".encode("cp1251")}, "dist")
            project.cli("run")
        assert "Цена: [-да-]{+нет+}" in project.hold(3)
