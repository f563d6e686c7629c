"""What blocks, what only warns, and what an honest page may hold."""

import base64
import html
import json
import subprocess
from urllib.parse import quote

import pytest

from runner.checks.guard.guard import Guard
from runner.checks.guard.rules import BUILT_IN
from runner.checks.guard.secret_values import secret_part
from runner.run.release_file import load_config
from tests.checks.guard.leaks import DOUBTFUL, GITHUB, TOKENS, armour, chars
from tests.release.projects import project

SECRET = f"{chars(12)}/+&{chars(13)}"


def found(verdict):
    return [(finding.place, finding.kind) for finding in verdict.findings]


def test_every_built_in_kind_has_a_sample():
    assert {rule.kind for rule in BUILT_IN} == {kind for kind, _ in TOKENS + DOUBTFUL}


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_blocks_and_is_named_by_file_and_line_but_masked(scan, kind, token):
    verdict = scan({"dist/js/app.js": f'one\ntwo\nconst key = "{token}";'})
    [error] = verdict.errors
    assert error.exit_code == 7
    assert error.cause.startswith(f"dist/js/app.js:3: {kind}: ") and error.cause.endswith("[masked]")
    assert not any(token[start : start + 8] in str(error) for start in range(24, len(token) - 8))
    assert token[-12:] not in str(error)
    assert Guard(None).blocks(f"Title: {token}") == kind


@pytest.mark.parametrize(("kind", "text"), DOUBTFUL, ids=[kind for kind, _ in DOUBTFUL])
def test_a_doubtful_finding_asks_and_never_blocks(scan, kind, text):
    verdict = scan({"dist/a.html": text})
    assert (verdict.errors, verdict.doubts) == ([], [f"{kind} in dist/a.html:1"])
    assert Guard(None).blocks(text) is None


@pytest.mark.parametrize(
    "options", [["ed25519"], ["ecdsa", "-m", "PKCS8"], ["ecdsa", "-m", "PEM", "-N", "phrase"]]
)
def test_a_real_key_is_found_however_a_page_wraps_it(scan, tmp_path, options):
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", tmp_path / "key", "-t", *options], check=True)
    key = (tmp_path / "key").read_text()
    files = {
        "dist/a.html": "".join(f'<span class="line">{line}</span><br>' for line in key.splitlines()),
        "dist/b.json": json.dumps({"key": key}).replace("/", "\\/"),
        "dist/c.js": " +\n".join(f'"{line}\\n"' for line in key.splitlines()),
        "dist/d.txt": key.replace("\n", "\r\n"),
        "dist/key.pub": (tmp_path / "key.pub").read_text(),
    }
    assert found(scan(files)) == [(f"{name}:1", "private-key") for name in list(files)[:4]]


def test_what_documentation_says_about_secrets_is_no_finding(scan):
    page = [
        f"{armour('BEGIN')}\n... (private key in base64 encoding) ...\n{armour('END')}",
        f"The file starts with <code>{armour('BEGIN')}</code>, and holds the key that the server signs with.",
        f"{armour('BEGIN', 'CERTIFICATE')}\n{chars(64)}",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "/posts/risk-admin-and-other-roles-that-nobody-wants-to-have-in-a-small-team/",
        "postgresql://user:password@localhost/db",
        "data:image/png;base64," + chars(50) + "AKIA" + chars(16).upper() + chars(30),
    ]
    assert found(scan({"dist/a.html": "\n".join(page)})) == []


@pytest.mark.parametrize(
    "spell",
    [
        str,
        html.escape,
        lambda secret: quote(secret, safe=""),
        lambda secret: secret.replace("/", "\\/"),
        *(lambda secret, n=n: base64.b64encode(b"x" * n + secret.encode() + b";").decode() for n in range(3)),
    ],
)
def test_the_runners_own_credential_blocks_in_any_spelling(scan, monkeypatch, spell):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    [error] = scan({"dist/a.js": f"\n{spell(SECRET)}"}).errors
    assert error.cause == "dist/a.js:2: secret:AWS_SECRET_ACCESS_KEY: [masked]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("VERCEL_TOKEN", "test"),
        ("USE_TOKEN", "true"),
        ("PORT", "8080"),
        ("PGPASSWORD", "postgres"),
        ("AWS_SECRET_ACCESS_KEY", "minioadmin"),
        ("API_TOKEN", "your-token-here"),
        ("NODE_ENV", "production"),
        ("SITE_URL", "https://www.example.org/blog"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
        ("SSH_PRIVATE_KEY", "~/.ssh/id_ed25519"),
        ("BRAND", "MyCoolBlog2024"),
        ("TAGLINE", "Notes on 3D printing since 2019"),
        ("IMAGE", "node-20-bookworm-slim"),
        ("ANALYTICS", "G-1A2B3C4D5E"),
        ("NEXT_PUBLIC_SEARCH_KEY", chars(32)),
        ("COMMIT_SHA", chars(40, "0123456789abcdef")),
    ],
)
def test_a_plain_or_public_value_is_not_searched_for(name, value):
    assert secret_part(name, value) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "hunter2!"),
        ("DB_PASSWORD", "/hunter2!x"),
        ("PASSPHRASE", "correct horse battery staple"),
        ("PREVIEW_AUTH", "reviewer:open-sesame"),
        ("SIGNING_KEY", "autumn-leaves-fall-2027"),
        ("ANYTHING", chars(24)),
        ("ANYTHING", "s3cr3t-value-123456"),
        ("AWS_SECRET_ACCESS_KEY", "/" + chars(39)),
    ],
)
def test_a_secret_value_is_searched_for(name, value):
    assert secret_part(name, value) == value


def test_the_values_of_named_env_files_block(scan):
    env = f"\ufeffexport A='{chars(20)}' # note\r\n\r\nDB=postgres://me:{chars(21)}@db/x\r\nA={chars(22)}\r\nDEBUG=true\r\n"
    page = "\n".join([chars(20), chars(21), chars(22), "true"])
    verdict = scan({".env": env, "dist/a.html": page}, '[guard]\nenv_files = [".env"]')
    assert found(verdict) == [
        ("dist/a.html:1", "secret:A"),
        ("dist/a.html:3", "secret:A"),
        ("dist/a.html:2", "secret:DB"),
    ]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (None, ".env:1: No such file"),
        ('A=1\n\nB="open\n', ".env:3: is not NAME=value"),
        (b"\nA=\xff", ".env:2: this is not UTF-8"),
    ],
)
def test_an_env_file_that_cannot_be_read_fails_closed(scan, content, phrase):
    [error] = scan({".env": content} if content else {}, '[guard]\nenv_files = [".env"]').errors
    assert error.exit_code == 2 and phrase in error.cause


def test_env_and_git_in_the_output_block(scan):
    names = [
        ".env",
        "app/.env.local",
        ".git/HEAD",
        ".git/refs/main",
        ".env.example",
        ".gitignore",
        "a.git/b",
    ]
    assert found(scan({f"dist/{name}": "a" for name in names})) == [
        ("dist/.env", "env-file"),
        ("dist/app/.env.local", "env-file"),
        ("dist/.git", "git-folder"),
    ]


def test_links_to_the_preview_host_block_except_in_messages(scan, tmp_path):
    links = ["http://127.0.0.1:8081/a", "http:\\/\\/127.0.0.1:8081", "?u=http%3A%2F%2F127.0.0.1%3A8081"]
    others = ["http://127.0.0.1:8080/", "http://127.0.0.1:80811/", "http://127.0.0.1/"]
    verdict = scan({"dist/a.html": "\n".join(links + others)})
    assert found(verdict) == [(f"dist/a.html:{line}", "preview-link") for line in (1, 2, 3)]
    assert Guard(load_config(tmp_path / "release.toml")).blocks(links[0]) is None


def test_links_to_a_vercel_deployment_block(tmp_path):
    text = project(tmp_path).file.read_text().partition("[deploy]")[0]
    deploy = (
        'deploy = { target = "vercel", project = "blog", team = "acme", domains = ["a.org"], cli = "v" }\n'
    )
    (tmp_path / "release.toml").write_text(deploy + text)
    hosts = ["blog-a1b2c3d4e-acme", "blog-git-main-acme", "blog", "shop-a1b2c3d4e-acme"]
    (tmp_path / "dist/a.html").write_text("\n".join(f"https://{host}.vercel.app/" for host in hosts))
    verdict, _ = Guard(load_config(tmp_path / "release.toml")).scan_paths([tmp_path / "dist"])
    assert [(one.line, one.blocks) for one in verdict.findings] == [(1, True), (2, True)]


def test_the_operators_patterns(scan, tmp_path):
    more = r"""[guard]
patterns = [
    { name = "home", text = "/home/zoë/" },
    { name = "draft", regex = '(?i)^draft\b' },
    { name = "internal", regex = '(?<!not\.)corp\.example' },
    { name = "todo", text = "todo", block = false },
]"""
    page = "a draft\nDraft: soon\n\\/HOME\\/ZOË\\/a\nwiki.corp.example\nnot.corp.example\nTODO"
    verdict = scan({"dist/draft.html": page}, more)
    assert [error.cause for error in verdict.errors] == [
        "dist/draft.html: draft: draft in its name\ndist/draft.html:2: draft: Draft",
        r"dist/draft.html:3: home: \/HOME\/ZOË\/",
        "dist/draft.html:4: internal: corp.example",
    ]
    assert (verdict.doubts, verdict.warnings) == ([], ["todo in dist/draft.html:6"])
    guard = Guard(load_config(tmp_path / "release.toml"))
    assert [guard.blocks(text) for text in ("see wiki.corp.example", "todo")] == ["internal", None]


def test_a_token_in_a_files_name_is_masked_too(scan):
    [error] = scan({f"dist/{GITHUB}.txt": GITHUB}).errors
    assert GITHUB[4:] not in str(error) and "dist/[masked].txt:1" in error.cause
