"""Chirp, by which a running job reaches its ad, its event log and its owner's files."""
