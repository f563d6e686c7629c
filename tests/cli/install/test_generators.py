"""`init` on the projects of site generators."""

import json
import os
import subprocess

import pytest

from runner.cli.install.generators import recognise
from runner.run.release_file import load_config
from tests.support import launcher
from tests.support.generators import GENERATORS, TOOLS, Source
from tests.support.servers import brief_node
from tests.support.sites import write_files


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_written_build_makes_the_written_folder_and_404_page(tmp_path, generator):
    write_files(tmp_path, Source(generator).files())
    for installed in [*(TOOLS / "node_modules").glob("[!.]*"), TOOLS / "node_modules/.bin"]:
        (tmp_path / "node_modules").mkdir(exist_ok=True)
        (tmp_path / "node_modules" / installed.name).symlink_to(installed)
    no_browser = {**os.environ, "PATH": ""}  # `init` would try it
    launcher.run([*launcher.COMMAND, "init", "--one-approval", tmp_path], env=no_browser, check=True)
    file = tmp_path / "release.toml"
    file.write_text(file.read_text().replace("REPLACE_ME", "https://site.example"))
    config = load_config(file)

    path = f"{brief_node().parent}:{TOOLS}/hugo/bin:{TOOLS}/python/bin:{os.environ['PATH']}"
    subprocess.run(config.site.build, cwd=tmp_path, env={"PATH": path, "HOME": str(tmp_path)}, check=True)
    assert (config.site.dir / "index.html").is_file()
    assert (config.site.not_found == "404.html") == (config.site.dir / "404.html").is_file()
    assert (config.site.fallback == "index.html") == (generator == "vite")
    assert config.gates.auto == [1, 2, 4]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"config.yaml": "baseURL: /\r\npublishdir: www # here\r\n", "themes/a/layouts/404.html": ""},
            ("Hugo", "hugo", "www", True, False),
        ),
        (
            {"mkdocs.yml": "\ufeff# site_dir: old\nsite_dir: 'the site'\n", ".venv/bin/mkdocs": ""},
            ("MkDocs", ".venv/bin/mkdocs build", "the site", True, False),
        ),
        (
            {"docs/source/conf.py": "", "docs/source/index.rst": ""},
            ("Sphinx", "sphinx-build -M html docs/source docs/build", "docs/build/html", False, False),
        ),
        (
            {"conf.py": "", "index.md": "", "404.md": ""},
            ("Sphinx", "sphinx-build -M html . _build", "_build/html", True, False),
        ),
        (
            {
                "astro.config.mjs": "export default { build: { format: 'file' } }",
                "src/pages/404.astro": "",
                "pnpm-lock.yaml": "",
                **package(build="astro check && astro build"),
            },
            ("Astro", "pnpm run build", "dist", True, True),
        ),
        (
            {"docs/.vitepress/config.mts": "{ cleanUrls: true }", **package(docs="vitepress build docs")},
            ("VitePress", "npm run docs", "docs/.vitepress/dist", True, True),
        ),
        (
            {"docusaurus.config.ts": "", "yarn.lock": "", **package(build="docusaurus build")},
            ("Docusaurus", "yarn run build", "build", True, False),
        ),
        (
            {
                "next.config.js": "{\n output: 'export',\n // distDir: 'dist',\n}",
                **package(build="next build"),
            },
            ("Next.js", "npm run build", "out", True, True),
        ),
        (
            {"index.html": "", "vite.config.ts": "{ outDir: resolve('x') }", "package.json": "{broken"},
            ("Vite", "node_modules/.bin/vite build", "dist", False, False),
        ),
    ],
)
def test_each_generator_is_recognised_with_its_own_settings(tmp_path, files, expected):
    found = recognise(write_files(tmp_path, files))
    assert (found.name, " ".join(found.build), found.site_dir, found.has_404, found.clean_urls) == expected
    assert not found.advice


def test_look_alikes_are_not_recognised_and_a_next_server_is_told_to_export(tmp_path):
    zola = {"config.toml": 'base_url = "/"', "themes/a/theme.toml": ""}
    svelte_kit = {"vite.config.js": "", **package(build="vite build")}
    assert recognise(write_files(tmp_path / "a", zola)) is None
    assert recognise(write_files(tmp_path / "b", svelte_kit)) is None
    assert "output: 'export'" in recognise(write_files(tmp_path / "c", {"next.config.mjs": ""})).advice
