"""`kuntur run`."""

import click

from kuntur.cli import dags, options, output, submit, watching
from kuntur.client.pool import connect


@click.command("run")
@options.submit_arguments
@submit.spool_option
@submit.dag_options
@options.as_json
def command(
    file: str,
    definitions: tuple[str, ...],
    spool: bool,
    force: bool,
    maxjobs: int | None,
    maxidle: int | None,
    as_json: bool,
) -> int:
    """Run the jobs of a submit file, or a DAG, and wait for them.

    FILE is an HTCondor submit file, or - for standard input. Each NAME=VALUE is defined before
    its first line is read. The outputs of spooled jobs are fetched as the jobs end.

    A FILE that ends in .dag is a workflow. Run it again after a failure, and it resumes: the
    nodes that are done are skipped.

    The status is 0 if every job succeeded, and 1 if any failed, was removed, is held or fits no
    machine. Ctrl-C stops the waiting, not the jobs.

    \b
    Examples:
      kuntur run sweep.sub
      kuntur run sweep.sub trials=500         set $(trials)
      kuntur run pipeline.dag --maxjobs 20    run a workflow
      kuntur run sweep.sub && make report     go on only if all went well
    """
    pool = connect()
    wishes = submit.Wishes(spool, force, maxjobs, maxidle)
    with submit.submitted(pool, file, definitions, wishes) as (submission, news):
        (output.tell if as_json else output.say)(news)
        if not (submission.clusters or as_json):
            return 0
        clusters = list(map(str, submission.clusters))
        if dags.is_dag_file(file):
            from kuntur.cli import dag_watching

            return dag_watching.watch(pool, clusters, [], timeout=None, as_json=as_json)
        return watching.watch(
            pool, clusters, timeout=None, as_json=as_json, fetch=submission.spooled
        )
