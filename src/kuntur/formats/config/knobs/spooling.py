"""Knobs of spooled files, and of the size of users' queues."""
