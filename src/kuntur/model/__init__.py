"""What the processes agree on, as data with no I/O.

`ids` names jobs and attempts, and `jobs` has HTCondor's numbers for them. `tickets` say how an
attempt ended, and `events` are what a job's log shows. Both are stored, so their fields keep their
names. The rest is one small module a subject: `slots`, `transfers`, `accounts` and so on.
"""
