"""Release to Cloudflare Workers from CI jobs that share no disk. `make demo-cloudflare` runs this.

Everything runs on loopback: a stand-in for the API, the real workerd, and SeaweedFS in place of R2.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.nginx_site import get
from tests.support.project import Project
from tests.support.servers import S3_ENVIRONMENT, seaweedfs
from tests.support.workers import SCRIPT, Worker, worker_site


def main() -> None:
    os.environ.update(S3_ENVIRONMENT)
    tell("Start a Worker that already serves a site, and a bucket for the ledger.")
    with worker_site({"index.html": "the old site"}) as worker, seaweedfs() as s3:
        ledger = {"store": f"s3://{s3.bucket}/ledger", "endpoint": s3.url}
        # A new SeaweedFS stalls once, for longer than the ledger waits.
        s3.client.put_object(Bucket=s3.bucket, Key="warm", Body=b"x")
        tell("A first release. Its gates pass by themselves here; `make demo` shows them.")
        job(worker, ledger, "one", "run", leaves="edition one")

        tell("The next passes as a candidate, but will fail on live. Its job is killed just as it switches.")
        worker.broken_on_live = {"/two.txt"}
        job(worker, ledger, "two", "run", expect=-signal.SIGKILL, leaves="edition two")

        tell("A new job waits out the dead job's lock, finds its move, checks live and goes back.")
        job(worker, ledger, "two", "run", expect=8, leaves="edition one")

        tell("A third release goes live, and a job on yet another machine rolls it back by hand.")
        job(worker, ledger, "three", "run", leaves="edition three")
        job(worker, ledger, "three", "rollback", leaves="edition one")


def job(
    worker: Worker, ledger: dict[str, str], edition: str, verb: str, *, leaves: str, expect: int = 0
) -> None:
    """One command, in a folder of its own. `leaves` is what visitors must get afterwards."""
    settings = {
        "name": "demo",
        "site": {"dir": "dist", "live_url": worker.live_url},
        "deploy": worker.deploy_table,
        "ledger": ledger,
        "gates": {"auto": [1, 2, 3, 4]},
    }
    words = ["release-runner", verb, "release.toml"]
    print(f"$ {' '.join(words)}", flush=True)

    def kill_at_the_switch(moment: str, call: str) -> None:
        if expect < 0 and (moment, call) == ("after", f"POST {SCRIPT}/deployments"):
            runner.kill()

    with tempfile.TemporaryDirectory() as folder, Project(Path(folder), settings) as project:
        project.write({"index.html": f"edition {edition}", f"{edition}.txt": edition}, "dist")
        worker.hook = kill_at_the_switch
        runner = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL)
        code = runner.wait()
    home = get(worker.live_url, "/").body.decode()
    print(f"Visitors get: {home}", flush=True)
    if (code, home) != (expect, leaves):
        sys.exit("That did not go as the demo expects; the cause is above.")


def tell(text: str) -> None:
    print(f"\n==> {text}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nThe demo was interrupted. `make demo-cloudflare` starts over.")
