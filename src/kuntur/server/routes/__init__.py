"""The routes by which clients submit, list, change and look into jobs and machines.

Each topic is a `Part`. `reservations` serves `submissions`, and `search_pages` the listings.
`openapi` describes these routes and those of the other packages.
"""
