"""Knobs of the server and the worker."""
