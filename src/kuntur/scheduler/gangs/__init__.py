"""Parallel jobs: gangs of nodes that start together, pause together and end together."""
