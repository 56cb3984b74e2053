"""`kuntur run`."""

import click

from kuntur.cli import options, output, submit, watching
from kuntur.client.pool import connect


@click.command("run")
@options.submit_arguments
@submit.spool_option
@options.as_json
def command(file: str, definitions: tuple[str, ...], spool: bool, as_json: bool) -> int:
    """Run the jobs of a submit file, and wait for them.

    FILE is an HTCondor submit file, or - for standard input. Each NAME=VALUE is defined before
    its first line is read. The outputs of spooled jobs are fetched as the jobs end.

    The status is 0 if every job succeeded, and 1 if any failed, was removed, is held or fits no
    machine. Ctrl-C stops the waiting, not the jobs.

    \b
    Examples:
      kuntur run sweep.sub
      kuntur run sweep.sub trials=500         set $(trials)
      kuntur run sweep.sub && make report     go on only if all went well
    """
    pool = connect()
    with submit.submitted(pool, file, definitions, spool=spool) as submission:
        (output.tell if as_json else output.say)(submit.describe(submission))
        if not (submission.clusters or as_json):
            return 0
        clusters = list(map(str, submission.clusters))
        return watching.watch(
            pool, clusters, timeout=None, as_json=as_json, fetch=submission.spooled
        )
