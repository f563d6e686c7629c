import functools
import gc
import os
import sys
from contextlib import ExitStack, nullcontext

import botocore.session
import pytest
from hypothesis import HealthCheck, settings

from tests.support import chromium as browsers
from tests.support import servers
from tests.support.huge_pages import use_huge_pages

# No deadlines: speed belongs in the benchmarks.
settings.register_profile("suite", deadline=None, print_blob=True, suppress_health_check=list(HealthCheck))
settings.load_profile("suite")

# Whatever the developer's shell holds, tests reach only their own servers, with their own credentials.
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name.startswith(
        ("AWS_", "VERCEL_", "TELEGRAM_", "CLOUDFLARE_", "PG")
    ):
        del os.environ[name]
os.environ.update(servers.S3_ENVIRONMENT, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
os.environ["PATH"] = os.pathsep.join([*map(str, servers.TOOL_FOLDERS), os.environ["PATH"]])
os.umask(0o022)
gc.set_threshold(50_000)  # by default, the garbage collector takes a tenth of the time
# Or each client would read the description of S3 anew.
botocore.session.create_loader = functools.cache(botocore.session.create_loader)

# Python's audit events. Libraries raise some as they are imported, so these count only in a test.
NOT_QUICK = {"socket.bind", "subprocess.Popen", "os.forkpty"}
SHARED_S3 = "TESTS_S3_PORT"
# The workers take whole files, these first, so that no core idles while a long test ends the run.
SLOW_FIRST = ("run/crash", "machine", "run", "cli", "stores/formats", "bench", "targets", "checks/browser")


def pytest_addoption(parser):
    parser.addoption("--require-root", action="store_true", help="fail instead of leaving out the root tests")
    parser.addoption("--require-browser", action="store_true", help="fail if no Chromium is on PATH")
    parser.addoption("--quick", action="store_true", help="skip tests that need a program or a socket")
    parser.addoption("--soak", action="store_true", help="run the crash tests at length")


def pytest_configure(config):
    if not config.getoption("--soak"):  # so that a commit gets the same examples each time
        settings.register_profile("repeatable", settings.get_profile("suite"), derandomize=True)
        settings.load_profile("repeatable")
    if config.getoption("--require-root") and not servers.IS_ROOT:
        raise pytest.UsageError("--require-root: run this as root")
    if config.getoption("--require-browser") and not browsers.PROGRAM:
        raise pytest.UsageError("--require-browser: install Chromium")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """The workers share one SeaweedFS, since each would use the processor even when idle."""
    if not config.getoption("--quick"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[SHARED_S3] = str(stack.enter_context(servers.seaweedfs()).port)


def left_out():
    """The markers whose tests cannot run here, each with the reason."""
    reasons = {}
    if not servers.IS_ROOT:
        reasons["root"] = "the systemd and separate-account tests need root. Run `sudo make test` for them."
    if not browsers.PROGRAM:
        reasons["browser"] = "the browser tests need `chromium` on PATH. Install it to run them."
    return reasons


def turn_of(item):
    places = (place for place, folder in enumerate(SLOW_FIRST) if item.nodeid.startswith(f"tests/{folder}/"))
    return next(places, len(SLOW_FIRST))


def pytest_collection_modifyitems(config, items):
    items.sort(key=turn_of)
    for marker in left_out():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]


def pytest_collection_finish():
    use_huge_pages()


def pytest_sessionstart(session):
    def skip_unless_quick(event, _details):
        if event == "tests.program" or (event in NOT_QUICK and "PYTEST_CURRENT_TEST" in os.environ):
            pytest.skip("not quick: it needs a program or a socket", allow_module_level=True)

    if session.config.getoption("--quick"):
        sys.addaudithook(skip_unless_quick)


def pytest_terminal_summary(terminalreporter):
    for marker, reason in left_out().items():
        if f"not {marker}" not in terminalreporter.config.option.markexpr:
            terminalreporter.write_sep("!", f"LEFT OUT: {reason}", yellow=True, bold=True)


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def folder():
    """Like tmp_path, but nginx's workers and other accounts can read it."""
    with servers.readable_folder() as path:
        yield path


@pytest.fixture(scope="session")
def s3():
    shared = os.environ.get(SHARED_S3)
    with nullcontext(servers.S3Server(int(shared))) if shared else servers.seaweedfs() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with servers.postgresql() as server:
        yield server
