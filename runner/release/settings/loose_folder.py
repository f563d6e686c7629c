"""Settings for a site folder that is named on the command line, so that it is read as a release's is."""

import os
from pathlib import Path

from pydantic import ValidationError

from runner.release.settings import Config
from runner.release.settings.site import SiteConfig
from runner.system.errors import BadInput

_NOWHERE = Path(os.devnull) / "release.toml"  # so that no folder holds the state or the evidence
_NO_URL = "https://site.invalid"


def config_for_folder(folder: Path, url: str | None, given: Config | None, option: str = "--url") -> Config:
    """`given`, with this folder and URL. Without it, the defaults. `option` is where the URL was typed."""
    if not folder.is_dir() or not any(folder.iterdir()):
        cause = "is empty" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        raise BadInput(f"{folder} {cause}", "name the folder that the site was built into")
    folder = folder.absolute()
    site = {"dir": folder, "live_url": url or _NO_URL}
    try:
        named = SiteConfig.model_validate(site, context={"file": _NOWHERE})
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadInput(f"{option} {cause}", "give the address at which visitors find the site") from None
    if given:
        others = {key: value for key, value in given.site if key not in site}
        moved = (named if url else given.site).model_copy(update={**others, "dir": named.dir})
        return given.model_copy(update={"site": moved})
    settings = {"name": "site", "site": site, "deploy": {"target": "none"}}
    return Config.model_validate(settings, context={"file": _NOWHERE})
