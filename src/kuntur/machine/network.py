"""What the nodes of parallel jobs need of the machine's network."""

from kuntur.protocol.nodes import Whereabouts

PORTS = range(20000, 32768)  # below those that Linux gives to outgoing connections


class Network:
    """That of a machine on its own, where only gangs use ports. The worker's knows better."""

    def __init__(self) -> None:
        self._ports: set[int] = set()

    def whereabouts(self, server: str) -> Whereabouts:
        """Raises a KunturError if the machine has no address that it may use."""
        return Whereabouts()

    def interface_of(self, address: str) -> str | None:
        return None

    def take_port(self) -> int:
        """One that is free, and no other gang's. Raises a KunturError if there is none."""
        port = next(port for port in PORTS if port not in self._ports)
        self.keep_port(port)
        return port

    def keep_port(self, port: int) -> None:
        """One that an earlier worker took."""
        self._ports.add(port)

    def release_port(self, port: int) -> None:
        self._ports.discard(port)
