"""Whole server blocks: those that `init` prints, and all of the configuration of the runner's own nginx."""

import re
from pathlib import Path

from runner.targets.nginx.settings import LOOPBACK, REVIEW_PATH
from runner.targets.nginx.syntax import dollar, include, literal, quoted

_PREFIX = "rr_own_"


def blocks_for_the_operator(root: Path, preview_port: int) -> str:
    return f"""\
{include(root / "http", "*.conf")}

server {{
    listen 80;
    server_name www.example.org;
    {include(root / "live", "*.conf")}
}}

server {{
    listen {LOOPBACK}:{preview_port};
    {include(root / "preview", "*.conf")}
}}"""


def whole_configuration(root: Path, port: int, authorization: str, review_page: Path) -> str:
    """What nginx writes has relative paths, so that a container can keep it apart, with `-p`."""
    return f"""\
# Written by release-runner, which undoes any edit.
pid nginx.pid;
error_log error.log;
worker_processes auto;
worker_shutdown_timeout 30s;
events {{}}

http {{
    client_body_temp_path tmp;
    proxy_temp_path tmp;
    fastcgi_temp_path tmp;
    scgi_temp_path tmp;
    uwsgi_temp_path tmp;
    access_log off;
    log_not_found off;
    server_tokens off;
    sendfile on;
    absolute_redirect off;
    default_type application/octet-stream;

    gzip on;
    gzip_vary on;
    gzip_proxied any;
    gzip_comp_level 5;
    gzip_min_length 256;
    gzip_types text/css text/plain text/xml text/markdown text/csv text/vtt image/svg+xml font/ttf font/otf
        application/javascript application/json application/manifest+json application/wasm
        application/xml application/atom+xml application/rss+xml;

    {dollar(_PREFIX)}
    map $status $rr_challenge {{ 401 'Basic realm="Preview"'; }}
    {include(root / "http", "*.conf")}

    server {{
        listen {LOOPBACK}:{port};
        {include(root / "live", "*.conf")}
    }}

    server {{
        listen {LOOPBACK}:{port + 1};
        # Not `auth_basic`, which comes too late for a draft's redirects and headers.
        if ($http_authorization != {quoted(authorization)}) {{ return 401; }}
        add_header WWW-Authenticate $rr_challenge always;
        # Or a cache in front could show others what it fetched for a reviewer.
        add_header CDN-Cache-Control no-store always;
        add_header Vary Authorization always;
        location = {REVIEW_PATH} {{
            alias {quoted(literal(str(review_page), _PREFIX))};
            default_type text/html;
            expires epoch;
            etag off;
            if_modified_since off;
        }}
        {include(root / "preview", "*.conf")}
    }}
}}
"""


def ports_in(configuration: str) -> set[int]:
    return set(map(int, re.findall(rf"(?m)^ +listen {LOOPBACK}:(\d+);$", configuration)))
