"""A rollback beside a runner that is suspended, or that died in the middle of a switch."""

import signal

from tests.support.project import OLD_SITE, nginx_project
from tests.support.servers import wait_until
from tests.system.test_tether import is_running, worker_in

# The first reload that finds this file is slow, in a grandchild that has left the process group.
SLOW_ONCE = """
if rm slow 2>/dev/null
then timeout 100 sh -c 'echo $$ > pid.new; mv pid.new pid; sleep 90; exec "$@"' sh "$@"
else "$@"; fi; exit $?
"""


def test_a_runner_suspended_in_its_switch_and_its_reload_never_act_after_the_rollback(folder):
    with nginx_project(folder) as blog:
        blog.configure(deploy={"reload": ["sh", "-c", SLOW_ONCE, "sh", *blog.settings["deploy"]["reload"]]})
        runner = blog.start()
        runner.reach(4)
        blog.write({"slow": ""})
        runner.pass_gate(4)
        reload = worker_in(blog.folder)
        runner.process.send_signal(signal.SIGSTOP)

        assert "is suspended, so it was killed" in blog.cli("rollback").stderr

        assert runner.process.wait(10) == -signal.SIGKILL
        wait_until(lambda: not is_running(reload), "the reload's end", 20)
        assert blog.live().body.decode() == OLD_SITE["index.html"]
