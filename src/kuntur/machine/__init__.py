"""The worker's decisions. Nothing here touches a clock, socket, file or database.

Start with `machine`, which takes in what the servers and the starter say, and gathers in an
`outbox` what is to be done. Each attempt is one of the `claims`: `intake` accepts it, and `custody`
sees it through. `settings` is what the worker gives it all to work with.

    Servers       peers, with the slots as each sees them; turns, if there are several
    Room          ledger; anteroom, for offers that come ahead of theirs
    A launch      launch, identities, containers, tooling; for a gang, network and rendezvous
    Running       policy, expressions, drains; reconciling, when the worker or the starter is new
    Its end       uploads
"""
