"""What else the original stack needs of a whole release."""

import gzip
import tomllib
from urllib.parse import urlsplit

from tests.run.replay.stack import ALL_GATES, MEDIA, STEP
from tests.support import cloudflare
from tests.support.faulty_proxy import on, strip_condition
from tests.support.project import NEW_SITE, Project
from tests.support.servers import S3_ENVIRONMENT
from tests.support.vercel import BYPASS_HEADER, BYPASS_SECRET, TOKEN
from tests.support.vercel_project import DEFAULT_ALIAS
from tests.targets.hosts import EXAMPLE, FIRST_SITE, command_host

BYPASS = "VERCEL_AUTOMATION_BYPASS_SECRET"
EXAMPLE_FILE = (EXAMPLE / "release.toml").read_text()


def test_the_first_cutover_leaves_an_unmarked_deployment_and_rolls_back_to_it(stack):
    first = stack.vercel.first
    assert stack.json("doctor")["ok"] and stack.writes() == {}
    runner = stack.start()
    runner.reach(4)
    assert stack.is_as_at_first() and stack.live_release() is None
    assert stack.vercel.project.aliases[DEFAULT_ALIAS] == stack.candidate().id
    assert "*.vercel.app" in stack.hold(2) and "create-only" not in stack.hold(2)
    assert f"Rollback: to {first.id}" in stack.hold(4) and "answers as live does" in stack.hold(4)
    runner.finish()
    assert stack.live("/old").status == 308 and stack.vercel.project.crons == stack.candidate().id

    stack.cli("rollback")

    assert stack.is_as_at_first() and stack.live("/old").status == 404
    assert stack.sweeps() == [("candidate", 0), ("live", 0), ("base", 0)]
    before = stack.writes()
    stack.cli("rollback")
    assert stack.writes() == before


def test_a_live_site_that_fails_its_sweep_is_rolled_back(stack):
    runner = stack.start()
    runner.reach(4)
    stack.candidate().output.pages["about/index.html"] = (b"spoiled after its sweep", "text/html")

    assert "/about/" in runner.finish(8).output

    assert stack.candidate().was_live and stack.is_as_at_first()
    assert stack.json("status")["state"] == "rolled_back"


def test_a_deploy_that_moves_the_domains_is_a_mismatch(stack):
    stack.vercel.quirks.deploy_moves = {"domains"}

    runner = stack.release(expect=4)

    assert runner.approved == [1, 2] and "before its cutover" in runner.output
    assert stack.vercel.count("POST .*/promote/.*") == 0
    stack.cli("rollback")
    assert stack.is_as_at_first()


def test_crons_wait_for_a_person_before_the_deploy_that_may_start_them(stack):
    stack.vercel.quirks.deploy_moves = {"crons", "pointer"}
    config = '{"version": 3, "crons": [{"path": "/nightly", "schedule": "0 3 * * *"}]}'
    pages = {f"static/{name}": text for name, text in NEW_SITE.items()}
    stack.write({"config.json": config, **pages}, "output")
    stack.configure(site={"dir": "output", "not_found": None}, gates={"auto": [1, 2, 3, 4]})

    runner = stack.start()

    assert runner.next_hold()["number"] == 2 and "0 3 * * * /nightly" in stack.hold(2)
    assert stack.vercel.count("POST .*") == 0
    assert runner.finish().approved == [2]
    assert stack.live_release() == stack.sealed_release()


def test_an_object_whose_type_changes_at_hold_4_does_not_ship(stack):
    runner = stack.start()
    runner.reach(4)
    at = {"Bucket": stack.s3.bucket, "Key": f"{stack.prefix}/a.png", "Body": MEDIA["a.png"]}
    stack.s3.client.put_object(**at, ContentType="text/html")

    assert "a.png: content-type was image/png, and is text/html" in runner.finish(4).output
    stack.release(expect=6)
    assert stack.is_as_at_first()
    stack.s3.client.put_object(**at, ContentType="image/png")
    stack.release()
    assert stack.live_release() == stack.sealed_release()


def test_hold_2_warns_of_a_store_that_ignores_create_only_writes(stack):
    stack.proxy.before = on(strip_condition, "PUT", times=None)
    runner = stack.start()
    runner.reach(1)
    assert stack.writes() == {}

    runner.reach(2)

    assert "WARNING: the store ignores create-only writes" in stack.hold(2)


def test_cloudflare_is_purged_after_each_move_and_before_its_sweep(stack):
    vercel, at_move, at_purge = stack.vercel, [], []

    def note_move(moment, request):
        if moment == "before" and ("/promote/" in request.path or "/rollback/" in request.path):
            at_move.append((request.path.rpartition("/")[2], len(vercel.visits)))

    vercel.hook = note_move
    stack.cache.hook = lambda moment, _: (
        moment == "after" and at_purge.append((vercel.live.id, len(vercel.visits)))
    )

    stack.goes_live()
    stack.cli("rollback")

    assert at_purge == at_move and [live for live, _ in at_purge] == [stack.candidate().id, vercel.first.id]
    assert stack.cache.purged == [urlsplit(vercel.live_url).hostname] * 2


def test_a_failed_purge_is_reported_rolls_nothing_back_and_can_be_repeated(stack):
    stack.cache.faults = [cloudflare.failure(403, "No permission")] * 2

    said = stack.goes_live()

    assert "the purge failed" in said and "No permission" in said and "release-runner purge" in said
    assert "No permission" in stack.cli("purge", expect=3).stderr and stack.cache.purged == []
    stack.cli("purge")
    assert stack.cache.purged == [urlsplit(stack.vercel.live_url).hostname]
    assert stack.live_release() == stack.sealed_release() and stack.events("rollback") == []


def test_a_protected_deployment_is_swept_with_a_secret_that_only_it_gets(stack):
    vercel = stack.vercel
    vercel.quirks.protected = True
    stack.env[BYPASS] = ""  # not deleted: another stand-in may have exported it
    assert BYPASS in stack.refused(3)
    stack.env[BYPASS] = BYPASS_SECRET

    stack.goes_live()

    hosts = {visit.headers["host"] for visit in vercel.visits if BYPASS_HEADER in visit.headers}
    assert hosts == {stack.candidate().host, vercel.first.host}
    assert not any(BYPASS_HEADER in request.headers for request in vercel.requests)
    assert "answers as live does" in stack.hold(4)


def test_no_secret_reaches_a_log_the_state_or_the_evidence(stack):
    stack.env["PGPASSWORD"] = "loopback-password-31f8"
    secrets = [TOKEN, BYPASS_SECRET, cloudflare.TOKEN, S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]]
    secrets.append(stack.env["PGPASSWORD"])
    # Each of these repeats a secret: a step with debugging on, an API's error, a failed page's curl line.
    stack.configure(steps=[{**STEP, "command": ["sh", "-c", 'env; exec "$@"', "sh", *STEP["command"]]}])
    stack.cache.faults = [cloudflare.failure(403, f"{cloudflare.TOKEN} may not purge")]
    stack.vercel.quirks.protected = True
    stack.write({"keep.txt": "/legacy/guestbook.html"})
    stack.configure(verify={"keep": ["keep.txt"]})
    assert BYPASS_HEADER in stack.release(expect=6).output
    stack.configure(verify=None)
    assert "may not purge" in stack.goes_live(gates=[3, 4])
    commands = [stack.cli(verb) for verb in ("rollback", "history", "report")]

    written = {"commands": "".join(done.stdout + done.stderr for done in commands).encode()}
    written["database"] = repr(stack.writes()["tables"]).encode()
    for path in filter(lambda path: path.is_file(), stack.folder.rglob("*")):
        content = path.read_bytes()
        written[str(path)] = gzip.decompress(content) if path.suffix == ".gz" else content

    assert any(b"PGPASSWORD=" in content for name, content in written.items() if "step-index" in name)
    assert [
        (name, one) for name, content in written.items() for one in secrets if one.encode() in content
    ] == []


def test_the_command_targets_example_releases_and_rolls_back(folder):
    with command_host(folder) as host, Project(folder, tomllib.loads(EXAMPLE_FILE)) as project:
        project.configure(site={"live_url": host.live_url}, mappings={"file": "mappings.csv"})
        project.write(NEW_SITE, "dist")
        project.write({"mappings.csv": "source,target\n/old,/about/\n"})

        assert project.release().approved == ALL_GATES

        assert project.live_release() == project.sealed_release() and project.live("/old").status == 308
        assert "answers as live does" in project.hold(4)
        project.cli("rollback")
        assert project.live().body.decode() == FIRST_SITE["index.html"] and project.live_release() is None
