"""A rollback waits for no setting that it does not need, and guesses none that it does."""

from typing import get_args

import pytest
from pydantic import BaseModel

from runner.run.release_file import load_config, load_config_for_rollback
from runner.system.errors import RunnerError
from runner.targets.registry import ReleaseToml, TargetSettings
from tests.release.projects import RELEASE_TOML, refusals
from tests.support.project import toml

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
        (["[guard\nallow = []"], "guard"),
        (["[[guard.patterns]]\nname = 'x'\nregex = '('"], "guard.patterns"),
        (["[telegram]\nchat = 'REPLACE_ME'\nusers = [1]"], "telegram"),
        (["[media]\ndir = 'media'\nstore = [\n'a'"], "media"),
        (["[mappings]\nallow_changes = 'perhaps'"], "mappings.allow_changes"),
        (["", "\n\n", "\nwindow_ends = 2027-13-01T00:00:00Z\n"], "window_ends"),
        (["", "\n\n", "\nwindow_ends = 'soon'\n"], "window_ends"),
        (["", "dir =", "dri ="], "site.dri"),
        (["", "dir =", "aliases = [\n  'a.example'\n  'b.example',\n]\ndir ="], "site.aliases"),
        (["", "dir =", "not_found = 'a'\nfallback = 'b'\ndir ="], "site.fallback"),
        (
            ["", "\n\n", "\nwindow_starts = 2028-01-01T00:00:00Z\nwindow_ends = 2027-01-01T00:00:00Z\n"],
            "window_ends",
        ),
        (["", "reload", "keep_release = 50\nreload"], "deploy.keep_release"),
        (["", "[site]", "<<<<<<< HEAD\n[site]"], "that line"),
        (["max_rate = 6"], "verify.max_rate"),
        (["[mappings]\nstore = sqlite:///other.db"], "mappings.store"),
    ],
)
def test_a_mistake_that_it_can_do_without_is_left_out_with_a_warning(tmp_path, capsys, edit, left_out):
    clean = load_config(written(tmp_path))
    file = written(tmp_path, *edit)
    assert refusals(tmp_path, load_config, file)
    config = load_config_for_rollback(file)
    assert (config.deploy.root, config.verify, config.cutover) == (
        clean.deploy.root,
        clean.verify,
        clean.cutover,
    )
    assert config.deploy.keep_releases > 1000 and config.audit.keep_releases == 0  # nothing is deleted
    assert f"going on without {left_out}\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    "edit",
    [
        ["[ledger]\nstor = 'sqlite:///other.db'"],
        ["[leger]\nstore = 'sqlite:///other.db'"],
        ["store = 'sqlite:///other.db'"],
        ["", 'name = "autumn"', ""],
        ["", 'root = "www"', ""],
        ["", '"nginx"', '"apache"'],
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


DEPLOY = {
    "nginx": {"root": "www", "preview_url": "http://127.0.0.1:8081", "reload": ["true"]},
    "vercel": {"project": "p", "domains": ["www.example.org"], "cli": "vercel"},
    "cloudflare": {"account": "a", "worker": "w"},
    "command": {name: ["true"] for name in ("find", "deploy", "current", "switch")},
}
# All else falls away. Whoever adds a key to [deploy] decides here whether a rollback reads it.
NEEDED = {"name", "site.live_url", "paths.state", "paths.evidence", "ledger", "deploy.target"}
NEEDED_BY_TARGET = {
    "nginx": "serve servers root preview_url test reload nginx_conf ssh",
    "vercel": "project team domains api protected_live switch_timeout",
    "cloudflare": "account worker api",
    "command": "current switch preview deployments credentials timeout clean_url_redirects reorders_query",
}


def keys_of(model, path=()):
    for name, field in model.model_fields.items():
        yield (*path, name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel) and (*path, name) != ("deploy",):
                yield from keys_of(kind, (*path, name))


@pytest.mark.parametrize("kind", get_args(TargetSettings))
@pytest.mark.parametrize("wrong", ["07:32:00", '"REPLACE_ME"', "[1o"])
def test_a_mistake_in_any_key_of_the_schema_blocks_only_if_the_key_is_needed(tmp_path, kind, wrong):
    [target] = get_args(kind.model_fields["target"].annotation)
    sound = {"name": "a", "site.dir": "dist", "site.live_url": "https://www.example.org"}
    sound |= {f"deploy.{name}": value for name, value in {"target": target, **DEPLOY[target]}.items()}
    needed = NEEDED | {f"deploy.{name}" for name in NEEDED_BY_TARGET[target].split()}
    needed |= set() if target == "nginx" else {"mappings.store"}
    file, keys = tmp_path / "release.toml", [*keys_of(ReleaseToml), *keys_of(kind, ("deploy",))]
    assert len(keys) > 100
    for key in map(".".join, keys):
        others = {name: toml(value) for name, value in sound.items() if not f"{name}.".startswith(f"{key}.")}
        file.write_text("".join(f"{name} = {value}\n" for name, value in {**others, key: wrong}.items()))
        with pytest.raises(RunnerError):
            load_config(file)
        if any(f"{one}.".startswith(f"{key}.") or key.startswith(f"{one}.") for one in needed):
            with pytest.raises(RunnerError):
                load_config_for_rollback(file)
        else:
            warnings = []
            assert load_config_for_rollback(file, warnings.append).deploy.target == target and warnings, key
