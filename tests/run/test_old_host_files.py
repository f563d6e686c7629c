"""A site that comes with its old host's files, through the real `run` on nginx."""

import json

from runner.targets.nginx.layout import include_lines
from tests.support.nginx_site import get
from tests.support.project import Project, nginx_project
from tests.support.sites import write_files

REDIRECTS = """\
https://old.example/*   https://www.example.org/:splat  301!
/team                   /about/
/:lang/start            /about/?lang=:lang              302
/shop id=:id            /about/#:id
/retired/*              /about/                         410
/retired/x              /about/
"""


def test_the_builds_redirects_and_headers_are_served_and_swept(folder):
    with nginx_project(folder) as project:
        project.configure(site={"aliases": ["old.example"]})
        project.write({"_redirects": REDIRECTS, "_headers": '/*.css\n  X-Note: $uri "a"\n'}, "dist")
        hidden = "Rules set aside, since an earlier rule always matches first"
        assert project.json("plan", "--offline")["lists"][hidden] == ["/retired/x (_redirects:6)"]
        runner = project.start()
        runner.reach(1)
        assert f"{hidden} (1): /retired/x (_redirects:6)" in project.hold(1)
        runner.finish()

        moved = {"/team/": "/about/", "/de/start": "/about/?lang=de", "/shop?id=7": "/about/#7"}
        assert {path: project.live(path).headers["Location"] for path in moved} == moved
        assert (project.live("/retired/a").status, project.live("/retired/a").body) == (410, b"new about")
        assert project.live("/a.css").headers["X-Note"] == '$uri "a"'
        assert project.live("/_headers").status == project.live("/_redirects").status == 404
        elsewhere = get(project.served.live_url, "/a", {"Host": "old.example"})
        assert elsewhere.headers["Location"] == "https://www.example.org/a"


def test_two_releases_share_a_host_and_one_database(folder):
    with nginx_project(folder, redirects="/old,/about/\n", adopted=False) as top:
        served, root = top.served, folder / "www-docs"
        database = f"sqlite:///{folder}/shared.db"
        shared = {"ledger": {"store": database}, "mappings": {"file": "mappings.csv", "store": database}}
        top.configure(**shared)
        top.adopt(write_files(folder / "old", {"index.html": "old home"}))
        in_http, in_live, in_preview = include_lines(root)
        served.configure(http=in_http, live=in_live, preview=in_preview)
        top.release()

        site = {"dir": "dist", "live_url": f"{served.live_url}/docs/"}
        settings = {"name": "docs", "site": site, "deploy": {**served.deploy_table, "root": root}, **shared}
        with Project(folder / "docs", settings) as docs:
            docs.write({"mappings.csv": "/docs/old,/docs/guide/\n"})
            old_docs = write_files(folder / "old-docs", {"index.html": "old docs"})
            docs.cli("adopt", served.serve_until_the_next_reload(old_docs, "/docs"))
            assert top.live("/docs/").body == b"old docs"
            docs.write({"index.html": "<title>Docs</title>docs", "guide/index.html": "guide"}, "dist")
            assert f"is live at {served.live_url}/docs" in docs.release().output

            assert top.live("/docs/guide/").body == b"guide"
            assert top.live("/docs/old").headers["Location"] == "/docs/guide/"
            assert top.live("/old").headers["Location"] == "/about/"
            assert top.live_release() == top.sealed_release()
            marker = top.live("/docs/.well-known/release-runner.json")
            assert json.loads(marker.body)["release"] == docs.sealed_release()

            docs.cli("rollback")
            assert (top.live("/docs/").body, top.live("/about/").body) == (b"old docs", b"new about")
