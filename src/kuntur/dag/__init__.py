"""The workflow runner: a scheduler-universe job that submits a DAG's nodes as they become ready.

`workflow` is the pure core, with `nodes`, `throttles`, `macros` and `account`. It takes `facts`,
which are first written to the `journal`, so that `recovery` can rebuild a runner that was killed by
giving a new core the same facts. `lifetime` begins and ends the process, `runner` is its loop,
`link` talks to the pool, and `logs`, `snapshots` and `progress` keep HTCondor's files.
"""
