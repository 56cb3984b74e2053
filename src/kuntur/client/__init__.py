"""The Python API, and all else that the commands ask of a pool.

Start at `pool`, and `requests` for what is not public. Each request goes through `transport`, which
asks `locating` which pool is meant, has `personal` start it if need be, and speaks HTTP by
`exchange`.

- Submitting: `submitting` and `forewarning`; for a DAG, `workflows` and `workflow_checks`.
- Spooled jobs: `spooling` sends their files, and `fetching` brings them home, with `receipts` and
  `landing`.
- A running job: `tailing` and `shell`.
- Running a pool: `admin`, `serving`, `reconfiguring`, `backups` and `migrating`.
- HTCondor's view of the pool, for the shims and the gateway: `daemon_ads` and `job_totals`.

The rest wrap the routes of one subject each. `condor_dagman` is the program of a DAG's own job.
"""
