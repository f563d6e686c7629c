"""One version of a Worker, served by the real workerd with Cloudflare's own asset worker and rule parsers.

That code is read from the installed miniflare. `wrangler dev` runs the same, but takes seconds to start.
"""

import base64
import json
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.support.servers import REPOSITORY
from tests.support.sites import write_files

_MODULES = REPOSITORY / "tests/wrangler/node_modules"
_MAIN = """
import { AssetWorkerInner } from "assets.js";
import { configure } from "parsers.js";
import script from "script.js";
import version from "version.json";

const assets = Object.create(AssetWorkerInner.prototype, Object.getOwnPropertyDescriptors({
  env: { CONFIG: { ...version.config, ...configure(version.config) } },
  ctx: {},
  unstable_exists: async (path) => version.paths[path] ?? null,
  unstable_getByETag: async (hash) => ({
    readableStream: new Blob([Buffer.from(version.files[hash].content, "base64")]).stream(),
    contentType: version.files[hash].type,
    cacheStatus: "HIT",
  }),
}));

export default {
  async fetch(request) {
    if (!script || (await assets.unstable_canFetch(request))) return assets.fetch(request);
    const reply = await script.fetch(request, { ASSETS: assets });
    const marked = new Response(reply.body, reply);
    marked.headers.set("X-Ran-Script", "yes");
    return marked;
  },
};
"""
_AROUND_THE_PARSERS = """
const init_import_meta_url = () => {}, __toESM = (module) => module, require = () => ({ Buffer });
%s
const logger = { log() {}, info() {}, warn(said) { throw new Error(said); } };
export const configure = ({ _redirects = "", _headers = "" }) => ({
  ...constructRedirects({ redirects: parseRedirects(_redirects), logger }),
  ...constructHeaders({ headers: parseHeaders(_headers), logger, mode: "workers-static-assets" }),
});
"""
_CONFIG = """
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "internet", network = (allow = [])),
    (name = "main", worker = (
      compatibilityDate = "2025-01-01", compatibilityFlags = ["nodejs_compat"], modules = [%s])),
  ],
  sockets = [(name = "http", service = "main")],
);
"""


@cache
def _cloudflares_code():
    source = _MODULES / "miniflare/dist/src"
    assert source.exists(), "wrangler is not installed: run `make setup`"
    bundle, folder = (source / "index.js").read_text(), "// ../workers-shared/utils/configuration/"
    parsers = bundle[bundle.index(folder) : bundle.index(f"{folder}parseStaticRouting.ts")]
    return {
        "assets.js": (source / "workers/assets/assets.worker.js").read_text(),
        "parsers.js": _AROUND_THE_PARSERS % parsers,
    }


@contextmanager
def edge(paths, files, config, script=None):
    """Yields its URL. `paths` has the hash of each path, and `files` the bytes and the type of each hash.

    It does not start if Cloudflare would drop a line of `_redirects` or `_headers`.
    """
    files = {
        name: {"content": base64.b64encode(files[name][0]).decode(), "type": files[name][1]}
        for name in paths.values()
    }
    modules = {
        "main.js": _MAIN,
        **_cloudflares_code(),
        "script.js": script or "export default null;",
        "version.json": json.dumps({"paths": paths, "files": files, "config": config}),
    }
    listed = ", ".join(
        f'(name = "{name}", {"json" if name.endswith(".json") else "esModule"} = embed "{name}")'
        for name in modules
    )
    [program] = _MODULES.glob("@cloudflare/workerd-*/bin/workerd")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), {**modules, "config.capnp": _CONFIG % listed})
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
            command = [program, "serve", "config.capnp", f"--socket-fd=http={descriptor}"]
            server = subprocess.Popen(command, cwd=folder, pass_fds=[descriptor], env={})
        try:
            yield url
        finally:
            server.kill()
            server.wait()
