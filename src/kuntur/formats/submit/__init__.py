"""Submit descriptions, turned into the job ads that HTCondor's condor_submit makes of them.

    description = read_submit(Path("job.sub"), config, cwd=cwd, environ=os.environ)
    for plan in description.clusters(new_cluster):
        plan.id, plan.ad, plan.procs
    description.warnings

`reading` and `queue_statement` go through the text. The modules in `topics/` declare the commands,
and the steps that turn them into attributes; `catalog` orders the steps, and `jobs` runs them.
A step sees the job as a `draft`, whose `attribute_layers` let later jobs skip most steps.

To add a command, `declare` it in its topic, and run `reference` to update the manual.
No file is created or changed, except by the commands that the description itself runs.
"""

from kuntur.formats.submit.description import ClusterPlan, Description
from kuntur.formats.submit.dry_run import write_dry_run
from kuntur.formats.submit.reading import SubmitText, read_submit

__all__ = ["ClusterPlan", "Description", "SubmitText", "read_submit", "write_dry_run"]
