"""A gateway for HTCondor's own clients: CEDAR, their wire protocol, in; the HTTP API out.

It is a process of its own beside the server, with a thread for each connection. It learns who a
client is, and from then on is that user's client, so the server's rights, checks and limits apply.
It keeps no state but a connection's uncommitted transaction.

    wire, ads                          packets, and the values in them
    handshake                          who the client is, and which command it wants
    listing, actions, collector        the commands that take one request
    queue_calls, transaction, vetting  submits and edits
"""
