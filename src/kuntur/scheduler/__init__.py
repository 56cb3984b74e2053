"""The server's decisions. Nothing here touches a clock, socket, file or database.

Start with `scheduler`, which ties the rest together. It takes in what happened, and gathers in
`changes` what is to be stored and done. Then read `jobs`, `queue`, `matching` and `attempts`.

    The queue   jobs, queue, likeness, workflow_index, records, damage; admission brings jobs in,
                and progress, headcount and batch_index count them
    A job       lifecycle changes its status, and accounting keeps its ad
    Users       actions, removals, pinning, chirp, notification; protection and privacy say what
                they may set and see
    Both sides  fit, culprits, references, booking, rooms, slot_ads and transfer_causes, which
                `machine` uses too

The packages are `matching`, `sharing`, `workers`, `attempts`, `policies`, `gangs` for parallel
jobs, `explain` for `kuntur why`, and `views` for the web page. Long work comes in `slices`.
"""
