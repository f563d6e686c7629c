"""The bundle's `_redirects` and `_headers`, read back, give the release's own answers."""

import json

from runner.release.routing.router import Router
from runner.release.routing.rule_examples import examples
from runner.targets.command.bundle import write_bundle
from tests.release.projects import inputs_of

FILES = {
    "dist/app/index.html": "app",
    "dist/_headers": "/*\n  X-A: 1\n/app/:page\n  X-B: 2\n",
    "dist/_redirects": """\
https://old.example/* https://www.example.org/:splat 301!
/shop id=:id v=2 /products/:id 302
/a /b
/blog* /posts/:splat
/:lang/docs/* /manual/:lang/:splat 308!
/app/* /app/ 200
""",
    "vercel.json": json.dumps({"redirects": [{"source": "/n/:n(\\d+)", "destination": "/m/:n"}]}),
}
ALIASES = 'aliases = ["old.example"]'


def test_the_bundle_says_each_rule_or_names_it(tmp_path):
    release = inputs_of(tmp_path, FILES, '[mappings]\nfile = "vercel.json"', ALIASES).release
    write_bundle(release, tmp_path / "dist", bundle := tmp_path / "bundle")
    written = {f"dist/{name}": (bundle / name).read_text() for name in ("_redirects", "_headers")}
    assert "# This file has no way to say the rule for /n/:n(\\d+)." in written["dist/_redirects"]
    assert json.loads((bundle / "release.json").read_text())["rules"][0]["pattern"] == r"^/n/(\d+)$"

    first = Router(release)
    again = Router(inputs_of(tmp_path / "again", {**FILES, **written}, site=ALIASES).release)
    requests = [("/a/",), *(one for rule in release.rules[1:] for one in examples(first, rule))]
    assert len(requests) > 8
    assert [again.answer(*one)[:5] for one in requests] == [first.answer(*one)[:5] for one in requests]
