"""What a visitor notices of a reply apart from its body, with what changes at every reading taken out."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from runner.checks.sweep.exchange import Headers, Reply

# Not Date, Expires, Age, ETag or Last-Modified: those differ between any two deployments.
_COMPARED = (
    "Access-Control-Allow-Origin",
    "Cache-Control",
    "Content-Disposition",
    "Content-Security-Policy",
    "Content-Security-Policy-Report-Only",
    "Cross-Origin-Embedder-Policy",
    "Cross-Origin-Opener-Policy",
    "Cross-Origin-Resource-Policy",
    "Permissions-Policy",
    "Referrer-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
)
_NONCE = re.compile(r"'nonce-[^']*'")
_REPORTED_TO = re.compile(r"(report-uri)\s[^;,]*")  # often holds a token of the request
_AGE = re.compile(r"(?<==)\d{1,12}\b")
_SAME_TYPE = {"application/javascript": "text/javascript", "application/x-javascript": "text/javascript"}
_ALWAYS_WORTH_COMPRESSING = 1500  # bytes; servers leave smaller files alone, from various sizes down
_LONGEST_VALUE = 80


class Profile(NamedTuple):
    type: str
    is_compressed: bool
    headers: Headers


class ProfiledReply(NamedTuple):
    """A reply with status 200. Thousands share one profile."""

    profile: Profile
    size: int


def profile_of(reply: Reply) -> ProfiledReply:
    sent = dict(reply.headers)
    headers = tuple((name, sent[name.lower()]) for name in _COMPARED if name.lower() in sent)
    return ProfiledReply(_profile(reply.type, bool(reply.encoding), headers), reply.size)


@lru_cache(maxsize=1024)
def _profile(content_type: str, is_compressed: bool, headers: Headers) -> Profile:
    kind, _, parameters = content_type.lower().replace(" ", "").replace('"', "").partition(";")
    kind = _SAME_TYPE.get(kind, kind) + (f"; {parameters}" if parameters else "")
    return Profile(kind, is_compressed, tuple((name, _steady(name, value)) for name, value in headers))


def _steady(name: str, value: str) -> str:
    value = _REPORTED_TO.sub(r"\1", _NONCE.sub("'nonce'", " ".join(value.split())))
    if name.startswith("Content-Security-Policy"):
        return "; ".join(sorted(part.strip() for part in value.split(";") if part.strip()))
    if name in ("Cache-Control", "Strict-Transport-Security", "X-Frame-Options"):
        return ", ".join(sorted({part.strip() for part in re.split("[,;]", value.lower())} - {""}))
    return value


def differences(live: ProfiledReply, candidate: ProfiledReply, *, both_use_tls: bool) -> Iterator[str]:
    """Each names no URL, so that equal differences can be told once."""
    old, new = live.profile, candidate.profile
    # To name the charset where live names none is no loss.
    if old.type not in (new.type, new.type.partition(";")[0]):
        yield _worded("Content-Type", old.type, new.type)
    is_size_alike = live.size == candidate.size or min(live.size, candidate.size) >= _ALWAYS_WORTH_COMPRESSING
    if old.is_compressed != new.is_compressed and is_size_alike:
        yield f"compressed only {'on live' if old.is_compressed else 'on the candidate'}"
    old_headers, new_headers = dict(old.headers), dict(new.headers)
    for name in _COMPARED if old.headers != new.headers else ():
        was, now = old_headers.get(name, ""), new_headers.get(name, "")
        if name == "Cache-Control" and (_counts_down(was) or _counts_down(now)):
            was, now = _AGE.sub("N", was), _AGE.sub("N", now)
        if was != now and (both_use_tls or name != "Strict-Transport-Security"):
            yield _worded(name, was, now)


def _counts_down(cache_control: str) -> bool:
    """People set ages in whole minutes. Any other is most likely the time that is left until some moment."""
    return any(int(age) > 60 and int(age) % 60 for age in _AGE.findall(cache_control))


def _worded(name: str, was: str, now: str) -> str:
    if max(len(was), len(now)) > _LONGEST_VALUE and was and now:
        old, new = (re.split("[,;] ?", value) for value in (was, now))
        was = "; ".join(["...", *(part for part in old if part not in new)])
        now = "; ".join(["...", *(part for part in new if part not in old)])
    was, now = (f'"{value[:_LONGEST_VALUE]}"' if value else "absent" for value in (was, now))
    return f"{name} is {was} on live, {now} on the candidate"
