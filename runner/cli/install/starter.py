"""A first release.toml, with what the folder gives away filled in."""

import json
import re
from enum import StrEnum
from pathlib import Path
from string import Template

from runner.cli.install.generators import Generator, Worker

# In this order, since some generators keep their sources in public/.
_SITE_FOLDERS = ("dist", "_site", "build", "out", "site", "public")
PREVIEW_PORT = 8008
_YOUR_NGINX = """\
root = "{root}"  # the runner's own folder, not the one that nginx serves today
preview_url = "http://127.0.0.1:{port}"  # a second server block, which shows the candidate
test = ["nginx", "-t"]
reload = ["nginx", "-s", "reload"]  # without root: ["systemctl", "reload", "nginx"], and no `test`"""
_OWN_NGINX = """\
serve = {port}  # the runner's own nginx: live on this loopback port, and the preview on the next
# preview_url = "https://preview.example.org"  # where a tunnel or a proxy shows the preview to people"""

_CLOUDFLARE = """\
account = {account}  # its ID; the token comes from CLOUDFLARE_API_TOKEN
worker = {worker}

# Without a release host, as in a CI job, keep the ledger where the next machine finds it.
# [ledger]
# store = "s3://REPLACE_ME/ledger"  # a private bucket
# endpoint = "https://REPLACE_ME.r2.cloudflarestorage.com\""""
_VERCEL = """\
project = "REPLACE_ME"  # the token comes from VERCEL_TOKEN
domains = ["REPLACE_ME"]  # the project's own production domains
cli = "node_modules/.bin/vercel\""""
_COMMAND = "\n".join(f'{name} = ["REPLACE_ME", "{name}"]' for name in ("find", "deploy", "current", "switch"))


class TargetName(StrEnum):
    NGINX = "nginx"
    CLOUDFLARE = "cloudflare"
    VERCEL = "vercel"
    COMMAND = "command"


def release_name(folder: Path) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", folder.resolve().name)[:100].strip("-") or "site"


def nginx_root(folder: Path) -> Path:
    return Path("/srv/www") / release_name(folder)


def release_file(
    folder: Path,
    generator: Generator | None,
    worker: Worker | None,
    target: TargetName,
    *,
    one_approval: bool,
    browser: bool,
    serve: int | None,
) -> str:
    built = (name for name in _SITE_FOLDERS if (folder / name / "index.html").is_file())
    site_dir = generator.site_dir if generator else next(built, "REPLACE_ME")
    has_404 = generator.has_404 if generator else (folder / site_dir / "404.html").is_file()
    is_app = generator and generator.is_single_page and not has_404
    clean_urls, live_url = generator and generator.clean_urls, "REPLACE_ME"
    if worker:  # the site goes on answering as it does today
        site_dir, clean_urls = worker.site_dir, worker.clean_urls
        is_app = worker.not_found_handling == "single-page-application"
        has_404 = worker.not_found_handling == "404-page"
        live_url = f"https://{worker.domain}" if worker.domain else live_url
    if is_app:
        unknown_paths = 'fallback = "index.html"  # for a single-page app; otherwise not_found = "404.html"'
    else:
        unknown_paths = (
            f'{_unless(has_404)}not_found = "404.html"  # or, for a single-page app, fallback = "index.html"'
        )
    return Template(Path(__file__).with_name("release.toml").read_text()).substitute(
        name=release_name(folder),
        site_dir=_toml(site_dir),
        build=f"build = {_toml(generator.build)}" if generator else '# build = ["npm", "run", "build"]',
        clean_urls=f"{_unless(clean_urls)}clean_urls = true",
        unknown_paths=unknown_paths,
        live_url=f"http://127.0.0.1:{serve}" if serve else live_url,
        target=target,
        deploy=_OWN_NGINX.format(port=serve) if serve else _deploy_keys(folder, worker)[target],
        mappings=_unless(worker),
        media=_unless((folder / "media").is_dir()),
        browser=_unless(browser),
        gates=_unless(one_approval),
    )


def _deploy_keys(folder: Path, worker: Worker | None) -> dict[TargetName, str]:
    given = (worker.account, worker.name) if worker else (None, None)
    account, name = (_toml(one or "REPLACE_ME") for one in given)
    return {
        TargetName.NGINX: _YOUR_NGINX.format(root=nginx_root(folder), port=PREVIEW_PORT),
        TargetName.CLOUDFLARE: _CLOUDFLARE.format(account=account, worker=name),
        TargetName.VERCEL: _VERCEL,
        TargetName.COMMAND: _COMMAND,
    }


def _unless(is_wanted: object) -> str:
    """The prefix that comments a line out, or nothing if the line is wanted."""
    return "" if is_wanted else "# "


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
