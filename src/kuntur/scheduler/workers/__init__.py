"""The server's view of its workers. Start with `contacts`, their links, and the `roster`.

`names` tells them apart, `vetting` checks what they say, and `health` sets aside one that fails
job after job. `rivals` asks for turns on those that other servers use too, and `slot_listing` is
what `kuntur status` shows.
"""
