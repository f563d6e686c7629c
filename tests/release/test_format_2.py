"""`format = 2` changes the listed defaults, and nothing else."""

import json
import re

import pytest

from runner.cli.install.starter import release_file
from runner.release.settings import defaults
from runner.release.settings.defaults import FORMAT_2_DEFAULTS, Default
from runner.run.release_file import load_config
from tests.release.projects import MEDIA, RELEASE_TOML, assert_refusals, refusals
from tests.support.servers import REPOSITORY


def loaded(folder, first_line="", more=""):
    (folder / "release.toml").write_text(f"{first_line}\n{RELEASE_TOML}{more}")
    return load_config(folder / "release.toml")


def leaves(table, prefix=""):
    for name, value in table.items():
        yield from leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def test_the_formats_differ_in_the_listed_defaults_only(tmp_path):
    one, two = (loaded(tmp_path, f"format = {number}", MEDIA) for number in (1, 2))
    changed = dict(leaves(two.model_dump(mode="json")))
    for key, value in leaves(one.model_dump(mode="json")):
        if changed.get(key) == value:
            changed.pop(key, None)
    listed = {
        default.key: default.value for default in FORMAT_2_DEFAULTS if default.target in (None, "nginx")
    }
    assert changed == {"format": 2, **dict(leaves(listed))}
    assert loaded(tmp_path, "", MEDIA).model_dump() == one.model_dump()


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("value", [True, False])
def test_either_format_may_give_the_setting(tmp_path, number, value):
    config = loaded(tmp_path, f"format = {number}", f"[cutover]\nroll_back_when_down = {json.dumps(value)}")
    assert config.cutover.roll_back_when_down is value
    assert not any("roll_back_when_down" in sentence for sentence in config.format_2_would_change())


def test_only_format_1_is_told_what_would_change(tmp_path):
    told = loaded(tmp_path).format_2_would_change()
    assert any(one.startswith("cutover.roll_back_when_down = true: A lasting 503") for one in told)
    assert loaded(tmp_path, "format = 2").format_2_would_change() == []


def test_a_default_turns_on_no_table_and_keeps_to_its_target(tmp_path, monkeypatch):
    rows = [
        Default("media.keys", "content", "A."),
        Default("deploy.keep_releases", 9, "B.", target="nginx"),
        Default("deploy.listing_delay", 1, "C.", target="vercel"),
    ]
    monkeypatch.setattr(defaults, "FORMAT_2_DEFAULTS", rows)
    config = loaded(tmp_path, "format = 2")
    assert (config.media, config.deploy.keep_releases) == (None, 9)
    assert loaded(tmp_path, "format = 2", MEDIA).media.keys == "content"
    assert loaded(tmp_path).format_2_would_change() == ["deploy.keep_releases = 9: B."]


def test_a_table_of_the_wrong_type_is_still_explained(tmp_path):
    found = refusals(tmp_path, loaded, tmp_path, "format = 2\ncutover = 3")
    assert_refusals(found, ("release.toml:2", "cutover: must be a table"))


def test_the_docs_list_the_same_defaults():
    page = (REPOSITORY / "docs/reference/release-toml.md").read_text()
    section = page.split("\n## Format 2\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\S+)` \| `(.+?)` \| (.+) \|$", section, re.MULTILINE)
    assert sorted(rows) == sorted((one.key, json.dumps(one.value), one.change) for one in FORMAT_2_DEFAULTS)


def test_init_writes_the_newest_format(tmp_path):
    assert f"\nformat = {defaults.NEWEST_FORMAT} " in release_file(tmp_path, None, one_approval=False)


def test_no_code_beyond_loading_asks_for_the_format():
    sources = (REPOSITORY / "runner").rglob("*.py")
    assert [path for path in sources if re.search(r"config\.format\b", path.read_text())] == []
