"""Real servers on loopback. A missing program fails the test; `make test` installs them all."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
TOOL_FOLDERS = [
    REPOSITORY / ".venv/bin",
    *(REPOSITORY / ".tools" / name / "bin" for name in ("nginx", "servers", "peers", "caddy", "uv")),
]
S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "loopback-key-7d41",
    "AWS_SECRET_ACCESS_KEY": "loopback-secret-9c2e5b",
    "AWS_EC2_METADATA_DISABLED": "true",
}
IS_ROOT = os.geteuid() == 0
_port_claims = []


def program(name):
    sys.audit("tests.program", name)  # for --quick
    found = shutil.which(name, path=os.pathsep.join([*map(str, TOOL_FOLDERS), os.environ["PATH"]]))
    assert found, f"{name} is not installed: run `make setup`"
    return found


def brief_node():
    """Node.js for a site generator."""
    program("node")
    return REPOSITORY / "tests/support/bin/node"


def free_port(run=1):
    """The first of `run` free ports in a row, which no other test process will be given."""
    claims = Path(tempfile.gettempdir()) / f"release-runner-test-ports-{os.getuid()}"
    if not _port_claims:
        _port_claims.append(claims.open("a"))
    while True:
        # Below the range that the kernel gives to outgoing connections.
        first = random.SystemRandom().randrange(12000, 32000)
        ports = range(first, first + run)
        if any(port in _port_claims for port in ports):
            continue
        with suppress(OSError):
            fcntl.lockf(_port_claims[0], fcntl.LOCK_EX | fcntl.LOCK_NB, run, first)
            for port in ports:
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            _port_claims.extend(ports)
            return first


def wait_until(condition, what, timeout=90, *, every=0.03):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def readable_folder():
    """A temporary folder that nginx's workers and other accounts can read."""
    folder = Path(tempfile.mkdtemp(prefix="rr-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def running(command, port, log, stop=signal.SIGKILL):
    with log.open("ab") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        wait_until(lambda: is_listening(port) or server.poll() is not None, f"{command[0]} to listen")
        assert server.poll() is None, log.read_text()
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, stop)
        server.wait()


class Nginx:
    """A real nginx. `http` is the inside of its http block, and must listen on `port`."""

    def __init__(self, folder, http, port, workers=1):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.workers = folder, port, workers
        binary = Path(program("nginx")).parents[1] / "sbin/nginx"  # conda's bin/nginx is a slow script
        self.command = [str(binary), "-p", str(folder), "-c", str(folder / "nginx.conf"), "-e", "stderr"]
        self.test = [*self.command, "-t"]
        self.reload = [*self.command, "-s", "reload"]
        self.configure(http)

    def configure(self, http):
        temporary = " ".join(
            f"{kind}_temp_path {self.folder}/tmp;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(
            f"""{"user nobody nogroup;" if IS_ROOT else ""}
            daemon off; pid {self.folder}/nginx.pid; error_log stderr; worker_processes {self.workers};
            events {{ worker_connections 1000; }}
            http {{ access_log off; {temporary}
            {http}
            }}"""
        )

    def __enter__(self):
        self._running = running(self.command, self.port, self.folder / "nginx.log")
        self.process = self._running.__enter__()
        wait_until((self.folder / "nginx.pid").exists, "nginx's pid file")
        return self

    def __exit__(self, *error):
        return self._running.__exit__(*error)


class S3Server:
    def __init__(self, port):
        import boto3

        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
        )
        self.bucket = "media"

    def new_prefix(self):
        """Tests share one bucket, since SeaweedFS sets volumes aside for each."""
        return f"t{random.SystemRandom().getrandbits(48):012x}"

    def public_url(self, prefix):
        """Serves the objects without a signature, as a bucket's public domain would."""
        return f"http://127.0.0.1:{self.port + 5}/buckets/{self.bucket}/{prefix}"

    def is_ready(self):
        try:
            with suppress(
                self.client.exceptions.BucketAlreadyExists, self.client.exceptions.BucketAlreadyOwnedByYou
            ):
                self.client.create_bucket(Bucket=self.bucket)
            return self.client.put_object(Bucket=self.bucket, Key="ready", Body=b"x" * 100_000)
        except self.client.exceptions.ClientError:
            return False


@contextmanager
def seaweedfs():
    port = free_port(8)
    command = [
        "env",
        f"PATH={Path(program('weed')).parent}:{os.environ['PATH']}",
        REPOSITORY / "scripts/start-s3",
    ]
    with readable_folder() as folder, running([*command, folder, str(port)], port, folder / "log"):
        server = S3Server(port)
        wait_until(server.is_ready, "SeaweedFS to take a write")
        yield server


class PostgresServer:
    def __init__(self, port):
        self.port = port

    def connect(self, database="postgres"):
        import psycopg

        return psycopg.connect(self.url(database), autocommit=True)

    def url(self, database):
        return f"postgresql://runner@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"t{random.SystemRandom().getrandbits(48):012x}"
        with self.connect() as connection:
            connection.execute(f"create database {name}")
        return self.url(name)


@contextmanager
def postgresql():
    port = free_port()
    # PostgreSQL refuses root. In a user namespace it sees another ID and can still read the checkout.
    account = ["unshare", "--map-user=65534", "--map-group=65534"] if IS_ROOT else []
    with readable_folder() as folder:
        data = folder / "data"
        initdb = [
            program("initdb"),
            "-D",
            data,
            "-U",
            "runner",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run([*account, *initdb], check=True, capture_output=True)
        serve = [program("postgres"), "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", "", "-F"]
        with running([*account, *serve], port, folder / "log", stop=signal.SIGQUIT):
            ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "runner"]
            wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL to take connections")
            yield PostgresServer(port)
