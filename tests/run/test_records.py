"""`releases`, `status`, `history` and the report agree with what is live."""

import re

from tests.support.project import OLD_SITE


def test_the_records_follow_live_back_and_forth(blog):
    blog.configure(gates={"auto": [1, 2, 3, 4]})
    blog.write(OLD_SITE, "dist")
    shipped = []
    for title in ("One", "Two", "Three"):
        blog.write({"index.html": f"<title>{title}</title>{title}"}, "dist")
        blog.cli("run")
        shipped.append(blog.live_release())
    one, two, three = shipped
    blog.cli("rollback", "--to", one)
    blog.cli("rollback", "--to", three)
    blog.write({"index.html": "<title>Draft</title>draft"}, "dist")
    blog.configure(gates={"auto": [1, 2, 3]})
    runner = blog.start()
    runner.reach(4)
    assert "Switches of this site so far: 3" in blog.hold(
        4
    ) and "Rollbacks of this site so far: 2" in blog.hold(4)

    listed = blog.json("releases")
    rows = [(row["title"], row["outcome"], row["can_roll_back"]) for row in listed["releases"]]
    assert listed["live"] == blog.json("status")["live"] == three
    assert rows == [
        ("Draft", "never_live", False),
        ("Three", "live", False),
        ("Two", "superseded", True),
        ("One", "rolled_back", True),
        (None, "superseded", True),
    ]
    assert all(row["date"] for row in listed["releases"][:4])
    assert blog.cli("releases").stdout.startswith(f"Live: {three}\n")

    history = blog.json("history")
    states = {release["release"]: release["state"] for release in history["releases"]}
    assert history["live"] == three and [states[each] for each in shipped] == [
        "rolled_back",
        "superseded",
        "live",
    ]
    assert re.search(rf"{two}  superseded", blog.cli("history").stdout)

    page = (blog.evidence / "report.html", blog.cli("report"))[0].read_text()
    assert "<dt>Rollbacks</dt><dd>2</dd>" in page and '"undone">Rolled back on request <b>2</b>' in page
    assert page.index("Live now") < page.index("<h2>Releases") < page.index("<h2>Starts")
