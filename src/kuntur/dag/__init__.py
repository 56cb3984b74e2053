"""The workflow runner: a scheduler-universe job that submits a DAG's nodes as they become ready.

`workflow` is the pure core, with `nodes`, `rules`, `throttles`, `macros` and `account`. It takes
`facts`, which are first written to the `journal`, so that `recovery` can rebuild a runner that was
killed by giving a new core the same facts.

Start at `lifetime`, which begins and ends the process. `runner` is its loop, and waits on the
`inbox` for `scripts` and for the `link` to the pool. `submitter` queues what `node_jobs` describes.
`reports`, `logs`, `snapshots` and `rescuing` keep the runner's ad and HTCondor's files.

The language of DAG files is in `formats.dag`, and submitting one in `client.workflows`.
"""
