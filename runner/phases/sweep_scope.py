"""What the candidate's sweep must know of the base: whose it is, and what `scope = "changed"` covers."""

from dataclasses import replace

from runner.model.deployment import Deployment
from runner.phases.site_checks import loaded_by
from runner.phases.sweeps import observations_folder
from runner.verify.job import Scope, Sweep
from runner.verify.scope import why_whole
from runner.workspace import Workspace


def beside_base(workspace: Workspace, job: Sweep, base: Deployment | None) -> Sweep:
    served, is_foreign = workspace.contents(base), not (base and base.release)
    differences = observations_folder(workspace.paths) / "differences.tsv"
    job = replace(job, base=served, base_is_foreign=is_foreign, will_compare=True, differences=differences)
    if job.settings.scope == "all":
        return job
    if served is None or is_foreign or why_whole(served, job.release):
        return replace(job, scope=Scope(served.id if served and not is_foreign else "", []))
    changed = [name for name, file in job.release.site.items() if served.site.get(name) != file]
    return replace(job, scope=Scope(served.id, sorted(loaded_by(workspace, job.release, changed))))
