"""A server on the network, as a token describes it."""

from kuntur.host.endpoints import Endpoint


def endpoint_of(token: str) -> Endpoint:
    """Raises a KunturError if the text is not a token."""
    raise NotImplementedError
