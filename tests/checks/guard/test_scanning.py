"""What the guard reads, and what it makes of its findings."""

import gzip
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.checks.guard.guard import Guard
from runner.checks.guard.rules import BUILT_IN, GuardRule
from runner.checks.guard.scanner import LONGEST_MATCH, Search
from runner.release.reading import read_release
from tests.checks.guard.leaks import DOUBTFUL, GITHUB, KEY, TOKENS
from tests.release.projects import MEDIA, project
from tests.support import launcher

LEAK = f"one\n{GITHUB}\n"
SEARCH = Search(BUILT_IN)


def causes(verdict):
    return [line for error in verdict.errors for line in error.cause.splitlines()]


def test_one_leak_among_many_pages_is_found(scan):
    pages = {f"dist/{number}.html": "clean" for number in range(600)}
    assert causes(scan({**pages, "dist/333.html": LEAK})) == ["dist/333.html:2: github-token: ghp_[masked]"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("media/talk.vtt", LEAK),
        ("media/drawing.svg", LEAK + " " * (2 << 20)),
        ("dist/a.txt", LEAK.encode("utf-16")),
        ("dist/a.html.gz", gzip.compress(b"one\n") + gzip.compress(GITHUB.encode() + b" " * (3 << 20))),
        ("dist/a.wasm", b"\0\xff" + LEAK.encode()),
    ],
    ids=["text media", "large svg", "utf-16", "gzip", "binary"],
)
def test_a_leak_is_found_in_any_wrapping(scan, name, content):
    verdict = scan({"media/a.png": b"\x89PNG", name: content}, MEDIA)
    assert causes(verdict) == [f"{name}:2: github-token: ghp_[masked]"]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("m.csv", "/a/b,/c\n/a,https://a.example/?t=%s\n", 2),
        ("vercel.json", '{"redirects": [{\n"source": "/a",\n"destination": "https://a.example/?t=%s"}]}', 3),
    ],
)
@pytest.mark.parametrize("spelling", [GITHUB, GITHUB.replace("_", "%5F")], ids=["plain", "encoded"])
def test_a_leak_in_a_redirect_target_is_named_by_line(scan, name, text, line, spelling):
    verdict = scan({name: text % spelling}, f'[mappings]\nfile = "{name}"')
    assert causes(verdict) == [f"{name}:{line}: github-token: ghp_[masked] in the redirect from /a"]


@given(token=st.sampled_from(TOKENS), before=st.integers(-400, 400), at=st.sampled_from([0, LONGEST_MATCH]))
def test_a_token_is_found_once_wherever_the_chunks_end(token, before, at):
    size = 3 * LONGEST_MATCH
    data = b"\n" * (size - at + before) + token[1].encode() + b"\n" * size
    hits = SEARCH.hits(data[start : start + size] for start in range(0, len(data), size))
    assert [(hit.rule.kind, hit.line) for hit in hits] == [(token[0], size - at + before + 1)]


ATOMS = r"a b . \b \B \s \w \d ^ $ \Z [^a] (a|b) (?=a) (?<!b) a* b+? a{,2} a{2} b++ \n é \x00 \v"


@given(
    atoms=st.lists(st.sampled_from(ATOMS.split()), min_size=1, max_size=4),
    text=st.text("ab 1\n\v\0é", max_size=8),
)
def test_the_fast_pass_never_hides_a_match_of_the_operators_regex(atoms, text):
    rule, data = GuardRule("own", ("(?m)" + "".join(atoms)).encode()), text.encode()
    hits = Search([GuardRule("other", b"other"), rule]).hits([data])
    assert [hit.value for hit in hits] == list(rule.values_in(data))


def test_what_cannot_be_read_blocks(tmp_path):
    (tmp_path / "dangling").symlink_to("nothing")
    (tmp_path / "failing").symlink_to("/proc/self/mem")  # unreadable for root too
    os.mkfifo(tmp_path / "pipe")
    verdict, _ = Guard(None).scan_paths([tmp_path])
    assert [error.exit_code for error in verdict.errors] == [7]
    assert [(one.path, one.kind) for one in verdict.findings] == [
        (name, "unreadable") for name in sorted(os.listdir(tmp_path))
    ]


def test_only_the_sealed_bytes_can_pass(tmp_path):
    config = project(tmp_path, {"dist/a.html": LEAK})
    release = read_release(config).release
    (tmp_path / "dist/a.html").write_text("clean for a moment")
    [error] = Guard(config).scan_release(release).errors
    assert (error.exit_code, error.cause) == (3, "dist/a.html: changed since the seal")


def test_an_archive_that_is_not_opened_asks(scan):
    verdict = scan({"dist/index.html.br": b"\1", "dist/backup.br": b"\1"})
    assert (verdict.errors, verdict.doubts) == ([], ["unopened-archive in dist/backup.br"])


@pytest.mark.parametrize("path", ["docs/*", "/docs/*", "dist/docs/*"])
def test_an_exception_covers_one_kind_at_its_path_and_is_shown(scan, path):
    more = f"""[guard]
allow = [
    {{ path = "{path}", kind = "github-token", reason = "revoked" }},
    {{ path = "old.html", kind = "private-key", reason = "a sample" }},
]"""
    verdict = scan({"dist/docs/a/b.html": LEAK + KEY, "dist/c.html": LEAK}, more)
    assert [finding.place for finding in verdict.findings] == ["dist/c.html:2", "dist/docs/a/b.html:3"]
    assert verdict.notes == [
        f"Guard exception for github-token at {path} (revoked), used in dist/docs/a/b.html:2",
        "Guard exception for private-key at old.html (a sample), unused",
    ]


def test_an_exception_needs_a_reason_and_a_known_kind(scan):
    with pytest.raises(Exception, match=r"release.toml:13: guard.allow.reason: must not be empty"):
        scan({}, '[guard]\nallow = [{ path = "*", kind = "private-key", reason = " " }]')
    [error] = scan({}, '[guard]\nallow = [{ path = "*", kind = "privatekey", reason = "a" }]').errors
    assert "release.toml:13: " in error.cause and "'private-key'" in error.remedy


def test_advisory_commands_never_block(scan, capsys):
    more = """[guard]
advisory = [
    { name = "good", command = ["test", "-d", "dist"] },
    { name = "links", command = ["sh", "-c", "echo 3 broken; exit 2"] },
    { name = "absent", command = ["./absent"] },
    { name = "slow", command = ["sleep", "600"], timeout = 0.1 },
]"""
    verdict = scan({}, more)
    assert verdict.errors == []
    assert [note.partition(";")[0] for note in verdict.lines()] == [
        "Guard advisory good passed",
        "Guard warning: advisory links exited 2",
        "Guard warning: advisory absent did not run to its end",
        "Guard warning: advisory slow did not run to its end",
    ]
    assert "| 3 broken" in capsys.readouterr().err


def test_many_findings_fit_one_screen_and_do_not_depend_on_the_folder(scan, tmp_path):
    files = {f"dist/{number}.html": LEAK + DOUBTFUL[1][1] for number in range(300)}
    first, second = (scan(files, folder=tmp_path / name) for name in "ab")
    assert len(causes(first)) <= 20 and "and 282 more" in causes(first)[-1]
    assert "scan --json" in first.errors[0].remedy
    assert len(first.doubts) == 1 and first.doubts == second.doubts


def test_the_scan_command(tmp_path):
    def scan(*arguments):
        return launcher.run([*launcher.COMMAND, "scan", *arguments], cwd=tmp_path)

    allow = '[guard]\nallow = [{ path = "a.html", kind = "github-token", reason = "revoked" }]'
    project(tmp_path, {"dist/a.html": LEAK}, allow)
    blocked = scan("dist", "--json")
    assert blocked.returncode == 7 and GITHUB[4:] not in blocked.stdout + blocked.stderr
    assert blocked.stderr.startswith("dist/a.html:2: github-token")
    assert json.loads(blocked.stdout)["findings"] == [
        {"file": "dist/a.html", "line": 2, "kind": "github-token", "detail": "ghp_[masked]", "blocks": True}
    ]
    allowed = scan("dist", "--rules", "release.toml")
    assert allowed.returncode == 0 and "(revoked), used in dist/a.html:2" in allowed.stdout
    assert scan("absent").returncode == 2
