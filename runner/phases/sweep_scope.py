"""What the candidate's sweep must know of the base: whose it is, and what `scope = "changed"` covers."""

from dataclasses import replace

from runner.phases.prepared import Prepared
from runner.phases.sweeps import observations_folder
from runner.verify.job import Scope, Sweep
from runner.workspace import Workspace


def beside_base(workspace: Workspace, job: Sweep, prepared: Prepared) -> Sweep:
    assert prepared.site_checks
    base = prepared.plan.base
    served, scope = workspace.contents(base), None
    if job.settings.scope == "changed":
        # With no ID of a base to match, the sweep is whole, and says why.
        scope = Scope((base and base.release) or "", sorted(prepared.site_checks.inspection.loaded))
    return replace(
        job,
        base=served,
        base_is_foreign=not (base and base.release),
        scope=scope,
        will_compare=True,
        differences=observations_folder(workspace.paths) / "differences.tsv",
    )
