"""Let callers in."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from kuntur.protocol import api
from kuntur.server.coordinator import Coordinator
from kuntur.server.listening import Listeners
from kuntur.server.part import Part
from kuntur.server.web import guard


class Gate(Part):
    def __init__(self, coordinator: Coordinator, listeners: Listeners) -> None:
        super().__init__(coordinator)
        self._listeners = listeners

    async def open(
        self, routes: list[web.RouteDef], on_use: Callable[[], None]
    ) -> Callable[[], Awaitable[None]]:
        """Serve the routes, and call `on_use` for each answer. Returns how to stop listening."""

        async def note_use(request: web.Request, response: web.StreamResponse) -> None:
            on_use()

        application = web.Application(middlewares=[guard], client_max_size=api.MAX_REQUEST_BYTES)
        application.on_response_prepare.append(note_use)
        application.add_routes(routes)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        site = web.SockSite(runner, self._listeners.local, backlog=1024)
        await site.start()
        return site.stop
