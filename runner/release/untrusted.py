"""Runs code that others wrote: the build, own checks and advisories, with all their dependencies."""

import os
import re
from collections.abc import Mapping, Sequence

from runner.release.settings import Config
from runner.system import processes, secrets

# What the runner, boto3, libpq, ssh and the Vercel CLI read as a credential, or as the way to one.
_RUNNERS_CREDENTIALS = re.compile(
    r"""AWS_(ACCESS_KEY_ID | SECRET_ACCESS_KEY | (SESSION|SECURITY)_TOKEN | BEARER_TOKEN_\w+ | CONTAINER_\w+
           | (DEFAULT_)?PROFILE | (CONFIG|CREDENTIAL|SHARED_CREDENTIALS|WEB_IDENTITY_TOKEN)_FILE | ROLE_\w+)
      | BOTO_CONFIG | PG(PASSWORD|PASSFILE|SERVICE|SERVICEFILE|SSLKEY|SSLCERT) | KRB5CCNAME
      | VERCEL_TOKEN | VERCEL_AUTOMATION_BYPASS_SECRET | CLOUDFLARE_API_TOKEN
      | TELEGRAM_BOT_TOKEN | WEBHOOK_URL
      | SSH_(KEY|AUTH_SOCK|AGENT_PID|ASKPASS) | RSYNC_PASSWORD | CREDENTIALS_DIRECTORY""",
    re.VERBOSE,
)


def run_untrusted(
    config: Config,
    command: Sequence[str],
    credentials: Sequence[str],
    *,
    timeout: float,
    variables: Mapping[str, str] | None = None,
    show_output: bool = False,
) -> processes.Finished:
    """Of the runner's credentials it gets only those in `credentials`. What it starts ends with it."""
    of_the_unit = secrets.systemd_credentials()
    of_this_site = {*_named_in(config), *of_the_unit}
    environment = {
        name: value
        for name, value in processes.child_environment().items()
        if name not in of_this_site and not _RUNNERS_CREDENTIALS.fullmatch(name)
    }
    for name in credentials:
        # `credential` has the value masked, which would blot out a plain word such as AWS_PROFILE's.
        if value := secrets.credential(name) if name in of_this_site else os.environ.get(name):
            environment[name] = value
    return processes.run(
        command,
        cwd=config.folder,
        env={**environment, **(variables or {})},
        timeout=timeout,
        show_output=show_output,
        leave_daemons=False,
    )


def _named_in(config: Config) -> list[str]:
    of_sweeps = [name for one in config.verify.access for name in (one.basic_auth, *one.headers.values())]
    return [*config.deploy.credential_names(), *filter(None, of_sweeps)]
