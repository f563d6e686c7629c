"""The nginx target beside an operator's own configuration, and when things go wrong."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from runner.release.release import MARKER_PATH, Mapping
from runner.system.errors import BadInput, Refused, Transient
from runner.targets.nginx.target import NginxTarget
from tests.support.nginx_site import config_of, get
from tests.support.servers import program, wait_until
from tests.support.sites import write_files
from tests.targets.hosts import FIRST_SITE, adopt, empty_nginx_host, nginx_host, polling

BEFORE = FIRST_SITE["index.html"].encode()
MIME_TYPES = Path(program("nginx")).parents[1] / "etc/nginx/mime.types"
FILES = {
    "index.html": "home",
    "404.html": "nothing here",
    "a.html": "a",
    "b/index.html": "b",
    **{f"x.{extension}": extension for extension in ("css", "mjs", "wasm", "svg", "PNG", "m4a", "unknown")},
}
MAPPINGS = [
    Mapping("/old.css", "/x.css", 308),
    Mapping("/was/*", "/:splat", 301),
    Mapping("/$", "/a?$b", 302),
]
OPERATORS = {
    "bare": {},
    "stock": {
        "http": f"include {MIME_TYPES}; default_type application/octet-stream; gzip on; sendfile on;",
        "live": "index index.htm index.nginx-debian.html; location / { try_files $uri $uri/ =404; }",
    },
    "tuned": {
        "http": "map_hash_max_size 64; map $host $own { default 1; } open_file_cache max=99; charset utf-8;",
        "live": r"""default_type text/plain; absolute_redirect on; error_page 500 /50x.html;
            location ~ /\. { deny all; }
            location ~* \.(css|png)$ { expires 1y; }
            location / { add_header X-Own $own; }""",
    },
}


@pytest.fixture
def host(folder):
    with nginx_host(folder) as host:
        yield host


def with_settings(host, **keys):
    return NginxTarget(config_of(host.config.folder, host.live_url, {**host.server.deploy_table, **keys}))


def assert_nginx_takes_its_configuration(host):
    tested = subprocess.run(host.server.nginx.test, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stderr
    assert "[warn]" not in tested.stderr


@pytest.mark.parametrize("blocks", OPERATORS.values(), ids=OPERATORS)
def test_it_shares_a_server_with_the_operators_configuration(folder, blocks):
    live = blocks.get("live", "") + " location /api/ { return 200 own; }"
    with empty_nginx_host(folder, **{**blocks, "live": live}) as host:
        release, _ = host.ship(FILES, MAPPINGS, clean_urls=True, not_found="404.html")
        host.assert_sweep_passes(release)
        assert get(host.live_url, "/api/x").body == b"own"
        assert get(host.live_url, "/missing")[::2] == (404, b"nothing here")
        assert get(host.live_url, "/b?v=1").headers["Location"] == "/b/?v=1"
        assert_nginx_takes_its_configuration(host)
        assert "uninitialized" not in (folder / "nginx/nginx.log").read_text()


def test_two_sites_share_one_nginx(folder):
    with empty_nginx_host(folder) as one:
        other_root = folder / "other"
        text = one.server.http_block(http=f"include {other_root}/http/*.conf;")
        one.server.nginx.configure(
            text.replace(f"root {one.server.media_dir};", f"include {other_root}/live/*.conf;")
        )
        table = {**one.server.deploy_table, "root": str(other_root)}
        other = NginxTarget(config_of(folder, one.server.media_url, table))
        one.ship({"index.html": "one"}, [Mapping("/x", "/one", 308)])
        release, site_dir = one.build({"index.html": "other"}, [Mapping("/x", "/other", 308)])
        other.switch(other.deploy(release, site_dir), rollback=False)
        assert get(one.live_url, "/x").headers["Location"] == "/one"
        assert get(one.server.media_url, "/x").headers["Location"] == "/other"


def test_a_root_with_any_name_works_under_a_private_umask(folder):
    with empty_nginx_host(folder, root=folder / """a b/"$uri" 'x' 100%; 中文 [*] {#}\\""") as host:
        release, site_dir = host.build(FILES, MAPPINGS, clean_urls=True)
        umask = os.umask(0o077)
        try:
            host.target.switch(host.target.deploy(release, site_dir), rollback=False)
        finally:
            os.umask(umask)
        host.assert_sweep_passes(release)


def test_only_the_preview_says_noindex(host):
    _, deployment = host.ship(FILES, MAPPINGS, not_found="404.html")
    preview = host.target.preview(deployment)
    for path in ("/", "/x.css", "/missing", "/old.css", MARKER_PATH):
        assert get(preview.url, path).headers["X-Robots-Tag"] == "noindex"
        assert "X-Robots-Tag" not in get(host.live_url, path).headers


@pytest.mark.parametrize(
    "path", ["/deployment.json", "/../tables.conf", "/b/../../live/server.conf", f"{MARKER_PATH}/redirect"]
)
def test_the_runners_own_files_are_not_served(host, path):
    host.ship(FILES, MAPPINGS)
    assert get(host.live_url, path).status in (400, 404)


def test_no_request_turns_a_redirect_to_another_host_or_adds_a_header(host):
    host.ship(FILES, MAPPINGS)
    paths = ["/was//x.test", "/was/\\x.test", "/was/%2Fx.test", "//x.test/../b", "/was/%0D%0AX-Added:1"]
    for path in [*paths, "/a%0A/a%09308%20//x.test", "/%0A/a%0A/a%09308%20http://x.test"]:
        reply = get(host.live_url, path)
        assert not reply.headers.get("Location", "").startswith(("//", "/\\", "http")), path
        assert "X-Added" not in reply.headers


@pytest.mark.parametrize("judge", ["test", "reload"])
def test_a_configuration_that_nginx_refuses_is_taken_out_again(folder, judge):
    deploy = {} if judge == "test" else {"test": None}
    with nginx_host(folder, live=f"location = {MARKER_PATH} {{ }}", deploy=deploy) as host:
        base = host.target.current()
        _, candidate = host.deploy(FILES, MAPPINGS)
        with pytest.raises(Refused, match=r"(?s)duplicate location.*remove that location"):
            host.target.switch(candidate, rollback=False)
        assert host.target.current() == base
        assert_nginx_takes_its_configuration(host)
        assert get(host.live_url, "/").body == BEFORE


def test_a_failed_reload_is_a_refusal_only_while_live_cannot_move(host):
    base, broken = host.target.current(), with_settings(host, reload=["false"])
    _, candidate = host.deploy(FILES)
    with pytest.raises(Refused):
        broken.switch(candidate, rollback=False)
    assert host.target.current() == base
    host.target.switch(candidate, rollback=False)
    with pytest.raises(Transient):
        broken.switch(candidate, rollback=False)


def test_a_missing_http_include_is_named(folder):
    with empty_nginx_host(folder) as host:
        site = host.server
        site.nginx.configure(site.http_block().replace(f"include {site.root}/http/*.conf;", ""))
        _, candidate = host.deploy(FILES, MAPPINGS)
        with pytest.raises(Refused, match=rf"add `include {site.root}/http/\*\.conf;`"):
            host.target.preview(candidate)


def test_startup_checks_report_everything_and_write_nothing(folder):
    with empty_nginx_host(folder) as host:
        release, _ = host.build({"index.html": ""}, [Mapping("/" + "x" * 5000 + "*", "/", 308)])
        target = with_settings(
            host, test=["sh", "-c", "echo Permission denied; exit 1"], preview_url=host.live_url
        )
        found = "\n".join(map(str, target.check(release)))
        for words in ("too long", "through systemctl", "same as live_url"):
            assert words in found
        assert "no-such-nginx" in str(with_settings(host, reload=["no-such-nginx"]).check(release)[-1])
        assert not host.server.root.exists()


def test_adopting_changes_nothing_for_visitors(folder):
    served = write_files(folder / "served", {**FIRST_SITE, ".well-known/security.txt": "contact"})
    (served / "link.html").symlink_to("old.html")
    os.utime(served / "old.html", (1e9, 1e9))

    def responses():
        replies = [
            get(host.live_url, path)
            for path in ("/", "/old.html", "/link.html", "/.well-known/security.txt", "/no")
        ]
        return [(r.status, r.body, r.headers["ETag"], r.headers["Content-Type"]) for r in replies]

    with empty_nginx_host(folder, serving=served) as host:
        before = responses()
        with polling(host.live_url, "/") as seen:
            base = adopt(host.target, served)
            assert adopt(host.target, served) == base
            host.server.configure()
            host.target.switch(base, rollback=False)
            wait_until(lambda: len(host.worker_ids()) == 1, "the old workers to end")
            shutil.rmtree(served)
        assert set(seen) == {(200, BEFORE)}
        assert responses() == before
        assert sorted(host.target.disks.files(base)) == [
            ".well-known/security.txt",
            "index.html",
            "link.html",
            "old.html",
        ]


def test_adopting_publishes_no_private_file(host, folder):
    served = write_files(folder / "served", {"index.html": "", "secret.env": ""})
    (served / "secret.env").chmod(0o600)
    with pytest.raises(BadInput, match=r"secret\.env: less readable"):
        adopt(host.target, served)


def test_pruning_frees_old_releases_but_never_live_or_the_one_before(folder):
    with empty_nginx_host(folder, deploy={"keep_releases": 2}) as host:
        oldest, before, live = (host.ship({**FILES, "n/n.txt": f"<{n}>"})[1] for n in range(3))
        newer = [host.deploy({"index.html": f"<{n}>"})[1] for n in range(3, 6)]
        with pytest.raises(Refused):
            with_settings(host, reload=["false"]).switch(newer[0], rollback=False)
        host.target.prune([], good=[one.id for one in reversed(newer)])
        assert host.target.deployments() == [newer[2], newer[1], live, before]
        assert host.target.find(before.release) == before
        assert host.target.find(oldest.release) is None
        on_disk = {path.read_bytes() for path in host.server.root.rglob("*") if path.is_file()}
        assert [n for n in range(6) if f"<{n}>".encode() in on_disk] == [1, 2, 4, 5]
        assert_nginx_takes_its_configuration(host)


def test_a_second_deploy_stores_only_what_changed(host):
    def inodes():
        return {path.lstat().st_ino for path in (host.server.root / "trees").rglob("*")}

    files = {f"{n % 10}/{n}/index.html": str(n) for n in range(300)}
    host.ship(files)
    before = inodes()
    host.deploy({**files, "3/3/index.html": "changed"})
    # The page and the marker; the four folders above them; the links to three of those.
    assert len(inodes() - before) == 9


DAMAGE = {
    "edited": lambda page: page.write_text("A"),
    "deleted": Path.unlink,
    "unreadable": lambda page: page.chmod(0o600),
    "added": lambda page: page.with_name("extra.html").write_text("extra"),
    "configuration": lambda page: (page.parents[1] / "live/server.conf").write_text(""),
    "record": lambda page: (page.parents[1] / "deployment.json").write_text("{"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_deployment_is_absent_is_not_reused_and_is_mended(host, damage):
    release, site_dir = host.build(FILES)
    deployment = host.target.deploy(release, site_dir)
    damage(host.server.root / "releases" / release.id / "site/a.html")
    assert host.target.find(release.id) is None
    following, _ = host.deploy({**FILES, "new.html": ""})
    assert host.target.find(following.id)
    assert host.target.deploy(release, site_dir) == host.target.find(release.id) == deployment


def test_a_deployment_shares_no_bytes_with_the_build_folder(host):
    release, site_dir = host.build(FILES)
    host.target.deploy(release, site_dir)
    (site_dir / "a.html").write_text("rebuilt in place")
    assert host.target.find(release.id)


def test_80_000_redirects_need_no_tuning(folder):
    rows = [Mapping(f"/Posts/{n}/文.html", f"https://new.site.test/{n}", 308) for n in range(80_000)]
    with empty_nginx_host(folder) as host:
        host.ship({"index.html": ""}, rows)
        assert_nginx_takes_its_configuration(host)
        for n in range(0, 80_000, 101):
            assert get(host.live_url, f"/Posts/{n}/%E6%96%87.html").headers["Location"] == rows[n].target
        assert get(host.live_url, "/posts/0/%E6%96%87.html").status == 404
