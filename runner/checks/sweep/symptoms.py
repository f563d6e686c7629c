"""What kind of trouble a reply shows. It decides the remedy, and whether a server counts as down."""

from enum import StrEnum

from runner.checks.sweep.exchange import BAD_CERTIFICATE, CHALLENGE, REFUSED, UNREACHABLE, UNTRUSTED, Reply


class Symptom(StrEnum):
    NONE = ""
    DOWN = "down"
    THROTTLED = "throttled"
    CHALLENGED = "challenged"
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"
    BAD_CERTIFICATE = "bad certificate"
    PASSWORD = "password"
    FORBIDDEN = "forbidden"
    CATCH_ALL = "catch-all"
    OTHER_HTML = "other HTML"
    OTHER_HEADER = "other header"
    DOUBLED_HEADER = "doubled header"
    SAME_VALIDATORS = "same validators"
    PAGE_FOR_ASSET = "page for asset"


# Asking again, or asking for other URLs, would give the same answer.
LOCKED_OUT = (Symptom.UNTRUSTED, Symptom.BAD_CERTIFICATE, Symptom.PASSWORD)
_OF_FAULT = {
    CHALLENGE: Symptom.CHALLENGED,
    REFUSED: Symptom.DOWN,
    UNTRUSTED: Symptom.UNTRUSTED,
    BAD_CERTIFICATE: Symptom.BAD_CERTIFICATE,
}
_OF_STATUS = {
    401: Symptom.PASSWORD,
    403: Symptom.FORBIDDEN,
    429: Symptom.THROTTLED,
    **dict.fromkeys((502, 503, 504), Symptom.DOWN),
}


def symptom_of(reply: Reply) -> Symptom:
    if reply.fault in _OF_FAULT:
        return _OF_FAULT[reply.fault]
    if reply.fault.startswith(UNREACHABLE) or (reply.unknown and not reply.status):
        return Symptom.UNREACHABLE
    return _OF_STATUS.get(reply.status, Symptom.NONE)
