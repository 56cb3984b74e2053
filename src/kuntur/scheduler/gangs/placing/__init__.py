"""Find slots for all of a gang's nodes at once. The matchmaker calls this for each waiting gang.

Read `roles` first: it sorts the nodes by the slots that they fit. `packing` seats those in given
room, and the rest differ in what room they give it:

    finding      what is free now
    reserving    what running jobs will leave, which is then kept from others
    displacing   what jobs would leave if the machines' RANK evicted them
    outlook      the empty pool, to tell whether waiting can help
"""
