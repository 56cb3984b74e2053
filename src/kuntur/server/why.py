"""The routes that explain jobs."""

from aiohttp import web

from kuntur.model.rights import Right
from kuntur.protocol import api, why
from kuntur.scheduler.explain.forewarning import forewarnings
from kuntur.scheduler.explain.groups import explain
from kuntur.server.callers import needs
from kuntur.server.part import Part
from kuntur.server.web import answer, read_body, targets_of


class WhyRoutes(Part):
    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f"{api.PREFIX}/jobs/why", self._why),
            web.post(f"{api.PREFIX}/jobs/warnings", self._warnings),
        ]

    @needs(Right.READ)
    async def _why(self, request: web.Request) -> web.Response:
        question, coordinator = await read_body(request, why.Question), self._coordinator
        targets, archive = targets_of(question.jobs), coordinator.store.archive
        explanations = await coordinator.drive(
            explain(coordinator.scheduler, archive, targets, question.states)
        )
        coordinator.commit_now()  # not `committed`: a stuck event log must not silence this
        return answer(explanations)

    @needs(Right.READ)
    async def _warnings(self, request: web.Request) -> web.Response:
        samples = await read_body(request, list[why.Sample])
        steps = forewarnings(self._coordinator.scheduler, samples)
        return answer(await self._coordinator.drive(steps))
