"""The worker process: the I/O around `kuntur.machine`, which makes the decisions.

Start at `service`, which feeds the machine and carries out its orders. The rest, by subject:

    links        server_link, starter_link, dialling, connecting, doors
    itself       posts, saved_state
    the machine  discovery, slot_specs, inventory, nvidia, runtimes, programs, vitals, network
    accounts     accounts, guests, job_files, execute, toolbox
    for jobs     transfers, chirp, shells, peeks
    as a pilot   pilot, grants, allotment
"""
