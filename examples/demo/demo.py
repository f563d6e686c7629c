"""Release an example site over an older one, on a real nginx. `make demo` runs this."""

import ctypes
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from string import Template

EXAMPLE = Path(__file__).resolve().parent
CHECKOUT = EXAMPLE.parents[1]
WORK = CHECKOUT / "state/demo-site"
FILE = "state/demo-site/release.toml"
PICTURES = 1000
HAS_TERMINAL = sys.stdin.isatty() and sys.stdout.isatty()
PR_SET_PDEATHSIG = 1


def main() -> None:
    os.chdir(CHECKOUT)
    os.umask(0o022)
    port = lay_out()
    with running("nginx", "-p", str(WORK), "-c", "nginx.conf", "-e", "stderr") as nginx:
        while not (WORK / "nginx.pid").exists():
            require_alive(nginx)
        tell("The old site becomes the base: the way back.")
        command("adopt", FILE, "state/demo-site/old")
        # The runner's include takes the place of `root`, from nginx's next reload on.
        conf = WORK / "nginx.conf"
        conf.write_text(conf.read_text().replace("root old;", "include www/live/*.conf;"))
        show(port, "/")

        tell("Start the release. It checks everything, then waits at the first gate.")
        with running("release-runner", "run", FILE) as runner:
            answered = approve_next_gate(runner, "")
            while uploaded() < PICTURES // 4:
                require_alive(runner)
            runner.kill()
        tell(f"Killed with SIGKILL after {uploaded()} of {PICTURES} uploads. Visitors still get:")
        show(port, "/")

        tell("Start it again. HOLD-1 stays approved, and only the missing pictures are sent.")
        with running("release-runner", "run", FILE) as runner:
            while answered:
                answered = approve_next_gate(runner, answered)
            if runner.wait():
                sys.exit("The release failed; the cause is above.")

        tell("The record of it, in evidence/demo:")
        command("history", FILE)
        command("audit", FILE)
        tell(f"The new site is live at http://127.0.0.1:{port}/")
        for path in ("/", "/about/", "/assets/tiles/0.svg"):
            show(port, path)
        if HAS_TERMINAL:
            input("\nOpen it in a browser if you like. Enter stops nginx and ends the demo. ")


def lay_out() -> int:
    """Start afresh, and return the live site's port."""
    for folder in (WORK, CHECKOUT / "state/demo", CHECKOUT / "evidence/demo"):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    for name in ("old", "site"):
        for page in (EXAMPLE / name).rglob("*.*"):
            write(page.relative_to(EXAMPLE), page.read_text())
    for number in range(PICTURES):
        svg = '<svg xmlns="http://www.w3.org/2000/svg" width="96" height="96">'
        tile = f'<rect width="96" height="96" fill="hsl({number} 60% 55%)"/>'
        write(Path(f"media/tiles/{number}.svg"), f"{svg}{tile}</svg>\n")
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        live, preview, media = (each.getsockname()[1] for each in sockets)
    # Under root, nginx's workers would become an account that may not be able to enter the checkout.
    user = "user root;" if os.geteuid() == 0 else ""
    for name in ("release.toml", "nginx.conf", "mappings.csv"):
        template = Template((EXAMPLE / name).read_text())
        write(Path(name), template.substitute(live=live, preview=preview, media=media, user=user))
    return int(live)


def write(path: Path, text: str) -> None:
    (WORK / path).parent.mkdir(parents=True, exist_ok=True)
    (WORK / path).write_text(text)


def approve_next_gate(runner: subprocess.Popen[bytes], answered: str) -> str:
    """Return the hash that was approved, or "" once the run has ended."""
    waiting = ["release-runner", "status", FILE, "--json", "--wait", "--after", answered]
    while not (hold := json.loads(subprocess.check_output(waiting))["hold"]):
        if runner.poll() is not None:  # or else it is slow to start
            return ""
    if not HAS_TERMINAL:
        tell(f"There is no terminal to ask, so the demo approves HOLD-{hold['number']} by itself.")
    elif input(f"\n==> Approve HOLD-{hold['number']}? [Y/n] ").strip().lower() not in ("", "y", "yes"):
        tell("Not approved, so the old site stays live. `make demo` starts over.")
        sys.exit()
    Path(hold["path"]).with_name(f"GO-{hold['number']}").write_text(f"reviewed {hold['sha256']} demo\n")
    return str(hold["sha256"])


def uploaded() -> int:
    return sum(1 for _ in WORK.glob("store/tiles/*"))


def require_alive(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        sys.exit(f"{process.args!r} exited {process.wait(0.005)}; the cause is above.")


@contextmanager
def running(*words: str) -> Iterator[subprocess.Popen[bytes]]:
    """The process ends with the block, or with the demo if that is killed."""
    print(f"$ {shlex.join(words)}", flush=True)
    prctl = ctypes.CDLL(None).prctl
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def command(*arguments: str) -> None:
    with running("release-runner", *arguments) as process:
        if code := process.wait():
            sys.exit(code)


def show(port: int, path: str) -> None:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        heading = reply.read().decode().partition("<h1>")[2].partition("</h1>")[0]
    print(f"GET {path} -> {reply.status} {reply.getheader('Location') or heading}", flush=True)


def tell(text: str) -> None:
    print(f"\n==> {text}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (KeyboardInterrupt, EOFError):
        sys.exit("\nThe demo was interrupted. `make demo` starts over.")
