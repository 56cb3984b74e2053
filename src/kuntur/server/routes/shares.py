"""The settings of fair share, and the routes of `kuntur users`."""

import logging

from aiohttp import web

from kuntur.formats.config.sharing import sharing_rules
from kuntur.model.rights import Right
from kuntur.protocol import api, users
from kuntur.scheduler.sharing.adjustments import adjust
from kuntur.scheduler.sharing.census import census
from kuntur.server.access.callers import caller_of, needs
from kuntur.server.part import Part
from kuntur.server.web import answer, read_body


class ShareRoutes(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(api.PREFIX + users.ROUTE, self._shares),
            web.post(api.PREFIX + users.ROUTE, self._adjust),
        ]

    def configure(self) -> None:
        coordinator = self._coordinator
        rules, scheduler = sharing_rules(coordinator.config.current), coordinator.scheduler
        domain = scheduler.identity.uid_domain
        scheduler.shares.configure(rules, domain, is_shared=coordinator.is_shared)

    @needs(Right.READ)
    async def _shares(self, request: web.Request) -> web.Response:
        found = await self._coordinator.drive(census(self._coordinator.scheduler))
        self._coordinator.try_commit()
        return answer(found)

    @needs(Right.ADMINISTRATOR)
    async def _adjust(self, request: web.Request) -> web.Response:
        adjustment = await read_body(request, users.Adjustment)
        self._coordinator.check_database()
        adjusted = adjust(self._coordinator.scheduler, adjustment)
        logging.info("%s changed shares: %.1000r", caller_of(request).user, adjustment)
        self._coordinator.wake()
        await self._coordinator.committed()
        return answer(adjusted)
