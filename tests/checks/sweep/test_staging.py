"""Reading from a staging site whether the same files are live there."""

import pytest

from runner.checks.sweep.staging import require_live_on_staging
from runner.release.deployment import Endpoint
from runner.release.release import MARKER_PATH, marker_bytes
from runner.release.settings.verify import VerifyConfig
from runner.system.errors import Refused
from tests.support.servers import Nginx, free_port
from tests.support.sites import release_of, write_files

SITE = {"index.html": "home", "a b/index.html": "a", "empty.txt": ""}


def test_staging_must_have_every_file_and_none_that_the_release_drops(folder):
    def promote(files, base=None):
        release = release_of(write_files(folder / f"site-{len(list(folder.iterdir()))}", files))
        require_live_on_staging(release, base, Endpoint(f"http://127.0.0.1:{port}"), VerifyConfig())

    port, staging = free_port(), write_files(folder / "staging", {**SITE, "app-B3x_9aQa.js": "kept"})
    with Nginx(folder / "nginx", f"server {{ listen 127.0.0.1:{port}; root {staging}; }}", port):
        with pytest.raises(Refused, match="no release is live"):
            promote(SITE)
        write_files(staging, {MARKER_PATH[1:]: marker_bytes("5" * 24)})
        promote(SITE, base=release_of(write_files(folder / "base", {"app-B3x_9aQa.js": "kept", "gone": "x"})))

        with pytest.raises(Refused, match=r"/ has other bytes\s+/new.html answers 404"):
            promote({**SITE, "index.html": "hone", "new.html": "new"})
        with pytest.raises(Refused, match="/a b/ is still there"):
            promote({"index.html": "home"}, base=release_of(write_files(folder / "whole", SITE)))
