"""Each format of the table, as a later release-runner would write it, given to the code that reads it."""

import gzip
import json
import zlib
from unittest import mock

import pytest

from runner.approval.notify.sent import SentMessages
from runner.checks.sweep.observations import Recording
from runner.checks.sweep.probes import compare_responses
from runner.release.archives.unpacking import UnpackedArchives
from runner.release.changes.pictures import STORED_PICTURES
from runner.release.deployment import Endpoint
from runner.release.files.output_folder import SUFFIX, OutputFolder
from runner.release.settings import policy
from runner.run.monitor import MONITOR_STATE
from runner.run.phases.promotion import PROMOTED
from runner.run.release_file import load_config
from runner.stores.ledgers import FileLedger
from runner.stores.records.checking import check_audit
from runner.stores.records.checkpoint import newest_checkpoint
from runner.stores.records.rates import read_rates
from runner.stores.records.status import read_status_file
from runner.stores.seal import read_seal
from runner.stores.site_ledger import SiteLedger
from runner.system import formats
from runner.system.errors import RunnerError
from runner.targets.nginx import inventory
from runner.targets.nginx.local import Local
from runner.targets.nginx.survey import RECORD, Survey
from tests.release.projects import RELEASE_TOML, project
from tests.release.test_archives import zipped
from tests.stores.places import Database


def stamped(version):
    """A later version may have changed every other key."""
    return json.dumps({"format": version}).encode() + b"\n"


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def in_file(name, read, encode=stamped):
    return lambda folder, version: read(written(folder / name, encode(version)))


def ledger_with(path):
    return SiteLedger(FileLedger(path.parents[1]), "adopt")


def read_policy(path):
    with mock.patch.object(policy, "HOST_POLICY", path):
        policy.load_policy()


def read_archive(folder, version):
    archive = zipped(folder / "a.zip", description=stamped(version))
    UnpackedArchives(folder / "evidence").unpack(archive, project(folder))


def read_database(folder, version):
    database = Database(folder)
    database.ledger().write("site", b"")
    database.sql(f"UPDATE release_runner_format SET version = {version}")
    database.open().rows()


def read_responses(folder, version):
    compare_responses(Endpoint("http://127.0.0.1:9"), {"format": version}, project(folder).verify)


def read_sent_messages(folder, version):
    sent = SentMessages(folder, "webhook")
    sent.of("r1").stage = "published"
    sent.save("r1")
    written(next(folder.iterdir()), stamped(version))
    SentMessages(folder, "webhook").of("r1")


def read_build_record(path):
    OutputFolder(project(path.parents[1], site='build = ["true"]'))


REFUSED = {
    "RELEASE_TOML": in_file("release.toml", load_config, lambda n: f"format = {n}\n{RELEASE_TOML}".encode()),
    "HOST_POLICY": in_file("policy.toml", read_policy, lambda n: f"format = {n}\n".encode()),
    "ARCHIVE": read_archive,
    "SEAL": in_file("plan.json", lambda path: read_seal(path, "seal")),
    "AUDIT_LOG": in_file("audit.jsonl", lambda path: check_audit(path.parent)),
    "DATABASE": read_database,
    "LEDGER_FOLDER": in_file("records/.format", lambda path: ledger_with(path).read(), lambda n: b"%d\n" % n),
    "LEDGER": in_file("records/site", lambda path: ledger_with(path).read()),
    "LEDGER_DOCUMENT": in_file(
        "records/manifest-1",
        lambda path: ledger_with(path).manifest("1"),
        lambda n: zlib.compress(stamped(n)),
    ),
    "BASE_RESPONSES": read_responses,
    "SWEEP_RECORDING": in_file("sweep.gz", Recording, lambda n: gzip.compress(stamped(n))),
    "NGINX_DEPLOYMENT": in_file(
        f"releases/{'0' * 24}/{RECORD}", lambda path: Survey(Local(path.parents[2], path.parent)).records
    ),
}
DONE_WITHOUT = {
    "STATUS": in_file("status.json", lambda path: read_status_file(path.parent)),
    "LEDGER_CHECKPOINT": in_file("ledger-seen.json", lambda path: newest_checkpoint([path.parent])),
    "RATES": in_file("rates.json", lambda path: read_rates(path.parent)),
    "BUILD_RECORD": in_file(f".dist{SUFFIX}/record.json", read_build_record),
    "PICTURES": in_file("pictures.json", STORED_PICTURES.read_or_none),
    "PROMOTION": in_file("promoted.json", PROMOTED.read_or_none),
    "MONITOR_STATE": in_file("monitor.json", MONITOR_STATE.read_or_none),
    "SENT_MESSAGES": read_sent_messages,
    "NGINX_INVENTORY": lambda _, version: inventory.unpacked(zlib.compress(stamped(version))),
}
NEVER_READ = {
    "SWEEP_REPORT",
    "WEBHOOK",
    "COMMAND_BUNDLE",
    "OBJECT_METADATA",
    "SYSTEMD_UNIT",
    "SIGNED_APPROVAL",
}
TABLE = {name: one for name, one in vars(formats).items() if isinstance(one, formats.Format)}


@pytest.mark.parametrize("name", sorted(TABLE.keys() - NEVER_READ))
def test_a_newer_version_is_never_used_and_the_message_says_to_upgrade(name, tmp_path, capsys):
    newest = TABLE[name].version
    if name in DONE_WITHOUT:
        for _ in range(2):
            DONE_WITHOUT[name](tmp_path, newest + 1)
        said = capsys.readouterr().err
    else:
        with pytest.raises(RunnerError) as refused:
            REFUSED[name](tmp_path, newest + 1)
        assert refused.value.exit_code == (2 if name in ("RELEASE_TOML", "HOST_POLICY") else 3)
        said = str(refused.value)
    assert said.count(f" has format {newest + 1}, and this release-runner reads up to {newest}") == 1
    assert "upgrade release-runner" in said.lower()
