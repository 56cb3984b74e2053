"""The pilots of one recipe. Each is stored before it is submitted, so a crash loses none."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

from msgspec.structs import replace

from kuntur.formats import words
from kuntur.formats.config import knobs
from kuntur.model.jobs import VacateCode
from kuntur.model.tickets import Blame, Cause, Who
from kuntur.protocol.link import Drain, DrainPace, SlotAdvert
from kuntur.protocol.pilots import SYSTEM_NAMES, Listed, Orders, PilotInfo, Recipe
from kuntur.scheduler.workers.roster import Worker
from kuntur.server.coordinator import Coordinator
from kuntur.server.pilots.book import Book, Pilot, Standing
from kuntur.server.pilots.demand import prospect_of
from kuntur.server.pilots.door import Door
from kuntur.server.pilots.htcondor import HTCondor
from kuntur.server.pilots.slurm import Slurm
from kuntur.server.pilots.system import BatchSystem, Sighting, Trouble

SYSTEMS: dict[str, type[BatchSystem]] = {"slurm": Slurm, "htcondor": HTCondor}
LANDMARK = "landmark"

_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 1800.0
_FASTEST_LOOK, _SLOWEST_LOOK = 1.0, 30.0
_UNSEEN_SECONDS = 5.0  # that a system may take to show a job that it has accepted


class Squadron:
    def __init__(
        self, coordinator: Coordinator, door: Door, folder: Path, name: str, book: Book
    ) -> None:
        self._coordinator, self._door, self._folder = coordinator, door, folder
        self._name, self._book = name, book
        self._system = SYSTEMS[self.recipe.system](self.recipe, folder)
        self._system_name = SYSTEM_NAMES[self.recipe.system]
        self._stirred_at = self._wanted_at = time.monotonic()
        self._looked_at = 0.0
        self._unreachable = ""  # why the latest look failed
        self._wanted_before = 0
        self.is_busy = False
        self._foresee()

    @property
    def standing(self) -> Standing:
        return self._book.standings.all[self._name]

    @property
    def recipe(self) -> Recipe:
        return self.standing.recipe

    @property
    def pilots(self) -> dict[str, Pilot]:
        """By label."""
        return {k: v for k, v in self._book.pilots.all.items() if v.recipe == self._name}

    def room(self) -> int:
        """How many may be on their way."""
        if self.standing.removal:
            return 0
        return max(self.recipe.most - (len(self.pilots) - len(self._coming())), 0)

    def stir(self) -> None:
        self._stirred_at = time.monotonic()

    def joined(self, label: str, worker: Worker) -> None:
        pilot, now = self.pilots[label], time.time()
        if pilot.state != "leaving":
            self._change(label, state="working", worker=worker.name, detail=worker.name)
        if not pilot.worker and (slot := next(iter(worker.slots.values()), None)):
            seen = SlotAdvert(slot.name, slot.kind, slot.ad.to_wire(), slot.capacity)
            lifespan = slot.ad.integer("PilotEndsAt", 0) - int(now)
            self._stand(failures=0, problem="", retry_at=0.0, seen=seen, lifespan=lifespan)
            self._foresee()
        self._change(label, worker=worker.name)

    def remove(self, pace: DrainPace) -> None:
        self._stand(removal=pace)
        self._coordinator.scheduler.foresee(self._name, None)
        self.stir()

    async def round(self, wanted: int) -> None:
        """Raises PoolError if the database fails."""
        if wanted:
            self._wanted_at = time.monotonic()
        # For two rounds, as a job that is about to start here needs no pilot.
        wanted, self._wanted_before = min(wanted, self._wanted_before), wanted
        await self._look_if_due()
        await self._dismiss_needless()
        standing = self.standing
        allowed = min(wanted, 1) if standing.failures else wanted
        while (
            len(self._coming()) < min(allowed, self.room())
            and time.time() >= self.standing.retry_at
        ):
            await self._submit()
        self.tell_news()

    async def cancel_all(self) -> None:
        await asyncio.gather(*map(self._cancel, self.pilots))

    def listed(self) -> Listed:
        attempts, standing = self._coordinator.scheduler.attempts, self.standing
        infos = [
            PilotInfo(label, p.id, p.state, p.detail, len(attempts.on(p.worker)), p.since)
            for label, p in self.pilots.items()
        ]
        recipe = replace(self.recipe, environment={}, settings=[])  # which may hold secrets
        wait = max(standing.retry_at - time.time(), 0)
        problem = standing.problem or self._unreachable
        return Listed(recipe, infos, problem, wait, standing.removal is not None)

    def tell_news(self) -> None:
        """For `kuntur why`."""
        listed, system, news = self.listed(), self._system_name, []
        if listed.problem:
            again = f" The next try is in {words.duration(listed.retry_in)}." * (
                listed.retry_in >= 1
            )
            news.append(f"The pilots `{self._name}` have trouble: {listed.problem}.{again}")
        if queued := [each for each in listed.pilots if each.state in ("submitting", "queued")]:
            first, are = queued[0], words.agree(len(queued), "is", "are")
            news.append(
                f"{words.count(len(queued), 'pilot')} of `{self._name}` {are} waiting in "
                f"{system}'s queue, for {words.duration(time.time() - first.since)} so far"
                + f", as its job {first.id}" * bool(first.id)
                + f". Its reason is {first.detail}" * bool(first.detail)
                + "."
            )
        if running := sum(each.state in ("starting", "working") for each in listed.pilots):
            news.append(f"`{self._name}` has {running:,} running, of {self.recipe.most:,} at most.")
        self.prospect.news = news or [f"A pilot of `{self._name}` is about to go to {system}."]
        self.prospect.is_failing = bool(self.standing.failures) and not any(
            each.state == "working" for each in listed.pilots
        )

    def _foresee(self) -> None:
        standing, config = self.standing, self._coordinator.config.current
        self.prospect = prospect_of(self.recipe, standing.seen, standing.lifespan, config)
        self._coordinator.scheduler.foresee(self._name, None if standing.removal else self.prospect)
        self.tell_news()

    def _coming(self) -> list[str]:
        return [label for label, p in self.pilots.items() if not (p.worker or p.is_cancelled)]

    async def _submit(self) -> None:
        coordinator, config = self._coordinator, self._coordinator.config.at_start
        label = self._book.new_label(self._name)
        token, text = self._door.issue(label, self.recipe)
        self._book.pilots.put(label, Pilot(self._name, token, time.time()))
        await coordinator.committed()
        orders = Orders(
            label,
            self.recipe,
            text,
            not coordinator.is_shared,
            config[knobs.UID_DOMAIN],
            config[knobs.FILESYSTEM_DOMAIN],
            str(self._folder / LANDMARK),
        )
        self.stir()
        try:
            job = await asyncio.to_thread(self._system.submit, label, orders)
        except Trouble as trouble:
            # It may have been taken all the same. The next look finds that out.
            self._change(label, state="leaving", is_cancelled=True, detail="not submitted")
            self._fail(str(trouble))
        else:
            logging.info("pilot %s is %s's job %s", label, self._system_name, job)
            self._change(
                label, id=job, **({} if self.pilots[label].worker else {"state": "queued"})
            )

    async def _look_if_due(self) -> None:
        now = time.monotonic()
        interval = min(max((now - self._stirred_at) / 5, _FASTEST_LOOK), _SLOWEST_LOOK)
        if not (pilots := self.pilots) or now < self._looked_at + interval - 0.2:
            return
        self._looked_at = now
        try:
            ids = {label: pilot.id for label, pilot in pilots.items()}
            sightings = await asyncio.to_thread(self._system.look, ids)
        except Trouble as trouble:
            self._unreachable = str(trouble)
            for label, pilot in pilots.items():
                if pilot.is_cancelled and not pilot.id:  # its token is all that it could use
                    await self._ended(label, Sighting("", "over", "was not submitted"))
            return
        self._unreachable = ""
        for label, pilot in pilots.items():
            if sighting := sightings.get(label):
                await self._sighted(label, sighting)
            elif not pilot.id or time.time() > pilot.since + _UNSEEN_SECONDS:
                await self._ended(label, Sighting(pilot.id, "over", "is gone from its queue"))

    async def _sighted(self, label: str, sighting: Sighting) -> None:
        if (pilot := self.pilots[label]).id != sighting.id:
            self._change(label, id=sighting.id)
        if sighting.state == "over":
            await self._ended(label, sighting)
        elif sighting.state == "stuck":
            await self._cancel(label)
            await self._ended(label, sighting, is_ours=pilot.is_cancelled)
        elif pilot.is_cancelled:
            await self._cancel(label)  # in case the last try did not get through
        elif not pilot.worker:
            state = "queued" if sighting.state == "queued" else "starting"
            self._change(label, state=state, detail=sighting.words)

    async def _ended(self, label: str, sighting: Sighting, is_ours: bool | None = None) -> None:
        pilot = self.pilots[label]
        is_ours = pilot.is_cancelled if is_ours is None else is_ours
        what = f"{self._system_name}'s job {sighting.id or label} {sighting.words}"
        if not (pilot.worker or is_ours):
            said = await asyncio.to_thread(self._system.last_words, label)
            self._fail(f"{what} before its worker joined" + f". It said: {said}" * bool(said))
        if worker := self.pilots[label].worker:
            reason = f"Its pilot was withdrawn: {what}" if is_ours else f"Its pilot is gone: {what}"
            blame = Blame.NOBODY if sighting.is_blameless or is_ours else Blame.UNCLEAR
            cause = Cause(Who.MACHINE, reason, blame, VacateCode.StartdShutdown)
            self._coordinator.scheduler.give_up_on(worker, cause)
        logging.info("pilot %s is over: %s", label, what)
        self._door.revoke(pilot.token)
        self._book.pilots.drop(label)
        await self._coordinator.committed()
        await asyncio.to_thread(self._system.forget, label)

    async def _dismiss_needless(self) -> None:
        scheduler, removal = self._coordinator.scheduler, self.standing.removal
        is_quiet = time.monotonic() > self._wanted_at + self.recipe.idle_seconds
        for label, pilot in self.pilots.items():
            if pilot.is_cancelled:
                continue
            if removal is DrainPace.PEACEFUL and scheduler.attempts.on(pilot.worker):
                if pilot.state != "leaving" and scheduler.drain(
                    pilot.worker, Drain(removal, "its pilots were removed")
                ):
                    self._change(label, state="leaving")
            elif removal or (is_quiet and pilot.state == "queued"):
                await self._cancel(label)

    async def _cancel(self, label: str) -> None:
        if not (pilot := self.pilots[label]).is_cancelled:
            self._change(label, state="leaving", is_cancelled=True)
            self.stir()
        if pilot.id:
            with contextlib.suppress(Trouble):  # as when it has just ended
                await asyncio.to_thread(self._system.cancel, pilot.id)

    def _fail(self, problem: str) -> None:
        """Several that were submitted together count once."""
        standing, now = self.standing, time.time()
        if now < standing.retry_at:
            return
        pause = min(_FIRST_PAUSE * 2 ** min(standing.failures, 20), _LONGEST_PAUSE)
        level = logging.INFO if standing.failures else logging.WARNING
        logging.log(level, "the pilots %s fail to start: %s", self._name, problem)
        problem = problem.removesuffix(".")
        self._stand(failures=standing.failures + 1, problem=problem, retry_at=now + pause)

    def _stand(self, **changes: object) -> None:
        self._book.standings.put(self._name, replace(self.standing, **changes))

    def _change(self, label: str, **changes: object) -> None:
        pilot = self._book.pilots.all[label]
        if (changed := replace(pilot, **changes)) != pilot:
            since = pilot.since if changed.state == pilot.state else time.time()
            self._book.pilots.put(label, replace(changed, since=since))
            self._coordinator.wake()
