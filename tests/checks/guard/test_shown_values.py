"""Only what may be a secret is masked, and the findings are the same on any processor."""

import pytest

from runner.checks.guard import scanner
from runner.checks.guard.guard import Guard
from tests.release.projects import project

PAGE = "<a href='http://LocalHost:3000/'>see http://127.0.0.1:8081/a</a> acme_51f0c2aa"


def details(folder, pattern):
    config = project(
        folder, {"dist/index.html": PAGE}, f"[guard]\npatterns = [{{ name = 'own', {pattern} }}]"
    )
    verdict, _ = Guard(config).scan_paths([folder / "dist"])
    return {finding.kind: finding.detail for finding in verdict.findings}


@pytest.mark.parametrize(
    ("pattern", "shown"),
    [
        ("text = 'localhost'", "LocalHost"),
        (r"regex = '(?i)\blocalhost\b|\.corp'", "LocalHost"),
        (r"regex = 'LocalHost:\d+', secret = false", "LocalHost:3000"),
        ("regex = 'acme_[0-9a-f]{8}'", "[masked]"),
        (r"regex = 'acme_\w+'", "[masked]"),
        ("text = 'acme_51f0', secret = true", "[masked]"),
    ],
)
def test_an_operators_pattern_is_masked_only_if_it_may_find_a_secret(tmp_path, pattern, shown):
    assert details(tmp_path, pattern) == {"own": shown, "preview-link": "//127.0.0.1:8081"}


def test_a_processor_that_hyperscan_would_die_on_gets_the_same_findings(tmp_path, monkeypatch):
    usual = details(tmp_path, "text = 'localhost'")
    (tmp_path / "cpuinfo").write_text(
        "model name\t: QEMU Virtual CPU\nflags\t\t: fpu mmx sse sse2 pni cx16\n"
    )
    monkeypatch.setattr(scanner.linux, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(scanner, "_processor_runs_hyperscan", scanner._processor_runs_hyperscan.__wrapped__)
    monkeypatch.setattr(scanner, "_compile", lambda hints: pytest.fail("Hyperscan was used"))
    assert details(tmp_path, "text = 'localhost'") == usual
