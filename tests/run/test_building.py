"""What a build ships, what it leaves alone, and which edits count as newer sources."""

import json
import shutil

import pytest

from runner.cli.install.generators import recognise
from runner.release.files.output_folder import OutputFolder
from runner.release.files.sources import hash_sources, sources_digest
from runner.release.reading import read_release
from runner.run.building import build
from runner.run.release_file import load_config
from runner.system.errors import BadInput, Refused
from tests.support.generators import TOOLS
from tests.support.git import commit, git
from tests.support.sites import write_files

COPY = ["cp", "-rp", "src/.", "dist"]
SITES = {
    "hugo/bin/hugo": (
        {
            "hugo.toml": 'baseURL = "https://example.org/"\ndisableKinds = ["taxonomy", "term"]',
            "layouts/all.html": "{{ .Content }}.",
            "content/kept.md": "kept",
            "static/logo.svg": "<svg/>",
        },
        "content/gone.md",
        {"index.html", "kept/index.html", "logo.svg"},
    ),
    "python/bin/sphinx-build": (
        {"conf.py": "", "index.rst": "Home\n====\n", "kept.rst": ":orphan:\n\nKept\n====\n"},
        "gone.rst",
        {"index.html", "kept.html", "_static/basic.css", "searchindex.js"},
    ),
}


def project(folder, command=COPY, output="dist", **files):
    settings = f"""name = "site"
site = {{ dir = "{output}", live_url = "https://example.org", build = {json.dumps(command)} }}
deploy = {{ target = "nginx", root = "/srv/www", preview_url = "http://127.0.0.1:8081", reload = ["true"] }}
"""
    return load_config(write_files(folder, {"release.toml": settings}) / "release.toml")


def shipped(config):
    build(config)
    return set(read_release(config).release.site)


def digest(config):
    return sources_digest(config, hash_sources(config))


@pytest.mark.parametrize("program", SITES)
def test_a_generator_ships_all_that_it_makes_today_and_nothing_else(tmp_path, program):
    files, page, expected = SITES[program]
    found = recognise(write_files(tmp_path, {**files, page: "Gone\n====\n"}))
    config = project(tmp_path, [str(TOOLS / program), *found.build[1:]], found.site_dir)
    write_files(config.site.dir, {"draft/index.html": "built by hand", "notes.txt": "mine"})
    first = shipped(config)
    assert expected < first and any("gone" in name for name in first)
    assert not first & {"draft/index.html", "notes.txt"}

    (tmp_path / page).unlink()
    receipt = build(config)
    assert set(read_release(config).release.site) == {name for name in first if "gone" not in name}
    assert receipt.sources == digest(config), "the generator's caches are no sources"
    assert not [path for path in config.site.dir.rglob("*gone*") if path.is_file()]
    assert (config.site.dir / "notes.txt").read_text() == "mine"


def test_tracked_files_in_the_output_ship_unless_the_output_itself_is_committed(tmp_path):
    folder = tmp_path / "first"
    config = project(write_files(folder, {"src/index.html": "home", "src/gone.html": "-", "dist/CNAME": "a"}))
    commit(folder)
    write_files(folder, {"dist/mine.txt": "not tracked"})
    assert shipped(config) == {"index.html", "gone.html", "CNAME"}
    before = digest(config)
    git(folder, "add", "dist/mine.txt")
    assert digest(config) != before
    assert shipped(config) == {"index.html", "gone.html", "CNAME", "mine.txt"}

    (folder / "src/gone.html").unlink()
    commit(folder, "Delete a page, and commit the old output too")
    git(tmp_path, "clone", "first", "clone")
    for place in (folder, tmp_path / "clone"):
        assert shipped(project(place)) == shipped(project(place)) == {"index.html"}
        assert (place / "dist/CNAME").exists()
    assert (tmp_path / "clone/dist/gone.html").exists(), "no record there says that a build wrote it"


@pytest.mark.parametrize("script", ["cat dist/index.html > dist/a.css", "echo a > dist/a.css", "true"])
def test_a_hand_made_site_in_git_ships_its_tracked_files_and_is_tried_alone_only_once(tmp_path, script):
    command = ["sh", "-c", f"echo >> builds.log; {script}"]
    config = project(write_files(tmp_path, {"dist/index.html": "home", "dist/a.css": "old"}), command)
    commit(tmp_path)
    write_files(tmp_path, {"dist/draft.html": "not tracked"})
    assert shipped(config) == shipped(config) == {"index.html", "a.css"}
    assert (tmp_path / "builds.log").read_text() == "\n" * 3


@pytest.mark.parametrize("script", ["echo b >> dist/a.css", "sed -i s/a/a\\\\nb/ dist/a.css"])
def test_without_git_a_hand_made_site_that_the_build_adds_to_ships_whole(tmp_path, script):
    config = project(
        write_files(tmp_path, {"dist/index.html": "home", "dist/a.css": "a\n"}), ["sh", "-c", script]
    )
    for expected in ("a\nb\n", "a\nb\nb\n"):
        assert shipped(config) == {"index.html", "a.css"}
        assert (tmp_path / "dist/a.css").read_text() == expected


def test_a_build_that_writes_elsewhere_ships_no_old_output(tmp_path):
    with pytest.raises(Refused, match="wrote nothing in"):
        build(project(write_files(tmp_path, {"dist/index.html": "last year's"}), ["true"]))


def test_the_project_itself_is_never_emptied(tmp_path):
    config = project(write_files(tmp_path, {"index.html": "home"}), ["true"], ".")
    with pytest.raises(BadInput, match="give the site a folder of its own"):
        build(config)
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", "release.toml"}


def test_a_build_that_fails_empties_its_folder_or_is_killed_loses_no_file(tmp_path):
    config = project(write_files(tmp_path, {"src/index.html": "home", "dist/a/mine.txt": "mine"}))
    build(config)
    with pytest.raises(Refused, match="the build failed"):
        build(project(tmp_path, ["sh", "-c", "rm -r dist; mkdir dist; echo half > dist/index.html; false"]))
    assert (tmp_path / "dist/index.html").read_text() == "home"
    OutputFolder(config).move_aside(["a/mine.txt", "index.html"])  # as a kill leaves them
    write_files(tmp_path, {"dist/a/mine.txt": "written since"})
    assert shipped(config) == {"index.html"}
    assert (tmp_path / "dist/a/mine.txt").read_text() == "mine"
    assert (tmp_path / ".dist.release-runner/displaced/a/mine.txt").read_text() == "written since"


@pytest.mark.parametrize("place", ["no git", "git", "a subfolder", "an ignored subfolder"])
def test_which_edits_make_the_sources_newer(tmp_path, place):
    folder = tmp_path / "site" if "subfolder" in place else tmp_path
    ignored = ".env\ndist\n" + "site\n" * ("ignored" in place)
    write_files(tmp_path, {".gitignore": ignored, "shared/logo.svg": "old"})
    config = project(write_files(folder, {"src/index.html": "home", 'src/é "b".html': "-"}))
    if place != "no git":
        commit(tmp_path)
    sealed = build(config).sources
    harmless = ("run.log", "node_modules/a/b.js", "state/site/GO-1", "mappings.db-wal", "dist/draft.html")
    write_files(folder, {**dict.fromkeys(harmless, "-"), "release.toml": config.file.read_text() + "# later"})
    assert digest(config) == sealed

    seen = {sealed}
    edited = ["src/index.html", 'src/é "b".html', "src/untracked.html", ".env", ".config/theme.js"]
    for name in edited + ["../shared/logo.svg"] * (place == "a subfolder"):
        write_files(folder, {name: "edited"})
        assert digest(config) not in seen, name
        seen.add(digest(config))
    if place != "no git":
        before = digest(config)
        git(tmp_path, "commit", "--all", "--allow-empty", "-m", "Commit what was built")
        assert digest(config) == before
    shutil.rmtree(folder / "src")
    assert digest(config) not in seen


def test_an_edit_during_the_build_is_newer_than_its_output(tmp_path):
    command = ["sh", "-c", "cp -r src dist; echo late > src/index.html"]
    config = project(write_files(tmp_path, {"src/index.html": "home"}), command)
    assert build(config).sources != digest(config)
