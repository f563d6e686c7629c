"""Real nginx behind a proxy that imitates a new Cloudflare zone, through the real `run`."""

from tests.support.cloudflare import ENVIRONMENT, cloudflare, proxy
from tests.support.nginx_site import get
from tests.support.project import nginx_project

CONTACT = (
    '<title>Contact</title><body>Write to <a href="mailto:ann@example.org">ann@example.org</a>'
    "<!--email_off--> or call<!--/email_off--></body>"
)
SITE = {
    "contact.html": CONTACT,
    "app.js": "one()",
    "robots.txt": "User-agent: *\nAllow: /\n",
    "_headers": "/*.js\n  Cache-Control: public, max-age=60\n",
}
ASKED = [("/app.js", {}), ("/app.js?v=1", {}), ("/app.js", {"Origin": "https://www.example.org"})]


def test_a_first_release_needs_no_setting_a_purge_reaches_every_copy_and_other_words_are_caught(folder):
    live = "sub_filter Trapped Altered;"
    with (
        nginx_project(folder, adopted=False, live=live) as project,
        cloudflare() as api,
        proxy(project.served.live_url, api.cache) as url,
    ):
        project.configure(site={"live_url": url})
        project.write(SITE, "dist")
        assert "WARNING" not in project.release().output
        assert b"ann@" not in project.live("/contact.html").body
        assert project.live("/app.js").headers["Cache-Control"] == "public, max-age=14400"
        assert [get(url, *one).body for one in ASKED] == [b"one()"] * 3

        project.configure(cloudflare=api.table())
        project.env |= ENVIRONMENT
        project.write({"app.js": "two()"}, "dist")
        assert "WARNING" not in project.release().output
        assert [get(url, *one).body for one in ASKED] == [b"two()"] * 3

        good = project.live_release()
        project.write({"contact.html": CONTACT.replace("Write", "Trapped")}, "dist")
        said = project.release(expect=None).output
        assert "/contact.html" in said and "has other bytes" in said
        assert project.live_release() == good and len(project.events("rollback")) == 1
        project.cli("verify", "--live")  # the base's page is no longer among the inputs
