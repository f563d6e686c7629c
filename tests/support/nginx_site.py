"""A real nginx that is set up for the nginx target, as docs/how-to/nginx.md says."""

import http.client
import secrets
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.probe import wait_out_old_workers
from runner.targets.registry import ReleaseToml
from tests.support.servers import Nginx, free_port, program


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def get(base, path, headers=None):
    """One request on a fresh connection, with the path as written. Follows no redirect."""
    with closing(http.client.HTTPConnection(urlsplit(base).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def config_of(folder, live_url, deploy, site=None, **tables):
    data = {"name": "site", "site": {"dir": "dist", "live_url": live_url, **(site or {})}, "deploy": deploy}
    return ReleaseToml.model_validate({**data, **tables}, context={"file": folder / "release.toml"})


@dataclass
class NginxSite:
    folder: Path
    root: Path
    port: int  # live; the preview and the media server have the next two
    nginx: Nginx = None
    config: ReleaseToml = None

    def __post_init__(self):
        self.live_url, self.preview_url, self.media_url = (
            f"http://127.0.0.1:{self.port + n}" for n in range(3)
        )
        self.media_dir = self.folder / "public-media"

    @property
    def deploy_table(self):
        return {
            "target": "nginx",
            "root": str(self.root),
            "preview_url": self.preview_url,
            "test": self.nginx.test,
            "reload": self.nginx.reload,
        }

    def http_block(self, http="", live="", preview="", after="", serving=None):
        """`http`, `live` and `preview` stand before their include, and `after` at the end of the block.

        With `serving`, the live server has that folder as its root, in place of its include.
        """
        in_http, in_live, in_preview = include_lines(self.root)
        return f"""{http}
            {in_http}
            server {{ listen 127.0.0.1:{self.port}; {live}
                {f"root {serving};" if serving else in_live}
            }}
            server {{ listen 127.0.0.1:{self.port + 1}; {preview}
                {in_preview}
            }}
            server {{
                listen 127.0.0.1:{self.port + 2}; root {self.media_dir};
                include {Path(program("nginx")).parents[1]}/etc/nginx/mime.types;
            }}
            {after}"""

    def configure(self, **blocks):
        """Edit nginx.conf as its operator would. Does not reload."""
        self.nginx.configure(self.http_block(**blocks))

    def serve_until_the_next_reload(self, folder, base="", reload=None, live=""):
        """Make `folder` the site of today, for `adopt`, whose reload then brings in the includes."""
        file, name = self.nginx.folder / "nginx.conf", secrets.token_hex(8)
        own = file.read_text()
        self.configure(
            live=f"{live} add_header X-Today {name} always; location {base}/ {{ alias {folder}/; }}",
            serving=folder,
        )
        reload() if reload else subprocess.run(self.nginx.reload, check=True, capture_output=True)
        assert wait_out_old_workers(lambda: get(self.live_url, "/").headers["X-Today"] == name)
        file.write_text(own)
        return folder


@contextmanager
def nginx_site(folder, *, root=None, site=None, deploy=None, workers=1, today=None, **blocks):
    """`site` and `deploy` add to those tables of `.config`. See `http_block` for the rest.

    Live serves the folder `today` until the first reload, as it would before `adopt`.
    """
    served = NginxSite(folder, root or folder / "www", free_port(3))
    served.media_dir.mkdir(parents=True, exist_ok=True)
    at_first = served.http_block(serving=today) if today else served.http_block(**blocks)
    with Nginx(folder / "nginx", at_first, served.port, workers) as served.nginx:
        served.configure(**blocks)
        served.config = config_of(folder, served.live_url, {**served.deploy_table, **(deploy or {})}, site)
        yield served
