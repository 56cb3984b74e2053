"""A whole pool on a made-up clock: the real cores of two servers and many workers, under faults.

A seed decides everything. Only what does I/O is a stand-in: the network, the database, the
transfers and the starter. `python -m simulator FIRST COUNT`, in tests/, runs any number of seeds.
"""
