"""Knobs of who may do what in a shared pool."""
