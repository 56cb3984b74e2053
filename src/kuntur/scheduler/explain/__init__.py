"""Say why jobs are where they are, from the scheduler's own verdicts and tickets.

`groups.explain` is the way in. Nothing here decides anything or changes a job.
"""
