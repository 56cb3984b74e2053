"""The starter process: it owns the jobs' processes, and outlives the worker.

Start at `service`, which passes the worker's orders to the `supervisor`. The rest, by subject:

    itself     loop, outbox, runs, journal
    starting   furnishing, spawn, user_paths, spawn_failures, exec_advice, containers
    accounts   rights, guest_names
    processes  family, processes, children, casualties, cgroups
    limits     monitor, meter, disk, causes
    sandboxes  cleanup, spares
    for jobs   shells, chirp_port

It imports little, since a small process spawns faster.
"""
