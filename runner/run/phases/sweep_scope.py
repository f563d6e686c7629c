"""What the candidate's sweep must know of the base: whose it is, and what `scope = "changed"` covers."""

from dataclasses import replace

from runner.checks.sweep.job import Sweep, SweepScope
from runner.checks.sweep.scope import excepted_files
from runner.release.locations import Locations
from runner.release.release import Release
from runner.run.phases.prepared import Prepared
from runner.run.phases.sweeps import observations_folder


def beside_base(
    job: Sweep, prepared: Prepared, served: Release | None, paths: Locations, *, is_broken: bool
) -> Sweep:
    assert prepared.site_checks
    base = prepared.seal.base
    scope = None
    if job.settings.scope == "changed" and not is_broken:  # the fault may lie in a file that did not change
        needed = {*prepared.site_checks.inspection.loaded, *excepted_files(job.expectations, job.settings)}
        # With no ID of a base to match, the sweep is whole, and says why.
        scope = SweepScope((base and base.release) or "", sorted(needed))
    return replace(
        job,
        base=served,
        base_is_foreign=not (base and base.release),
        scope=scope,
        will_compare=True,
        differences=observations_folder(paths) / "differences.tsv",
    )
