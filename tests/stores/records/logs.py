"""Writes the events of releases as a run would."""

import hashlib

from runner.stores.records.audit import AuditLog


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def start(log, release="", command="run"):
    log.append("start", release, command=command, user="deploy", host="web1", resume_at=None)


def seal(log, release, title):
    plan = f'{{"release": "{release}"}}'.encode()
    log.append("seal", release, {"plan.json": plan}, base="adopted-site", title=title, receipt="r")
    (log.folder / "plan.json").write_bytes(plan)


def hold(log, release, gate, evidence=None):
    evidence = (evidence or f"HOLD-{gate} of {release}\n").encode()
    log.append("hold", release, {f"HOLD-{gate}.txt": evidence}, gate=gate, sha256=sha256(evidence))
    return sha256(evidence)


def approve(log, release, gate, hold_hash, go=None, **fields):
    facts = {"name": "blog", "method": "file", "by": ["reviewer"], "note": "", "signers": {}} | fields
    go = go or f"reviewed {hold_hash}\n".encode()
    log.append("approval", release, {f"GO-{gate}": go}, gate=gate, sha256=hold_hash, **facts)


def whole_release(folder, release="a1" * 12, title="First post"):
    log = AuditLog(folder)
    start(log)
    seal(log, release, title)
    for gate in (1, 2):
        approve(log, release, gate, hold(log, release, gate))
    log.append("sweep", release, {"sweep.json": b"{}"}, of="live", checked=12, failed=0, unknown=0, causes=[])
    log.append("outcome", release, outcome="live", by=None, cause="")
    log.append("end", release, exit_code=0, cause="")
    return log
