"""Importing this prepares what every command of this version would otherwise make for itself."""

import functools
import gc

import botocore.session
import httpx

from runner.approval.review import page
from runner.checks.guard.rules import BUILT_IN
from runner.checks.site import shards
from runner.release.changes.comparison import Comparison
from runner.stores.seal import Seal
from runner.system import formats

# The description of S3, and the certificates of the authorities, are the same for every command.
botocore.session.create_loader = functools.cache(botocore.session.create_loader)
botocore.session.get_session().create_client(
    "s3", "us-east-1", endpoint_url="http://127.0.0.1", aws_access_key_id="-", aws_secret_access_key="-"
)
transports = httpx._transports.default
transports.create_ssl_context = functools.cache(transports.create_ssl_context)
httpx.Client().close()
page._template()
shards._parser_version()
for rule in BUILT_IN:
    rule.values_in(b"")
for kind in [Seal, Comparison, *(one.kind for one in gc.get_objects() if type(one) is formats.Record)]:
    formats._adapter(kind)
