"""SSH signatures of an approval, made and checked by ssh-keygen."""

import tempfile
from base64 import b64decode
from pathlib import Path
from typing import Any

from runner.machine.gate import Subject, signatures_in
from runner.system import processes
from runner.system.errors import Refused

NAMESPACE = "release-runner"
PROGRAM = "ssh-keygen"
_PASSPHRASE_SECONDS = 300


def sign(subject: Subject, key: Path) -> str:
    command = [PROGRAM, "-q", "-Y", "sign", "-n", NAMESPACE, "-f", str(key)]
    signed = processes.run(
        command, cwd=Path.cwd(), stdin=subject.statement(), timeout=_PASSPHRASE_SECONDS, may_prompt=True
    )
    if signed.exit_code:
        raise Refused(signed.describe(), "give a private key, or the public half of one that ssh-agent holds")
    return signed.stdout


def signer_of(signature: str, subject: Subject, signers: dict[str, str]) -> str | None:
    """The allowed signer who signed this subject, if any did."""
    # Not `-Y find-principals`, which crashes in OpenSSH 8.7.
    name = next((name for name, key in signers.items() if names_key(signature, key)), None)
    if name is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "signature").write_text(signature)
        (folder / "signers").write_text(f"signer {signers[name]}\n")
        verify = [
            PROGRAM,
            "-Y",
            "verify",
            "-n",
            NAMESPACE,
            "-I",
            "signer",
            "-f",
            "signers",
            "-s",
            "signature",
        ]
        return None if processes.run(verify, cwd=folder, stdin=subject.statement()).exit_code else name


def names_key(signature: str, public_key: str) -> bool:
    """Whether the signature claims to be by that key. Only `signer_of` proves it."""
    try:
        blob, key = b64decode(signature.split("-----")[2]), b64decode(public_key.split()[1])
    except (ValueError, IndexError):
        return False
    # OpenSSH's PROTOCOL.sshsig: "SSHSIG", a version of four bytes, then the key with its length.
    return blob[10:].startswith(len(key).to_bytes(4) + key)


def check_recorded_approval(event: dict[str, Any], go: bytes) -> str | None:
    """What is wrong with the signatures behind an approval event of the audit log, if anything."""
    subject = Subject(event["name"], event["gate"], event["sha256"])
    signers = event.get("signers") or {}
    if event["method"] == "signature" and set(event["by"]) != set(signers):
        return "the event names approvers, but not their public keys"
    signed = {signer_of(block, subject, signers) for block in signatures_in(go.decode(errors="replace"))}
    missing = sorted(set(signers) - signed)
    return f"the GO holds no good signature by {', '.join(missing)}" if missing else None
