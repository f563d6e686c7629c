"""A rollback waits for no setting that it does not need, and guesses none that it does."""

import pytest

from runner.run.release_file import load_config
from runner.run.rollback_config import load_config_for_rollback
from tests.release.projects import RELEASE_TOML, refusals

GOOD = "[cutover]\npatience = 7\n[verify]\nmax_rate = 5\n"


def written(folder, more="", old="", new=""):
    (folder / "release.toml").write_text(RELEASE_TOML.replace(old, new, 1) + GOOD + more)
    return folder / "release.toml"


@pytest.mark.parametrize(
    ("edit", "left_out"),
    [
        (["concurency = 4"], "verify.concurency"),
        (["concurrency = 'many'"], "verify.concurrency"),
        (["concurrency = 1o"], "verify.concurrency"),
        (["allow = [{ path = '/a' }]"], "verify.allow"),
        (["[gaurd]\nallow = []"], "gaurd"),
        (["[guard\nallow = []"], "[guard]"),
        (["[[guard.patterns]]\nname = 'x'\nregex = '('"], "guard.patterns"),
        (["[telegram]\nchat = 'REPLACE_ME'\nusers = [1]"], "telegram"),
        (["[media]\ndir = 'media'\nstore = [\n'a'"], "[media]"),
        (["[mappings]\nallow_changes = 'perhaps'"], "mappings.allow_changes"),
        (["", "\n\n", "\nwindow_ends = 2027-13-01T00:00:00Z\n"], "window_ends"),
        (["", "\n\n", "\nwindow_ends = 'soon'\n"], "window_ends"),
        (["", "dir =", "dri ="], "site.dri"),
    ],
)
def test_a_mistake_that_it_can_do_without_is_left_out_with_a_warning(tmp_path, capsys, edit, left_out):
    clean = load_config(written(tmp_path))
    file = written(tmp_path, *edit)
    assert refusals(tmp_path, load_config, file)
    config = load_config_for_rollback(file)
    assert (config.deploy, config.verify, config.cutover) == (clean.deploy, clean.verify, clean.cutover)
    assert f"going on without {left_out}\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    "edit",
    [
        ["[mappings]\nstor = 'sqlite:///other.db'"],
        ["[mapings]\nstore = 'sqlite:///other.db'"],
        ["[mappings]\nstore = sqlite:///other.db"],
        ["[path]\nevidence = 'elsewhere'"],
        ["", "reload", "tset = ['true']\nreload"],
        ["", "https://www", "www"],
        ["", "[deploy]", "[deploy"],
        ["", '"autumn"', "autumn"],
    ],
)
def test_a_mistake_in_what_it_needs_is_refused_as_ever(tmp_path, edit):
    file = written(tmp_path, *edit)
    assert refusals(tmp_path, load_config_for_rollback, file) == refusals(tmp_path, load_config, file)


def test_a_good_file_gives_no_warning(tmp_path, capsys):
    assert load_config_for_rollback(written(tmp_path)) == load_config(written(tmp_path))
    assert capsys.readouterr().err == ""
