"""A gateway for HTCondor's own clients: CEDAR, their wire protocol, in; the HTTP API out.

It is a process of its own beside the server, with a thread for each connection. It learns who a
client is, and from then on is that user's client, so the server's rights, checks and limits apply.
It keeps no state but a connection's uncommitted transaction.

    service                        the process; start here
    wire, ads                      packets, and the values in them
    handshake, visit               who the client is, and its way to the server
    commands                       which are served, and by what
    listing, actions, collector    the commands that take one request
    queue_calls, transaction       the calls of a submit or an edit, up to their commit
    new_clusters, vetting, edits   what that commit checks and sends
"""
