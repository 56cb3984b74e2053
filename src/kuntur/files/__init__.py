"""Reading, writing and streaming users' files, for the server, the worker and the client.

Start at `access`, the one way to a user's paths, and `stream`, the format in which files travel.

    as another account  broker, broker_process, broker_messages, helper, operations, kernel
    threads             lanes, convoy
    inputs              offering, cache, sandbox, receiving
    outputs             screening, outputs, manifests, modes, checkpoints, syncing
    while a job runs    appending, growing, peeking, remote_files
    spooled jobs        spool, mirror, quota, uploads
    URLs and plugins    errands, web
"""
