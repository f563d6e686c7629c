"""`make safeguards` is run seldom, so its edits must not go out of date unnoticed."""

import pytest

from tests.run.crash.safeguards import SAFEGUARDS
from tests.support.servers import REPOSITORY


@pytest.mark.parametrize("safeguard", SAFEGUARDS.values(), ids=SAFEGUARDS)
def test_each_safeguard_can_still_be_removed_from_the_source(safeguard):
    edited = safeguard.removed()
    assert edited and all(text != (REPOSITORY / path).read_text() for path, text in edited.items())
    for path, text in edited.items():
        compile(text, path, "exec")
