"""HTCondor's files, and the meaning of the attributes in a job's ad.

Files: `macros/` is the language under both `config/` and `submit/`; then `dag/`, `eventlog/`, and
`client_config` for HTCondor's own clients. `text` reads any of them as editors save it.

A job's ad: `arguments`, `environment`, `match_macros`, `mail_addresses` and `transfer_lists` read
single attributes. `transfer_plan` says which files go where, `node_files` which are each node's,
and `declared` where a fetch may write. `job_facts` and `dag_files` describe a job to people.

`words` phrases numbers and sizes for every package above this one.
"""
