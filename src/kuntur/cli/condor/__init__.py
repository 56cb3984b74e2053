"""HTCondor's commands, as thin layers over the client API.

A command is a function from its arguments to its exit status, listed here. What it prints and
returns is an interface: scripts must see what HTCondor would give them. Commands start often, so
only `shims` may import click, and each imports no more than it needs.

Start at `launch`, which every shim calls. A command line is read by `flags`, `selection` and
`addressing`, and ads are printed by `output`, `fields` and `tables`. `job_columns`, `batches` and
`workflow_jobs` make the tables of jobs, and `ad_files` and `logged_jobs` read ads from files.
"""

COMMANDS = {
    "condor_chirp": "chirp:main",
    "condor_config_val": "config_val:main",
    "condor_continue": "act:resume",
    "condor_dagman": "dagman:main",
    "condor_drain": "drain:main",
    "condor_history": "history:main",
    "condor_hold": "act:hold",
    "condor_prio": "prio:main",
    "condor_q": "q:main",
    "condor_qedit": "qedit:main",
    "condor_reconfig": "daemons:reconfig",
    "condor_release": "act:release",
    "condor_reschedule": "daemons:reschedule",
    "condor_rm": "act:remove",
    "condor_status": "status:main",
    "condor_ssh_to_job": "ssh_to_job:main",
    "condor_submit": "submit:main",
    "condor_submit_dag": "submit_dag:main",
    "condor_suspend": "act:suspend",
    "condor_tail": "tail:main",
    "condor_transfer_data": "transfer_data:main",
    "condor_userprio": "userprio:main",
    "condor_vacate_job": "act:vacate",
    "condor_version": "version:main",
    "condor_wait": "wait:main",
}
