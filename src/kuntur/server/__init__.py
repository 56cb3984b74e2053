"""The server process: storage, the HTTP API and workers' links around `scheduler`.

Start with `service`, which puts it together, and `coordinator`, which commits what the scheduler
decides and only then tells anyone. Most other concerns are a `Part`, with routes, settings and
chores of its own.

    startup/, store/                     getting to the queue, and the database that holds it
    access/                              who gets in, and with which rights
    routes/, web, page/                  the HTTP API, what all routes share, and the web page
    worker_links, lifelines, match_log   the workers' links
    companion, pilots/                   the workers that the server sends for
    transfers/, spool/, user_files       jobs' files, and the way to them as their owners
    event_logs/, mail/, job_log          telling users, and the server's own log
    upkeep, backups, garbage             chores
    bindings                             the gateway for HTCondor's clients
"""
