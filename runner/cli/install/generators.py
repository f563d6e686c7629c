"""Recognises a site generator by its files, and says how it builds. Nothing of the project is run."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_HUGO_FORMATS = ("toml", "yaml", "yml", "json")
_SCRIPTS = ("js", "mjs", "cjs", "ts", "mts")
_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_COMMENT_LINE = re.compile(r"^\s*(#|//|/?\*).*", re.MULTILINE)


class Generator(NamedTuple):
    name: str
    build: list[str]
    site_dir: str
    has_404: bool = False  # it writes 404.html
    is_single_page: bool = False
    clean_urls: bool = False  # its links leave out .html
    advice: str = ""


class Worker(NamedTuple):
    """What a wrangler configuration says of a Cloudflare Worker with static assets."""

    site_dir: str
    name: str | None
    account: str | None
    domain: str | None
    not_found_handling: str | None
    clean_urls: bool


def recognise_worker(folder: Path) -> Worker | None:
    text = _text(folder, "wrangler.json", "wrangler.jsonc", "wrangler.toml") or ""
    if not (site_dir := _setting(text, "directory")):
        return None
    return Worker(
        str(Path(site_dir)),
        _setting(text, "name"),
        _setting(text, "account_id"),
        _setting(text, "pattern") if _setting(text, "custom_domain") == "true" else None,
        _setting(text, "not_found_handling"),
        clean_urls=_setting(text, "html_handling") != "none",
    )


def recognise(folder: Path) -> Generator | None:
    # Vite is last, since several of the others are built on it.
    tests: list[Callable[[Path], Generator | None]]
    tests = [_hugo, _mkdocs, _vitepress, _docusaurus, _astro, _next, _sphinx, _vite]
    found = next(filter(None, (test(folder) for test in tests)), None)
    if found and (folder / found.site_dir / "index.html").is_file():
        return found._replace(has_404=(folder / found.site_dir / "404.html").is_file())
    return found


def _hugo(folder: Path) -> Generator | None:
    names = [f"{stem}.{kind}" for stem in ("hugo", "config/_default/hugo") for kind in _HUGO_FORMATS]
    if any((folder / own).is_dir() for own in ("archetypes", "layouts", "themes", "config/_default")):
        # Zola has a config.toml too, and spells this key base_url.
        older = (f"{stem}.{kind}" for stem in ("config", "config/_default/config") for kind in _HUGO_FORMATS)
        names += [name for name in older if "baseurl" in (_text(folder, name) or "").lower()]
    if (text := _text(folder, *names)) is None:
        return None
    has_404 = any(any(folder.glob(f"{under}layouts/404.html")) for under in ("", "themes/*/"))
    return Generator("Hugo", ["hugo"], _setting(text, "publishDir") or "public", has_404)


def _mkdocs(folder: Path) -> Generator | None:
    if (text := _text(folder, "mkdocs.yml", "mkdocs.yaml")) is None:
        return None
    return Generator(
        "MkDocs", [_python_tool(folder, "mkdocs"), "build"], _setting(text, "site_dir") or "site", True
    )


def _sphinx(folder: Path) -> Generator | None:
    for source in map(Path, (".", "source", "docs", "docs/source", "doc", "doc/source")):
        text = _text(folder / source, "conf.py")
        if text is not None and any((folder / source).glob("index.*")):
            output = source.parent / "build" if source.name == "source" else source / "_build"
            build = [_python_tool(folder, "sphinx-build"), "-M", "html", str(source), str(output)]
            has_404 = "notfound.extension" in text or any((folder / source).glob("404.*"))
            return Generator("Sphinx", build, str(output / "html"), has_404)
    return None


def _vitepress(folder: Path) -> Generator | None:
    own = next((found for under in ("", "*/") for found in sorted(folder.glob(f"{under}.vitepress"))), None)
    if own is None:
        return None
    root, text = own.parent.relative_to(folder), _script(own, "config") or _script(own, "config/index") or ""
    return Generator(
        "VitePress",
        _node_build(folder, "vitepress", str(root)),
        str(root / (_setting(text, "outDir") or ".vitepress/dist")),
        has_404=True,
        clean_urls=_setting(text, "cleanUrls") == "true",
    )


def _docusaurus(folder: Path) -> Generator | None:
    if (text := _script(folder, "docusaurus.config")) is None:
        return None
    clean_urls = _setting(text, "trailingSlash") == "false"
    return Generator("Docusaurus", _node_build(folder, "docusaurus"), "build", True, clean_urls=clean_urls)


def _astro(folder: Path) -> Generator | None:
    if (text := _script(folder, "astro.config")) is None:
        return None
    return Generator(
        "Astro",
        _node_build(folder, "astro"),
        _setting(text, "outDir") or "dist",
        has_404="@astrojs/starlight" in text or any(folder.glob("src/pages/404.*")),
        clean_urls=_setting(text, "format") in ("file", "preserve"),
        advice="Its output is 'server': only a static build can be released."
        * (_setting(text, "output") == "server"),
    )


def _next(folder: Path) -> Generator | None:
    if (text := _script(folder, "next.config")) is None:
        return None
    is_export = _setting(text, "output") == "export"
    return Generator(
        "Next.js",
        _node_build(folder, "next"),
        (is_export and _setting(text, "distDir")) or "out",
        has_404=True,
        clean_urls=_setting(text, "trailingSlash") != "true",
        advice=""
        if is_export
        else "Only a static export can be released: set output: 'export' in next.config.",
    )


def _vite(folder: Path) -> Generator | None:
    text = _script(folder, "vite.config")
    # Frameworks that only use Vite, such as SvelteKit, have no index.html here, and write elsewhere.
    if not (folder / "index.html").is_file() or (text is None and not _build_script(folder, "vite")):
        return None
    return Generator(
        "Vite",
        _node_build(folder, "vite"),
        _setting(text or "", "outDir") or "dist",
        has_404=(folder / "public/404.html").is_file(),
        is_single_page=not re.search(r"\binput\s*:|['\"]mpa['\"]", text or ""),
    )


def _text(folder: Path, *names: str) -> str | None:
    """The first of these files that exists, without its comment lines."""
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    return _COMMENT_LINE.sub("", file.read_text(encoding="utf-8-sig", errors="replace")) if file else None


def _script(folder: Path, stem: str) -> str | None:
    return _text(folder, *(f"{stem}.{kind}" for kind in _SCRIPTS))


def _setting(text: str, key: str) -> str | None:
    """A literal value, as TOML, YAML, JSON or JavaScript writes it. One that is computed is unknown."""
    value = r"""(?:"([^"\n]+)"|'([^'\n]+)'|(true|false)\b|([\w./-]+)[ \t]*(?:#.*)?$)"""
    found = re.search(rf"""\b{key}["']?[ \t]*[:=][ \t]*{value}""", text, re.IGNORECASE | re.MULTILINE)
    return found and next(filter(None, found.groups()))


def _python_tool(folder: Path, program: str) -> str:
    own = (f"{environment}/bin/{program}" for environment in (".venv", "venv"))
    return next((path for path in own if (folder / path).is_file()), program)


def _node_build(folder: Path, program: str, *arguments: str) -> list[str]:
    """The project's own script if it has one. Never npx, which can stop to ask a question."""
    if script := _build_script(folder, program):
        managers = (manager for lock, manager in _PACKAGE_MANAGERS.items() if (folder / lock).exists())
        return [next(managers, "npm"), "run", script]
    return [f"node_modules/.bin/{program}", "build", *arguments]


def _build_script(folder: Path, program: str) -> str | None:
    try:
        scripts = json.loads((folder / "package.json").read_bytes())["scripts"]
        names = [name for name, line in scripts.items() if re.search(rf"\b{program} build\b", line)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return str(min(names, key=lambda name: (name != "build", len(name)))) if names else None
