"""The two programs that tests give the runner as `cli`. Run with `python -IS`, so only the standard library.

`imitate ARGUMENTS...` makes the calls that the real CLI makes, many times faster.
`isolate SOCKET PORT COMMAND...` runs inside a new network namespace. It runs the real CLI there, with
nothing to reach but 127.0.0.1:PORT, which leads to the stand-in's unix socket.
"""

import fcntl
import hashlib
import http.client
import io
import json
import os
import socket
import struct
import sys
import tarfile
import threading
from contextlib import suppress

VERSION = "58.10.0"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def imitate(*arguments):
    option = dict(zip(arguments, arguments[1:], strict=False))  # noqa: RUF007
    team, project_id = os.environ["VERCEL_ORG_ID"], os.environ["VERCEL_PROJECT_ID"]

    def call(method, path, body=None, headers=()):
        connection = http.client.HTTPConnection(option["--api"].removeprefix("http://"))
        try:
            authorization = {"Authorization": f"Bearer {os.environ['VERCEL_TOKEN']}"}
            connection.request(method, f"{path}?teamId={team}", body, {**authorization, **dict(headers)})
            reply = connection.getresponse()
            content = json.load(reply)
        except OSError:
            sys.exit("Error: fetch failed")
        if reply.status >= 400 and content["error"]["code"] != "missing_files":
            sys.exit(f"Error: {content['error']['message']} ({reply.status})")
        return content

    root = call("GET", f"/v9/projects/{project_id}").get("rootDirectory") or ""
    settings = {}
    with suppress(FileNotFoundError), open(os.path.join(root, "vercel.json")) as file:
        settings = json.load(file)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as tar:
        tar.add(".vercel/output")
        if "bulkRedirectsPath" in settings:
            tar.add(os.path.join(root, settings["bulkRedirectsPath"]))
    digest = hashlib.sha1(packed.getvalue()).hexdigest()
    order = {
        **settings,
        "project": project_id,
        "target": "production" if "--prod" in arguments else None,
        "autoAssignCustomDomains": "--skip-domain" not in arguments,
        "meta": dict([option["--meta"].split("=")]),
        "files": [{"file": ".vercel/source.tgz.part1", "sha": digest}],
    }
    made = call("POST", "/v13/deployments", json.dumps(order))
    if "error" in made:
        call("POST", "/v2/files", packed.getvalue(), {"x-now-digest": digest})
        made = call("POST", "/v13/deployments", json.dumps(order))
    return print(json.dumps({"id": made["id"], "url": made["url"]}, indent=2))


def isolate(socket_path, port, *command):
    import subprocess

    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    listener = socket.create_server(("127.0.0.1", int(port)))

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def bridge():
        while True:
            inside, outside = listener.accept()[0], socket.socket(socket.AF_UNIX)
            outside.connect(socket_path)
            for ends in ((inside, outside), (outside, inside)):
                threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=bridge, daemon=True).start()
    sys.exit(subprocess.run(["setpriv", "--pdeathsig", "KILL", *command]).returncode)


if __name__ == "__main__":
    {"imitate": imitate, "isolate": isolate}[sys.argv[1]](*sys.argv[2:])
