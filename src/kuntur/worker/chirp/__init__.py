"""Chirp, by which a running job reaches its ad, its event log and its owner's files.

`proxy` accepts a job's connections, and gives each a `session`. That reads requests from the
`wire`, keeps open files in `descriptors`, and asks the server through the attempt's `relay`.
"""
