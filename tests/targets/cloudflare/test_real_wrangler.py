"""The stand-in is held against Cloudflare's own client before the target is held against the stand-in."""

from tests.support.nginx_site import get
from tests.support.sites import write_files
from tests.support.workers import ACCOUNT, NAME, TOKEN
from tests.support.wrangler import COMPATIBILITY_DATE, wrangler
from tests.targets.hosts import FIRST_SITE, cloudflare_host


def test_wrangler_uploads_and_deploys_and_the_target_takes_its_site_over(folder):
    settings = (
        f'name = "{NAME}"\ncompatibility_date = "{COMPATIBILITY_DATE}"\n[assets]\ndirectory = "public"\n'
    )
    site = {"public/index.html": "by wrangler", "public/_redirects": "/old / 301\n"}
    project = write_files(folder / "theirs", {"wrangler.toml": settings, **site})
    with cloudflare_host(folder) as host:
        worker = host.server

        def run(*arguments):
            variables = {"CLOUDFLARE_API_TOKEN": TOKEN, "CLOUDFLARE_ACCOUNT_ID": ACCOUNT}
            done = wrangler(project, *arguments, CLOUDFLARE_API_BASE_URL=worker.api_url, **variables)
            assert done.returncode == 0, f"{done.stdout}{done.stderr}{worker.calls}"

        run("versions", "upload", "--tag", "a" * 24)
        theirs = worker.versions[0]
        assert get(theirs.url, "/").body == b"by wrangler"
        assert get(worker.live_url, "/").body.decode() == FIRST_SITE["index.html"]
        run("versions", "deploy", f"{theirs.id}@100", "--yes")
        assert get(worker.live_url, "/old").status == 301
        wranglers_writes = {call for call in worker.calls if not call.startswith("GET")}

        worker.calls.clear()
        base = host.target.current()
        assert (base.id, base.release) == (theirs.id, None)  # their tag is no release ID
        host.ship({"index.html": "by the runner"})
        assert {call for call in worker.calls if not call.startswith("GET")} == wranglers_writes
        assert worker.versions[0].metadata.keys() <= theirs.metadata.keys()
        host.target.switch(base, rollback=True)
        assert get(worker.live_url, "/").body == b"by wrangler"
