"""Media to SeaweedFS, and the same store read again with nothing to do."""

import os
import shutil
import time
from collections.abc import Iterator

from bench import delay
from bench.measuring import Race, moment_when
from bench.rows import Inputs, Target, project_of
from tests.support.project import Project
from tests.support.servers import S3Server, free_port, program, seaweedfs

AT_ONCE = "16"


def upload(inputs: Inputs, race: Race) -> Iterator[Target]:
    with seaweedfs() as s3:
        _race(inputs, race, s3, s3.url)
    yield from _ratios(race, upload_at_most=1, restart_at_most=2)


def upload_delayed(inputs: Inputs, race: Race) -> Iterator[Target]:
    port = free_port()
    with seaweedfs() as s3, delay.relaying(port, s3.port, inputs.folder / "relay.log"):
        _race(inputs, race, s3, f"http://127.0.0.1:{port}")
    shortest = inputs.media_files * delay.SECONDS / int(AT_ONCE)
    assert min(race.seconds["upload, GO-1 to HOLD-2"]) > shortest, "the delay is not in force"
    yield from _ratios(race, upload_at_most=1, restart_at_most=None)


def _ratios(race: Race, upload_at_most: float, restart_at_most: float | None) -> Iterator[Target]:
    targets = {"upload, GO-1 to HOLD-2": upload_at_most, "restart": restart_at_most}
    for span in ("upload, start to HOLD-2", "upload, GO-1 to HOLD-2"):
        yield Target(f"{span}, over rclone", race.ratio(span, "rclone copy"), at_most=targets.get(span))
        yield Target(f"{span}, over s5cmd", race.ratio(span, "s5cmd cp"))
    for span in ("restart", "re-read, start to HOLD-2", "re-read, GO-1 to HOLD-2"):
        ratio = race.ratio(span, "rclone copy --checksum")
        yield Target(f"nothing to upload, {span}, over rclone", ratio, at_most=targets.get(span))


def _race(inputs: Inputs, race: Race, s3: S3Server, endpoint: str) -> None:
    media, sizes = inputs.media
    rclone = [program("rclone"), "copy", "--config=", "--s3-provider=SeaweedFS", "--s3-env-auth"]
    rclone += [f"--s3-endpoint={endpoint}", "--s3-no-check-bucket", "--transfers", AT_ONCE]
    rclone += ["--checkers", AT_ONCE]
    s5cmd = [program("s5cmd"), "--endpoint-url", endpoint, "--numworkers", AT_ONCE, "--log", "error", "cp"]
    with project_of(inputs.one_page) as project:
        for _ in race.rounds():
            ours, rclones, s5cmds = prefixes = [s3.new_prefix() for _ in range(3)]
            store = {
                "store": f"s3://{s3.bucket}/{ours}",
                "endpoint": endpoint,
                "public_url": s3.public_url(ours),
            }
            project.configure(media={"dir": media, "concurrency": int(AT_ONCE), **store})
            os.sync()
            assert f"upload: {len(sizes)} uploaded" in _run_to_hold_2(project, race, "upload")
            os.sync()
            race.time("rclone copy", [*rclone, media, f":s3:{s3.bucket}/{rclones}"])
            os.sync()
            race.time("s5cmd cp", [*s5cmd, f"{media}/", f"s3://{s3.bucket}/{s5cmds}/"])
            assert all(_stored(s3, prefix) == sizes for prefix in prefixes)

            os.sync()
            assert f"0 uploaded, {len(sizes)} skipped" in _run_to_hold_2(project, race, "re-read")
            assert f"0 uploaded, {len(sizes)} skipped" in _restart(project, race)
            race.time("rclone copy --checksum", [*rclone, "--checksum", media, f":s3:{s3.bucket}/{rclones}"])


def _restart(project: Project, race: Race) -> str:
    """A start after a kill at HOLD-2, with the seal and GO-1 in place."""
    started, runner = time.monotonic(), project.start()
    race.note("restart", moment_when(lambda: "Waiting at HOLD-2" in runner.output, runner.process) - started)
    return runner.kill().output


def _run_to_hold_2(project: Project, race: Race, work: str) -> str:
    """A start that knows nothing: it seals, checks, is approved at once, uploads and reads back."""
    for folder in (project.state, project.evidence):
        shutil.rmtree(folder, ignore_errors=True)
    started, runner = time.monotonic(), project.start()
    with race.weighing(f"{work}, start to HOLD-2", runner.process.pid):
        approved = moment_when((project.state / "HOLD-1.txt").exists, runner.process)
        project.go(1)
        ended = moment_when((project.state / "HOLD-2.txt").exists, runner.process)
    race.note(f"{work}, start to HOLD-2", ended - started)
    race.note(f"{work}, GO-1 to HOLD-2", ended - approved)
    return runner.kill().output


def _stored(s3: S3Server, prefix: str) -> dict[str, int]:
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=s3.bucket, Prefix=f"{prefix}/album-")
    return {
        item["Key"].partition("/")[2]: item["Size"] for page in pages for item in page.get("Contents", ())
    }
