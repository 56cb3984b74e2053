"""The routes that list the pool's machines and drain them."""

import asyncio
import logging
import re

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.model.rights import Right
from kuntur.protocol import api, draining, link
from kuntur.server.access.callers import needs
from kuntur.server.part import Part
from kuntur.server.routes.search_pages import array_in_pieces
from kuntur.server.web import LONGEST_REASON, answer, read_body

_SLOT_PREFIX = re.compile(r"^slot[\d_]+@", re.IGNORECASE)


class MachineRoutes(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{api.PREFIX}/slots", self._slots),
            web.post(api.PREFIX + draining.ROUTE, self._drain),
        ]

    @needs(Right.READ)
    async def _slots(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        for piece in array_in_pieces(self._coordinator.scheduler.slot_ads()):
            await self._coordinator.caught_up()
            await response.prepare(request)
            await response.write(piece)
            await asyncio.sleep(0)
        return response

    @needs(Right.ADMINISTRATOR)
    async def _drain(self, request: web.Request) -> web.Response:
        drain = await read_body(request, draining.Drain)
        if len(drain.reason) > LONGEST_REASON:
            raise PoolError(f"a reason may have {LONGEST_REASON} characters")
        self._coordinator.check_database()
        scheduler = self._coordinator.scheduler
        # As in HTCondor, a slot's name stands for its whole machine.
        name = drain.machine and _SLOT_PREFIX.sub("", drain.machine)
        machines = scheduler.drain(name, link.Drain(drain.pace, drain.reason, drain.resume))
        if not machines:
            named = "" if drain.machine is None else f" named {drain.machine}"
            raise PoolError(f"no machine{named} is connected", remedy="See `kuntur status`.")
        logging.info("drain of %s: %s", ", ".join(machines), drain.pace or "cancelled")
        jobs = sum(
            "Cpus" in attempt.granted
            for machine in machines
            for attempt in scheduler.attempts.on(machine).values()
        )
        await self._coordinator.committed()
        return answer(draining.Drained(machines, jobs))
