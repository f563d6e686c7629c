import pytest

from runner.release.mapping_rows import (
    Destination,
    Reconciliation,
    Row,
    RowWrite,
    permitted_changes,
    reconcile,
)
from runner.release.release import Mapping

OLD, NEW = Destination("/old", 308), Destination("/new", 308)
WANTED = Mapping("/a", *NEW)

# The row, what the live site serves, and whether the row may change without allow_changes.
CHANGES = {
    "somebody else's": (Row(OLD), [], False),
    "of a release that went live": (Row(OLD, "live"), [], False),
    "only its status differs": (Row(Destination("/new", 301), "live"), [], False),
    "of a release that never went live or was rolled back": (Row(OLD, "draft"), [], True),
    "from site_path": (Row(OLD, "live", True), [Mapping("/a", *OLD, True)], True),
    "a draft's, over a redirect that live serves": (Row(OLD, "draft"), [Mapping("/a", "/first", 308)], True),
    "the very redirect that live serves": (Row(OLD, "live"), [Mapping("/a", *OLD)], True),
    "a draft's, back to the redirect that live serves": (Row(OLD, "draft"), [WANTED], True),
}


@pytest.mark.parametrize(("row", "served", "may_change"), CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("allow", [False, True])
def test_which_rows_may_change(row, served, may_change, allow):
    changes = permitted_changes([WANTED], {"/a": row}, served=served, standing={"live"}, allow_changes=allow)
    assert changes == ({"/a": row.destination} if may_change or allow else {})


# The row, the old value that the seal recorded, and the result.
CLASSES = {
    "absent": (None, None, Reconciliation(writes=[RowWrite(WANTED, None)])),
    "applied by somebody else": (Row(NEW), None, Reconciliation()),
    "applied by the runner": (Row(NEW, "live"), OLD, Reconciliation()),
    "applied for a draft": (Row(NEW, "draft"), None, Reconciliation(claims=[RowWrite(WANTED, NEW)])),
    "no longer from site_path": (
        Row(NEW, "live", True),
        None,
        Reconciliation(claims=[RowWrite(WANTED, NEW)]),
    ),
    "mismatched": (Row(OLD), None, Reconciliation(mismatches=[(WANTED, OLD)])),
    "a sealed change": (Row(OLD), OLD, Reconciliation(writes=[RowWrite(WANTED, OLD)])),
    "edited since the seal": (
        Row(OLD),
        Destination("/older", 308),
        Reconciliation(mismatches=[(WANTED, OLD)]),
    ),
}


@pytest.mark.parametrize(("row", "sealed", "result"), CLASSES.values(), ids=CLASSES)
def test_how_a_row_is_classified(row, sealed, result):
    assert (
        reconcile([WANTED], {"/a": row} if row else {}, {"/a": sealed} if sealed else {}, {"live"}) == result
    )
