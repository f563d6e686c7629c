"""What an archive holds, and how its parts stand in for the folders that release.toml names.

archive.json        the format, and where the archive came from
site/, media/       the files
redirects/N/NAME    the Nth redirect file, unless it lies in the site
"""

from pathlib import Path

from pydantic import BaseModel, Field

from runner.release.changes.commits import SHORT_HASH, Lineage
from runner.release.settings import Config
from runner.system import formats

DESCRIPTION, SITE, MEDIA, REDIRECTS = "archive.json", "site", "media", "redirects"
MOST_FILES = 500_000
MOST_BYTES = 50 * 10**9  # unpacked
LONGEST_SUBJECT = 1000
CI_URL = r"^https?://[!-~]{1,500}$"


class ArchiveDescription(BaseModel, defer_build=True):
    format: int = formats.ARCHIVE.version
    has_media: bool = False  # an empty media folder leaves no other trace
    # The fields below are the packer's unchecked claims. They order archives, and open no gate.
    commit: str | None = Field(None, pattern=r"^[0-9a-f]{40,64}$")
    subject: str = Field("", max_length=LONGEST_SUBJECT)
    dirty: bool | None = None
    ci_url: str | None = Field(None, pattern=CI_URL)
    committed_at: int | None = None
    lineage: Lineage = Lineage()

    def is_older_than(self, other: "ArchiveDescription") -> bool:
        if not (self.commit and other.commit) or other.commit[:SHORT_HASH] in self.lineage.ancestors:
            return False
        has_earlier_date = self.committed_at and other.committed_at and self.committed_at < other.committed_at
        return bool(has_earlier_date) or self.commit[:SHORT_HASH] in other.lineage.ancestors


def redirect_files(config: Config) -> dict[Path, str]:
    """Each file that [mappings] names, with its name in the archive."""
    names = {}
    for number, file in enumerate(config.mappings.file, 1):
        if file.is_relative_to(config.site.dir):
            names[file] = f"{SITE}/{file.relative_to(config.site.dir)}"
        else:
            names[file] = f"{REDIRECTS}/{number}/{file.name}"
    return names


def with_inputs_from(folder: Path, config: Config) -> Config:
    """The same settings, with an unpacked archive for their inputs, and so with nothing to build."""
    files = [folder / name for name in redirect_files(config).values()]
    tables = {
        "site": config.site.model_copy(update={"dir": folder / SITE, "build": None}),
        "media": config.media and config.media.model_copy(update={"dir": folder / MEDIA}),
        "mappings": config.mappings.model_copy(update={"file": files}),
    }
    return config.model_copy(update=tables)
