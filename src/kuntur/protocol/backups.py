"""A backup is a tar archive whose names are relative to the pool's home."""

ROUTE = "/pool/backup"
QUEUE_MEMBER = "spool/queue.restored"
"""The last member. Under this name a server that starts takes it for its queue."""
