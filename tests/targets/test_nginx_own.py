"""`[deploy] serve`: the nginx that the runner configures and starts itself."""

import base64
import gzip
import json
import os
import re
import shlex
import signal
import socket
import ssl
import subprocess
import threading
import tomllib
from contextlib import ExitStack, contextmanager
from http.server import HTTPServer
from pathlib import Path

import httpx
import pytest
import trustme

from runner.run.release_file import load_config
from runner.system.errors import RunnerError
from runner.targets.registry import open_target
from tests.approval.notify.test_webhook import Receiver
from tests.support.project import NEW_SITE, Project
from tests.support.servers import REPOSITORY, free_port, is_listening, program, running, wait_until
from tests.support.systemd import documented

ASSET = "/assets/app-BX3kq9_a.js"
SITE = NEW_SITE | {
    ASSET[1:]: "console.log('tide');\n" * 50,
    "assets/own-3f2a9c1e.css": "a {}",
    "_headers": "/assets/own-3f2a9c1e.css\n  Cache-Control: public, max-age=60\n/*\n  X-Plan: merger\n",
    "_redirects": f"/old /about/ 301\n/latest.js {ASSET} 200\n",
}


def server_of(project):
    return open_target(load_config(project.file)).disks


@contextmanager
def own_project(folder, name="blog", **deploy):
    port = deploy.setdefault("serve", free_port(3))
    site = {"dir": "dist", "live_url": f"http://127.0.0.1:{port}"}
    settings = {"name": name, "site": site, "deploy": {"target": "nginx", **deploy}}
    with Project(folder / name, settings | {"gates": {"auto": [1, 2, 4]}}) as project:
        project.port, project.nginx = port, project.folder / ".served/release/nginx"
        project.write(SITE, "dist")
        server = server_of(project)
        try:
            yield project
        finally:
            if "reload" not in deploy:
                server.stop_server()


def password_of(project):
    return (project.nginx / "password").read_text().strip()


def pid_of(project):
    return int((project.nginx / "nginx.pid").read_text())


def ask(port, path="/", **options):
    return httpx.get(f"http://127.0.0.1:{port}{path}", **options)


def test_behind_caddy_a_draft_needs_the_password_and_live_is_compressed_and_cached(folder):
    authority, front = trustme.CA(), free_port(2)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    live, preview = (f"https://localhost:{port}" for port in (front, front + 1))
    with own_project(folder, "my-blog", preview_url=preview) as project, ExitStack() as stack:
        caddyfile = documented("serve.md", "reverse_proxy")
        for documented_as, here in {
            "www.example.org": live,
            "preview.example.org": preview,
            " {\n": f" {{\nbind 127.0.0.1\ntls {folder}/site.pem {folder}/site.pem\n",
            ":8080": f":{project.port}",
            ":8081": f":{project.port + 1}",
        }.items():
            caddyfile = caddyfile.replace(documented_as, here)
        (folder / "Caddyfile").write_text("{\nadmin off\nauto_https off\n}\n" + caddyfile)
        homes = [f"XDG_{kind}_HOME={folder}" for kind in ("DATA", "CONFIG")]
        caddy = ["env", *homes, program("caddy"), "run", "--config", folder / "Caddyfile"]
        stack.enter_context(running(caddy, front, folder / "caddy.log"))
        web = stack.enter_context(httpx.Client(verify=ssl.create_default_context(cafile=folder / "ca.pem")))
        check = ["sh", "-c", 'curl -fsS -H "Authorization: $CHECK_AUTHORIZATION" "$CHECK_URL/"']
        project.configure(
            site={"live_url": live},
            verify={"ca_file": folder / "ca.pem"},
            checks=[{"name": "home", "command": check}],
        )
        subprocess.run(["git", "init", "-q", project.folder], check=True)

        runner = project.start()
        runner.reach(3)
        password = password_of(project)
        review = re.search(r"Review page: (\S+)", project.hold(3))[1]
        assert review.startswith(preview) and f"Preview: {preview}\n" in project.hold(3)
        paths = ["/", "/old", "/about", "/nothing", ASSET, review.removeprefix(preview)]
        for path in paths:
            for login in (None, ("preview", password.swapcase()), ("preview", "")):
                closed = web.get(preview + path, auth=login)
                assert closed.status_code == 401 and closed.headers["WWW-Authenticate"].startswith("Basic")
                assert not {"location", "x-plan"} & closed.headers.keys()
            assert web.get(live + path, auth=("preview", password)).status_code == 404
        opened = [web.get(preview + path, auth=("preview", password)) for path in paths]
        assert [reply.status_code for reply in opened] == [200, 301, 301, 404, 200, 200]
        assert {reply.headers["CDN-Cache-Control"] for reply in opened} == {"no-store"}
        assert opened[-1].content == (project.state / "review.html").read_bytes()
        assert opened[-1].headers["Content-Type"].startswith("text/html")
        assert f'href="{preview}/"' in opened[-1].text

        assert runner.finish().approved == [3]
        assert web.get(review, auth=("preview", password)).status_code == 404
        assert web.get(live + "/about").headers["Location"] == "/about/"
        assert web.get(live + ASSET).headers["Content-Encoding"] == "gzip"
        kept = {
            "/": "no-cache",
            "/a.css": "no-cache",
            "/latest.js": "no-cache",
            ASSET: "max-age=31536000, immutable",
            "/assets/own-3f2a9c1e.css": "public, max-age=60",
            "/assets/gone-BX3kq9_b.js": None,
        }
        assert {path: web.get(live + path).headers.get("Cache-Control") for path in kept} == kept

        spellings = [password.encode(), base64.b64encode(f"preview:{password}".encode())]
        holders = {path for path in folder.rglob("*") if path.is_file() and _holds(path, spellings)}
        assert holders == {project.nginx / "password", project.nginx / "nginx.conf"}
        assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}
        assert not (project.folder / ".served").stat().st_mode & 0o007
        status = subprocess.check_output(["git", "status", "--porcelain"], cwd=project.folder, text=True)
        assert ".served" not in status


def _holds(path, spellings):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return any(spelling in data for spelling in spellings)


def test_a_released_site_follows_a_new_port_and_password_and_run_brings_it_back(folder):
    with own_project(folder, name="blog") as project:
        assert project.cli("doctor") and not project.nginx.exists()
        project.release()
        # The new live port is the old preview's.
        pid, port, old_password = pid_of(project), project.port + 1, password_of(project)
        project.configure(deploy={"serve": port})
        assert "give both the same port" in project.cli("serve", expect=2).stderr
        project.configure(site={"live_url": f"http://127.0.0.1:{port}"})
        (project.nginx / "password").unlink()
        said = project.cli("serve").stdout
        assert str(project.nginx / "password") in said and password_of(project) not in said
        wait_until(lambda: not is_listening(project.port) and ask(port).status_code == 200, "the new ports")
        assert ask(port + 1, auth=("preview", old_password)).status_code == 401
        assert ask(port + 1, auth=("preview", password_of(project))).status_code == 200
        assert pid_of(project) == pid

        project.cli("serve", "--stop")
        assert not is_listening(port)
        assert "release-runner serve" in project.cli("doctor", expect=3).stderr
        # As after a power cut.
        (project.nginx.parent / "http/release-runner.conf").write_text("")
        assert project.release().approved == []
        assert ask(port).text == NEW_SITE["index.html"]


def test_an_oddly_placed_site_under_a_path_links_its_review_and_rolls_back_with_nginx_stopped(folder):
    with (
        own_project(folder / """my "b'log" $HOME; {a} 博客""") as project,
        HTTPServer(("127.0.0.1", free_port()), Receiver) as hook,
    ):
        project.configure(
            site={"live_url": f"http://127.0.0.1:{project.port}/docs/", "fallback": "index.html"}
        )
        project.write({"_redirects": "/docs/old /docs/about/ 301\n", "_headers": ""}, "dist")
        project.release()
        project.write({"index.html": "<title>New</title>a draft"}, "dist")
        hook.bodies, hook.statuses = [], []
        threading.Thread(target=hook.serve_forever, args=(0.02,), daemon=True).start()
        project.configure(webhook={}, gates={"auto": [2, 4]})
        runner = project.start(env={"WEBHOOK_URL": f"http://127.0.0.1:{hook.server_port}/secret-path"})
        runner.reach(1)
        link = wait_until(lambda: hook.bodies, "the webhook")[0]["review_url"]
        assert link in runner.output and httpx.get(link).status_code == 401
        assert "a draft" in httpx.get(link, auth=("preview", password_of(project))).text
        runner.reach(3)
        assert "WARNING" not in project.hold(3)
        links = project.json("status")["hold"]["links"]
        told = wait_until(lambda: [body for body in hook.bodies if body["gate"] == 3], "the webhook")
        for text in (project.hold(3), told[0]["text"]):
            assert f"Preview: {links['preview']}\nReview page: {links['review']}\n" in text
        home = httpx.get(links["preview"], auth=("preview", password_of(project)), follow_redirects=True)
        assert "a draft" in home.text
        assert {ask(project.port + 1, path).status_code for path in ("/docs/", "/docs/old", "/")} == {401}
        project.cli("verify")
        runner.finish()
        hook.shutdown()
        assert "immutable" in ask(project.port, "/docs" + ASSET).headers["Cache-Control"]

        project.cli("serve", "--stop")
        in_a_unit = project.cli("rollback", "--to", "previous", env={"RELEASE_PYTHON": "python"}, expect=3)
        assert "start release-runner-serve@blog" in in_a_unit.stderr
        project.configure(webhook=None)
        project.cli("rollback", "--to", "previous")
        assert ask(project.port, "/docs/").text == NEW_SITE["index.html"]


def test_a_stale_pid_file_and_a_killed_master_harm_nothing(folder):
    with own_project(folder) as project, subprocess.Popen(["cat"], stdin=-1, start_new_session=True) as other:
        server = server_of(project)
        project.write({"nginx.pid": str(other.pid), "running": ""}, ".served/release/nginx")
        assert not server.stop_server()
        server.start_server()
        assert other.poll() is None and ask(project.port + 1).status_code == 401

        first = pid_of(project)
        server.start_server()
        assert pid_of(project) == first
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{first}"), "the master's end")
        server.start_server()
        assert pid_of(project) != first
        assert server.stop_server() and not is_listening(project.port)


def test_a_port_in_use_is_refused_and_disturbs_no_other_project(folder):
    with own_project(folder) as one, own_project(folder, "shop") as two:
        server_of(one).start_server()
        server_of(two).start_server()
        assert password_of(one) != password_of(two)

        two.configure(site={"live_url": "https://shop.test"}, deploy={"serve": one.port + 1})
        with pytest.raises(RunnerError, match=f"port {one.port + 1} is in use"):
            server_of(two).start_server()
        assert ask(two.port + 1).status_code == 401
        assert server_of(two).stop_server() and ask(one.port + 1).status_code == 401

        two.configure(deploy={"serve": two.port})
        with socket.create_server(("127.0.0.1", two.port + 1)), pytest.raises(RunnerError, match="in use"):
            server_of(two).start_server()


def test_with_no_nginx_it_says_how_to_get_one(folder, monkeypatch):
    with own_project(folder) as project:
        monkeypatch.setattr("shutil.which", lambda *_, **__: None)
        with pytest.raises(RunnerError, match="apt install nginx"):
            server_of(project).start_server()


def test_serve_takes_no_root(tmp_path):
    site = {"dir": "dist", "live_url": "https://a.test"}
    project = Project(
        tmp_path, {"name": "a", "site": site, "deploy": {"target": "nginx", "serve": 8080, "root": "www"}}
    )
    with pytest.raises(RunnerError, match="both serve and root"):
        load_config(project.file)


@pytest.mark.root
def test_the_compose_file_serves_a_release_from_a_mount_namespace(folder):
    """The container sees only its volume, read-only, and has a /tmp and process IDs of its own."""
    compose = documented("serve.md", "services:").replace("${PWD}", str(folder / "blog")).replace("$$", "$")
    service = {key: json.loads(value) for key, value in re.findall(r"(\w+): ([\[{].*)", compose)}
    source, destination, mode = service["volumes"][0].split(":")
    variables = shlex.join(f"{name}={value}" for name, value in service["environment"].items())
    installed = REPOSITORY / ".tools/nginx"  # which the new /tmp would hide, for a clone in /tmp
    # An image has the account that its nginx was built for.
    image = f"""mount -t tmpfs run /run && mount --mkdir --bind {source} /run/volume
        mount --mkdir --bind {installed} /run/nginx
        echo nobody:x:65534: > /run/group && mount --bind /run/group /etc/group
        mount -t tmpfs tmp /tmp && mount --mkdir -o bind,{mode} /run/volume {destination}
        mount --mkdir --bind /run/nginx {installed}
        exec env {variables} "$@" """
    container = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", image, "sh"]
    reload = tomllib.loads(documented("serve.md", '"docker"'))["deploy"]["reload"]
    inside = reload[reload.index("nginx") + 1 :]
    with own_project(folder, reload=[folder / "exec", *inside]) as project:
        project.cli("serve")
        assert not is_listening(project.port)
        with running([*container, *service["command"]], project.port, folder / "container.log") as engine:
            master = Path(f"/proc/{engine.pid}/task/{engine.pid}/children").read_text().strip()
            (folder / "exec").write_text(f'#!/bin/sh\nexec nsenter -t {master} -m -p env {variables} "$@"\n')
            (folder / "exec").chmod(0o755)
            assert not os.path.exists(f"/proc/{master}/root{project.file}")
            project.release()
            assert ask(project.port).text == NEW_SITE["index.html"]
            assert ask(project.port + 1).status_code == 401
