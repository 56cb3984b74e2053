"""Knobs of the server's own account and its helpers."""
