"""The routes that explain jobs."""

from aiohttp import web

from kuntur.model.rights import Right
from kuntur.protocol import api, why
from kuntur.scheduler.explain.forewarning import forewarnings
from kuntur.scheduler.explain.groups import explain
from kuntur.scheduler.privacy import outline
from kuntur.server.access.callers import caller_of, needs
from kuntur.server.access.ownership import Ownership
from kuntur.server.event_logs.notes import with_log_notes
from kuntur.server.mail.delivery import mail_warnings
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
        caller = caller_of(request)
        ownership = Ownership(coordinator, caller)
        await ownership.learn(targets)
        # Explained apart, since jobs with one cause share their evidence.
        own = [target for target in targets if ownership.may_manage(target.cluster)]
        foreign = list(set(targets) - set(own))
        explanations: list[why.Explanation] = []
        if own or not targets:
            user = None if caller.is_administrator else caller.user
            explanations += await coordinator.drive(
                explain(coordinator.scheduler, archive, own, question.states, user=user)
            )
            explanations = [with_log_notes(each, coordinator.logs) for each in explanations]
        if foreign:
            steps = explain(coordinator.scheduler, archive, foreign, question.states)
            explanations += map(outline, await coordinator.drive(steps))
        coordinator.try_commit()  # not `caught_up`: a stuck event log must not silence this
        return answer(explanations)

    @needs(Right.READ)
    async def _warnings(self, request: web.Request) -> web.Response:
        samples = await read_body(request, list[why.Sample])
        own = {each.cluster for each in Ownership(self._coordinator, caller_of(request)).queued()}
        samples = [sample for sample in samples if sample.job.cluster in own]
        steps = forewarnings(self._coordinator.scheduler, samples)
        about_mail = mail_warnings(self._coordinator, samples)
        return answer(about_mail + await self._coordinator.drive(steps))
