"""Secrets for tests, made at run time so that the repository holds none."""

import random
import string

ALPHANUMERIC = string.ascii_letters + string.digits


def chars(length, alphabet=ALPHANUMERIC):
    return "".join(random.Random(length).choices(alphabet, k=length))


def armour(word, label="RSA PRIVATE KEY"):
    return f"-----{word} {label}-----"


GITHUB = "ghp_" + chars(36)
KEY = "\n".join([armour("BEGIN"), *[chars(64)] * 6, armour("END")])
TOKENS = [
    ("private-key", KEY),
    ("private-key", "AGE-SECRET-KEY-1" + chars(58).upper()),
    ("private-key", "PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 1\n" + chars(64)),
    ("aws-access-key", "AKIA" + chars(16).upper()),
    ("github-token", GITHUB),
    ("github-token", f"github_pat_{chars(22)}_{chars(59)}"),
    ("gitlab-token", "glpat-" + chars(20)),
    ("slack-token", f"xoxb-{chars(12, string.digits)}-{chars(13, string.digits)}-{chars(24)}"),
    ("slack-webhook", f"https://hooks.slack.com/services/T{chars(8)}/B{chars(8)}/{chars(24)}"),
    ("discord-webhook", f"https://discord.com/api/webhooks/{chars(18, string.digits)}/{chars(68)}"),
    ("stripe-key", "sk_live_" + chars(24)),
    ("anthropic-key", "sk-ant-api03-" + chars(95)),
    ("openai-key", "sk-proj-" + chars(120)),
    ("openai-key", f"sk-{chars(20)}T3BlbkFJ{chars(20)}"),
    ("npm-token", "npm_" + chars(36)),
    ("pypi-token", "pypi-AgEIcHlwaS5vcmc" + chars(70)),
    ("sendgrid-key", f"SG.{chars(22)}.{chars(43)}"),
    ("google-oauth-secret", "GOCSPX-" + chars(28)),
    ("huggingface-token", "hf_" + chars(34)),
    ("digitalocean-token", "dop_v1_" + chars(64, "0123456789abcdef")),
    ("vercel-token", "vcp_" + chars(56)),
    ("url-password", f"postgresql://me:{chars(14)}@db.internal/site"),
    ("telegram-token", f"{chars(10, string.digits)}:AA{chars(33)}"),
]
DOUBTFUL = [
    ("partial-private-key", f"{armour('BEGIN')}\n{chars(40)}...\n{armour('END')}"),
    ("google-api-key", "AIza" + chars(35)),
    ("stripe-test-key", "sk_test_" + chars(24)),
    ("json-web-token", f"eyJ{chars(20)}.eyJ{chars(40)}.{chars(43)}"),
    ("url-password", f"postgresql://me:{chars(14)}@localhost/site"),
    ("source-map", "//# sourceMappingURL=data:application/json;charset=utf-8;base64,eyJ" + chars(60)),
]
