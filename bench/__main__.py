"""Times release-runner beside its peers, on loopback. docs/performance.md has the figures and the method."""

import argparse
import os
from pathlib import Path

from bench import comparing, daily, deploying, fleet, hashing, inspecting, sweeping, uploading
from bench.measuring import Race
from bench.rows import Inputs
from tests.support.servers import S3_ENVIRONMENT, readable_folder

RUST_MANUAL = Path("/usr/share/doc/rust-doc/html")
ROWS_WITH_A_MANUAL = {"daily", "diff", "inspect"}
ROWS = {
    "verify": sweeping.verify,
    "verify-tls": sweeping.verify_tls,
    "upload": uploading.upload,
    "upload-delayed": uploading.upload_delayed,
    "seal": hashing.seal,
    "status": hashing.status,
    "deploy": deploying.deploy,
    "fleet": fleet.fleet,
    "inspect": inspecting.inspect,
    "diff": comparing.diff,
    "daily": daily.daily,
    "daily-small": daily.daily_small,
    "verify-large": sweeping.verify_large,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all by default")
    parser.add_argument("--pages", type=_positive, default=80_000)
    parser.add_argument("--media-files", type=_positive, default=2_000)
    parser.add_argument("--manual", type=Path, default=RUST_MANUAL, help="a folder of real pages")
    parser.add_argument("--runs", type=_positive, default=3, help="timed runs of each command")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {', '.join(ROWS)}")
    if ROWS_WITH_A_MANUAL.intersection(options.rows or ROWS) and not options.manual.is_dir():
        parser.error(f"{options.manual} is missing: install Debian's rust-doc, or name a site with --manual")

    _keep_to_loopback()
    os.umask(0o022)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"{options.pages:,} pages, {options.media_files:,} media files, medians of {options.runs}")
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.2f} before the start")
    with readable_folder() as folder:
        inputs = Inputs(folder, options.pages, options.media_files, options.manual)
        for name in dict.fromkeys(options.rows or ROWS):
            print(f"\n{name}", flush=True)
            race = Race(options.runs)
            targets = list(ROWS[name](inputs, race))
            for command, seconds in race.seconds.items():
                peak = f"{race.megabytes[command]:6.0f} MB" if command in race.megabytes else ""
                spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
                print(f"  {command:<28}{race.median(command):7.2f} s  {spread:<18}{peak}")
            print("\n".join(f"  {target}" for target in targets), flush=True)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _keep_to_loopback() -> None:
    """Whatever the shell holds, every command reaches only these servers, with their credentials."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "RCLONE_", "S3_")):
            del os.environ[name]
    os.environ.update(S3_ENVIRONMENT, AWS_REGION="us-east-1")
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


if __name__ == "__main__":
    main()
