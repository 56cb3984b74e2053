"""The messages between the processes, as msgspec structs. Nothing here does I/O.

`codec` turns them into JSON and back. Who speaks to whom:

    client and server       api, which has the jobs and the queue, and a module for each other
                            topic: absence, backups, draining, feed, pilots, shell, spooling,
                            tailing, tokens, users, views and why. addresses is HOST:PORT
    worker and server       link, with nodes and parcels; beside it, transfers and chirp
    worker and starter      starter, containers
    worker and its errands  errands
    server and its gateway  bindings
    a DAG's runner and why  dag_account

A new field needs a default, since the two ends may be of different releases. Any other change to
`link` or `starter` needs a new VERSION there.
"""
