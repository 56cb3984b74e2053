"""Say why jobs are where they are, from the scheduler's own verdicts and tickets.

Nothing here decides anything or changes a job. `groups.explain` is the way in, and `forewarning`
warns at submit. Jobs are grouped by cause, and `examining` gets a `diagnosis` and a `timeline` for
one of each group. `choosing` then fills in the jobs of the commands that it advises.

    Idle            waiting, from the class's standing. If no slot fits: survey, obstacles,
                    nearest. If it must wait: turns, allowances, pilots
    On a machine    active
    Held or ended   holds, endings, site, tickets
    Parallel        gangs
    A DAG           workflows
"""
