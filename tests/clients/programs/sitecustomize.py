"""Keeps the clients' Python sockets on loopback: left alone, they look for an outside address."""

import socket
import sys


def _refuse_other_addresses(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        source, address = arguments
        # Libraries bind to ::1 to learn whether there is IPv6.
        if source.family != socket.AF_UNIX and address[0] not in ("127.0.0.1", "::1"):
            raise RuntimeError(f"{event} to {address}, which is not loopback")


sys.addaudithook(_refuse_other_addresses)
