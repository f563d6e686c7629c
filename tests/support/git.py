"""git, as a site's author uses it."""

import os
import subprocess


def git(folder, *arguments, date=None):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
    environment = {**os.environ, **({"GIT_COMMITTER_DATE": f"{date}T12:00:00Z"} if date else {})}
    done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(folder, subject="Edit", date=None):
    """Everything that git does not ignore, in a new repository if there is none."""
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", subject, date=date)
    return git(folder, "rev-parse", "HEAD")
