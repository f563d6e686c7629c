"""What format 1 stored must open in every later release. Never regenerate v1/: add a folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from runner.release.deployment import Deployment
from runner.release.mapping_rows import Destination, Row
from runner.run.workspace import opened
from tests.support.project import NEW_SITE, Project

STORED = Path(__file__).with_name("v1")
RELEASE = "9c5cbbb44d00cb84cb2e4f15"
BASE = Deployment("adopted-0f7d44c454a7")


@pytest.fixture
def project(tmp_path):
    """The project that wrote them. Its URLs are only names here: no test opens them."""
    shutil.copytree(STORED / "evidence", tmp_path / "evidence/site")
    shutil.copytree(STORED / "records", tmp_path / "www/records")
    with closing(sqlite3.connect(tmp_path / "mappings.db")) as database:
        database.executescript((STORED / "mappings.sql").read_text())
    url = "http://127.0.0.1:{}".format
    made = Project(
        tmp_path,
        {
            "name": "site",
            "site": {"dir": "dist", "live_url": url(15389)},
            "media": {"dir": "media", "store": "store", "public_url": url(15391), "site_path": "/assets"},
            "mappings": {"file": "mappings.csv"},
            "deploy": {"target": "nginx", "root": "www", "preview_url": url(15390), "reload": ["true"]},
        },
    )
    made.write(NEW_SITE, "dist")
    made.write({"media/a.png": "png", "mappings.csv": "source,target\n/old,/about/\n"})
    return made


def test_the_same_inputs_give_the_same_release_id(project):
    plan = project.json("plan", "--offline")
    assert plan["release"] == RELEASE and plan["site"]["changed"] == []


def test_the_audit_log_and_its_signed_go_verify(project):
    assert project.json("audit")["ok"]
    [release] = project.json("history")["releases"]
    assert release["outcome"] == "live" and "reviewer" in release["approvers"]


def test_the_seal_the_ledger_and_the_mapping_table_open(project):
    with opened(project.file) as workspace:
        seal, documents, ledger = workspace.seal(), workspace.ledger, workspace.ledger.read()
        assert (seal.base, seal.release) == (BASE, documents.manifest(RELEASE))
        assert ledger.standing() == {RELEASE} and ledger.last.source == BASE and ledger.switches == 1
        assert ledger.is_sound(Deployment(RELEASE, RELEASE)) and ledger.has_been_live(BASE)
        assert documents.approved_sweep(RELEASE)["deployment"] == RELEASE
        assert documents.responses(BASE)["responses"]["/"]["status"] == 200
        assert workspace.mappings.rows()["/old"] == Row(Destination("/about/", 308), RELEASE)
