"""The release.toml of an earlier version opens, and gets the one set of defaults."""

import pytest

from runner.run.release_file import load_config, load_config_for_rollback
from tests.release.projects import RELEASE_TOML, assert_refusals, refusals

SWITCHES = [
    ("cutover", "roll_back_when_down"),
    ("inspect", "enforce"),
    ("mappings", "ask_about_changes"),
    ("mappings", "like_old_host"),
    ("mappings", "build_redirects"),
    ("mappings", "build_headers"),
]


def loaded(folder, first_line="", more="", load=load_config):
    (folder / "release.toml").write_text(f"{first_line}\n{RELEASE_TOML}{more}")
    return load(folder / "release.toml")


@pytest.mark.parametrize("first_line", ["", "format = 1", "format = 2"])
def test_every_file_gets_the_safe_defaults(tmp_path, first_line):
    config = loaded(tmp_path, first_line)
    assert config.model_dump() == loaded(tmp_path).model_dump()
    assert config.inspect.level_of("missing_asset") == "block"
    assert (config.verify.lost_urls, config.verify.streams) == ("person", 4)
    assert (config.site.keep_assets_days, config.audit.keep_releases) == (7, 30)


@pytest.mark.parametrize(("table", "key"), SWITCHES)
def test_a_switch_that_is_gone_passes_if_on_and_holds_up_no_rollback_if_off(tmp_path, table, key):
    plain, off = loaded(tmp_path).model_dump(), f"[{table}]\n{key} = false\n"
    assert loaded(tmp_path, "", f"[{table}]\n{key} = true\n").model_dump() == plain
    line = RELEASE_TOML.count("\n") + 3
    found = refusals(tmp_path, loaded, tmp_path, "", off)
    assert_refusals(found, (f"release.toml:{line}", f"{table}.{key} can no longer be turned off"))
    assert loaded(tmp_path, "", off, load_config_for_rollback).name == "autumn"


def test_a_table_of_the_wrong_type_is_still_explained(tmp_path):
    found = refusals(tmp_path, loaded, tmp_path, "cutover = 3")
    assert_refusals(found, ("release.toml:1", "cutover: must be a table"))
