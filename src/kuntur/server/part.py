"""One concern of the server, with its routes, its settings and its chores."""

from aiohttp import web

from kuntur.server.coordinator import Coordinator


class Part:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def routes(self) -> list[web.RouteDef]:
        return []

    def configure(self) -> None:
        """Take up `coordinator.config`: before the first turn, and after each change."""

    def tick(self) -> None:
        """Called each second."""

    async def finish(self) -> None:
        """Called as the server stops, which waits a few seconds at most."""
