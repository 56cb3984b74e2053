"""Explain parallel jobs. `story` is the way in, and `nodes` has the words for each node.

For one that is idle, `standing` finds what it waits for. `waiting` puts that into words, or
`misfit` if even the empty pool is too small.
"""
