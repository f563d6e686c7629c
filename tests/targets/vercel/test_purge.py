import pytest

from runner.release.settings.delivery import CloudflareConfig
from runner.system.errors import Refused, Transient
from runner.targets.cloudflare_cache import check, purge
from tests.support.cloudflare import TOKEN, cloudflare, failure
from tests.support.vercel_wire import Drop, Reply

LIVE = "https://www.site.test/docs"


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", TOKEN)
    with cloudflare() as stand_in:
        stand_in.config = CloudflareConfig(**stand_in.table())
        yield stand_in


def test_passing_faults_are_retried(cache, sleeps):
    cache.faults = [failure(429, "Slow down", {"Retry-After": "7"}), Drop, Reply(502, b"<html>")]

    purge(cache.config, LIVE)

    assert (cache.purged, sleeps[0]) == (["www.site.test"], 7)


def test_a_spent_call_limit_does_not_hold_up_the_sweep_and_the_purge_can_be_repeated(cache, sleeps):
    cache.allowed_calls = 0
    with pytest.raises(Transient, match="Too many requests"):
        purge(cache.config, LIVE)
    assert sum(sleeps) < 60
    cache.allowed_calls = 1200

    purge(cache.config, LIVE)

    assert cache.purged == ["www.site.test"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (failure(200, "Unknown zone"), "did not purge .*Unknown zone"),
        (Reply(200, b"<html>"), "did not purge"),
        (failure(403, f"{TOKEN} may not"), "CLOUDFLARE_API_TOKEN has not expired"),
        (Reply(307, b"", {"Location": "/elsewhere"}), "answered 307"),
    ],
)
def test_anything_but_success_is_reported_without_the_token(cache, reply, cause):
    cache.faults = [reply]

    with pytest.raises(Refused, match=cause) as refusal:
        purge(cache.config, LIVE)

    assert TOKEN not in str(refusal.value)
    assert cache.calls == 1


def test_a_missing_token_is_a_startup_finding(cache, monkeypatch):
    assert check(cache.config) == []
    monkeypatch.delenv("CLOUDFLARE_API_TOKEN")

    (error,) = check(cache.config)

    assert "CLOUDFLARE_API_TOKEN" in str(error)
