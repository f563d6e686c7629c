"""The real wrangler and workerd, pinned in tests/wrangler. They reach nothing but loopback."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import REPOSITORY, free_port, program, running, wait_until

CLI = REPOSITORY / "tests/wrangler/node_modules/wrangler/wrangler-dist/cli.js"
COMPATIBILITY_DATE = "2026-01-01"


def wrangler(folder, *arguments, **variables):
    """One command, in `folder`. Give CLOUDFLARE_API_BASE_URL to one that calls the API."""
    with tempfile.TemporaryDirectory() as home:
        command = _command(home, arguments, variables)
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)


@contextmanager
def workerd(site, **assets):
    """Serves the folder `site` as a Worker's static assets, and yields its URL. It takes seconds to start.

    `assets` holds keys of wrangler's [assets] table, such as html_handling.
    """
    port, settings = free_port(2), {"directory": site, **assets}
    with tempfile.TemporaryDirectory() as home:
        config, log = Path(home, "wrangler.toml"), Path(home, "log")
        config.write_text(
            f'name = "site"\ncompatibility_date = "{COMPATIBILITY_DATE}"\n[assets]\n'
            + "".join(f'{key} = "{value}"\n' for key, value in settings.items())
        )
        addresses = ["--ip", "127.0.0.1", "--port", port, "--inspector-port", port + 1]
        with running(_command(home, ["dev", "--cwd", home, *addresses], {}), port, log):
            wait_until(lambda: "Ready on" in log.read_text(), "workerd")
            yield f"http://127.0.0.1:{port}"


def _command(home, arguments, variables):
    assert CLI.exists(), "wrangler is not installed: run `make setup`"
    nowhere = f"http://127.0.0.1:{free_port()}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "TMPDIR": home,
        "CI": "true",
        "WRANGLER_SEND_METRICS": "false",
        "WRANGLER_SEND_ERROR_REPORTS": "false",
        "WRANGLER_HIDE_BANNER": "true",  # the banner asks npm for a newer version
        "CLOUDFLARE_CF_FETCH_ENABLED": "false",
        "CLOUDFLARE_API_BASE_URL": nowhere,
        "HTTPS_PROXY": nowhere,
        "NO_PROXY": "127.0.0.1,localhost",
        "npm_config_registry": nowhere,
        **variables,
    }
    settings = (f"{name}={value}" for name, value in environment.items())
    return ["env", "-i", *settings, program("node"), str(CLI), *map(str, arguments)]
