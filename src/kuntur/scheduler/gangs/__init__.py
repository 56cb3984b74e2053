"""Parallel jobs: gangs of nodes that start together, pause together and end together.

`gang` and `nodes` hold the state. `gangs` takes it through each attempt, once `checks` has passed
the job and `placing` has found its slots. `summary` shows the nodes as one job, `blame` finds the
node that ended an attempt, `endings` makes its one ticket, and `storing` lets it outlast a server.
"""
