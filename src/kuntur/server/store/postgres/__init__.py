"""The queue in PostgreSQL, where several servers may want it and one may have it.

    session     a connection that can be given up on
    election    the lock that says which server is the active one
    database    that server's connection, which is made again whenever it breaks
    copying     from SQLite for a move or a restore, and to it for a backup

Importing any of them needs the extra `kuntur[postgres]`.
"""
