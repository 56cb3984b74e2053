"""Each try at a job, from its offer to its ticket. Start with `attempts`.

`offers` tells the worker, ahead of the room if `brevity` allows, and `match_log` notes the answer.
`milestones` and `leases` follow the attempt. `outcomes` decides what comes next, which may be the
`growth` of a request.
"""
