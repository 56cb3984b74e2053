"""Knobs of the links between workers and servers."""
