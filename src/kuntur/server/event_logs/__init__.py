"""Users' event logs. `delivery` has a `writer` for each owner, which has a `backlog` for
each log. `notes` tells users of one that is behind.
"""
