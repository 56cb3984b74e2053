"""Work that must run as a job's user, in a process of its own: fetching URLs, running plugins."""

import socket


def serve(connection: socket.socket) -> None:
    """Do what is asked on the connection. The process ends when this returns."""
    raise NotImplementedError


def start_own() -> socket.socket:
    """`Access.errand` for this process's own user."""
    raise NotImplementedError
