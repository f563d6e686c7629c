"""Real builds of the small sites in tests/generators, from pinned generators.

    site = Source("hugo")
    site.build_into(folder / "dist", live_url)
    site.replacing("content/about.md", "boats", "ships").build_into(folder / "dist", live_url)

Each distinct source is built once, and kept for every test process.
"""

import fcntl
import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.servers import REPOSITORY, brief_node
from tests.support.sites import write_files

SOURCES = REPOSITORY / "tests/generators"
TOOLS = REPOSITORY / ".tools/generators"
URL = "https://site.example"  # what the sources take the site's address to be
_COMMANDS = {
    "hugo": ["hugo/bin/hugo", "--quiet", "--noBuildLock", "--destination", "dist"],
    "mkdocs": ["python/bin/mkdocs", "build", "--quiet", "--site-dir", "dist"],
    "vitepress": ["node_modules/.bin/vitepress", "build", "--outDir", "dist"],
    "vite": ["node_modules/.bin/vite", "build", "--outDir", "dist"],
    "astro": ["node_modules/.bin/astro", "build"],  # with the Starlight theme
}
GENERATORS = ("hugo", "mkdocs", "vitepress", "vite")  # those that build in a moment
_TIDES = {
    "hugo": "content/posts/tides.md",
    "mkdocs": "docs/guide/tides.md",
    "vitepress": "guide/tides.md",
    "vite": "src/tides.js",
}


@dataclass(frozen=True)
class Source:
    generator: str
    edits: dict = field(default_factory=dict)  # by path: the new text, or None for a file that is deleted

    def files(self):
        root = SOURCES / self.generator
        own = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
        return {name: text for name, text in sorted((own | self.edits).items()) if text is not None}

    def with_files(self, edits):
        return Source(self.generator, self.edits | edits)

    def replacing(self, name, old, new):
        text = self.files()[name]
        assert old in text, f"{name} does not say {old!r}"
        return self.with_files({name: text.replace(old, new)})

    def with_everyday_edit(self):
        """One word of the page on tides, which in the Vite app is a lazy route."""
        return self.replacing(_TIDES[self.generator], "twice a day", "twice each day")

    def built(self):
        """The output folder. It is shared, so change only a copy."""
        sys.audit("tests.program", self.generator)  # for --quick
        files = self.files()
        pins = [(SOURCES / name).read_text() for name in ("requirements.lock", "package-lock.json")]
        key = hashlib.sha256(repr((_COMMANDS[self.generator], pins, files)).encode()).hexdigest()[:16]
        builds = Path(tempfile.gettempdir()) / f"release-runner-test-builds-{os.getuid()}"
        if (
            self.generator == "astro"
        ):  # it finds a theme's styles only if they share an ancestor with the site
            builds = TOOLS / "builds"
        builds.mkdir(exist_ok=True)
        output = builds / f"{self.generator}-{key}"
        with output.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not output.exists():
                with tempfile.TemporaryDirectory(dir=builds) as work:
                    _build(self.generator, write_files(Path(work), files)).rename(output)
        return output

    def build_into(self, folder, url=URL):
        """Replace `folder` with the output, as if the site's address had been set to `url`."""
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.built(), folder)
        for path in folder.rglob("*"):
            if path.suffix in (".html", ".xml", ".txt"):
                path.write_bytes(path.read_bytes().replace(URL.encode(), url.encode()))
        for packed in folder.rglob("*.xml.gz"):
            packed.write_bytes(gzip.compress(packed.with_suffix("").read_bytes(), mtime=0))
        return folder


# An Astro build is slow, so the tests share one edit.
_POST = "---\ntitle: Sailing in fog\n---\nSound your *horn*.\n\n![A horn](/favicon.svg)"
ASTRO_WITH_A_POST = Source("astro").with_files({"src/content/docs/guide/mist.md": _POST})


def _build(generator, source):
    name, *arguments = _COMMANDS[generator]
    node = brief_node()
    assert (TOOLS / name).exists(), f"{generator} is not installed: run `make setup`"
    if name.startswith("node_modules"):
        # A folder of its own, since Vite writes its temporary files there.
        (source / "node_modules").mkdir()
        for package in (TOOLS / "node_modules").glob("[!.]*"):
            (source / "node_modules" / package.name).symlink_to(package)
    environment = {
        "PATH": os.pathsep.join([str(node.parent), os.defpath]),
        "HOME": str(source),
        "SOURCE_DATE_EPOCH": "1717200000",  # MkDocs dates its sitemap by the clock otherwise
        "ASTRO_TELEMETRY_DISABLED": "1",
        "ASTRO_DISABLE_UPDATE_CHECK": "true",
    }
    done = subprocess.run(
        [TOOLS / name, *arguments], cwd=source, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return source / "dist"
