"""Sound files with random damage. Each is refused by line, or gives a release that targets can render."""

import json
import re
from contextlib import suppress
from random import Random

import pytest

from runner.release.notes import Notes
from runner.release.redirects import with_routing
from runner.release.release import File, Release, Serving, canonical
from runner.release.routing.router import Router
from runner.release.routing.rule_examples import examples
from runner.system.errors import RunnerError
from runner.targets.command.netlify_files import headers_file, redirects_file
from runner.targets.nginx import limits, render
from runner.targets.vercel.layout import lay_out
from tests.release.projects import project

ROUNDS = 300
SOUND = {
    "_redirects": "/d/:l/* /e/:l/:splat 302!\n/s id=:id /p/:id\nhttps://old.example/a* /b 410\n/* / 200\n",
    "_headers": "/a/*.js\n  X-A: 1\n  ! X-B\nhttps://old.example/:x\n  X-B: 2\n",
    "netlify.toml": '[[redirects]]\nfrom = "/a/:x"\nto = "/b/:x"\nstatus = 302\n'
    'force = true\nquery = {a = ":a"}\n'
    '[[headers]]\nfor = "/*"\n[headers.values]\nX-A = ["1"]\n',
    "vercel.json": '{"cleanUrls": true,'
    '"redirects": [{"source": "/a/:x(\\\\d+)/:y*", "destination": "/b/:x/$2"}],'
    '"rewrites": [{"source": "/c{/d}?/((?!e).*)", "destination": "/"}],'
    '"headers": [{"source": "/(.*)", "headers": [{"key": "X-A", "value": "1"}]}]}',
    "old.map": 'map $uri $to {\n/a /b;\n"/q?a=1" /c;\n~^/n/(?<x>[a-z]+)/(\\d*)$ /m/$x/$2;\n}\n',
}
PIECES = [
    *"/*:?#%;=!$^|+.\\\"'()[]{} \n1é\ue000\u2028",
    *(
        "//",
        "/..",
        ":splat",
        "(.*)",
        "$1",
        "$0",
        "{1}",
        "%00",
        "%FF",
        "\\ud800",
        "https://",
        "[]",
        "null",
        "(?",
        " 200",
    ),
]


def damaged(text, random):
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text))
        text = (
            text[:at]
            + random.choice(PIECES) * (random.random() < 0.8)
            + text[at + random.choice((0, 0, 1, 4)) :]
        )
    return text


@pytest.mark.parametrize("name", SOUND)
def test_a_damaged_file_is_refused_by_line_or_served_safely(tmp_path, name):
    configs = [
        project(tmp_path, more=f'[mappings]\nfile = "{name}"\n{settings}')
        for settings in ("", 'old_host = "cloudflare"')
    ]
    site = Release({"index.html": File("0" * 64, 1)}, serving=Serving(aliases=("old.example",)))
    accepted = 0
    for seed in range(ROUNDS):
        random = Random(seed)
        (tmp_path / name).write_text(text := damaged(SOUND[name], random))
        try:
            release = with_routing(random.choice(configs), site, [], Notes())
        except RunnerError as error:
            assert all(
                re.match(rf"\S+/{name}:\d+: ", one.cause) for one in getattr(error, "errors", [error])
            ), text
            continue
        accepted += 1
        assert Release.from_json(json.loads(canonical(release.to_json()))) == release
        router = Router(release)
        for request in (request for rule in release.rules for request in examples(router, rule)):
            assert re.fullmatch(r"(/(?![/\\])|https?://)[!-~]*", router.answer(*request).location or "/"), (
                text
            )
        (redirects_file(release, []) + headers_file(release)).encode()
        if not limits.check(release):
            render.rules(release, "rr_")
        with suppress(RunnerError):
            lay_out(release, None)
    assert accepted > ROUNDS / 20
