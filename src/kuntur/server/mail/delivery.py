"""Tell users by mail what became of their jobs.

Letters wait in the database, so any number of them cost no memory and outlive the server. One is
deleted when the mail program has taken it; only a crash in between can send it twice.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from sqlalchemy.exc import DBAPIError

from kuntur.classad import ClassAd
from kuntur.errors import KunturError, PoolError
from kuntur.files.lanes import Lane
from kuntur.formats.config import knobs
from kuntur.model.ids import Target
from kuntur.protocol.why import Explanation, Sample
from kuntur.scheduler.changes import Changes
from kuntur.scheduler.explain.groups import explain
from kuntur.scheduler.notification import Letter
from kuntur.server.coordinator import Coordinator
from kuntur.server.mail.program import MailProgram
from kuntur.server.mail.text import compose
from kuntur.server.part import Part
from kuntur.server.store.letters import Unsent

_AT_ONCE = 4
_RETRY_SECONDS = (5, 60, 600, 3600)
_PAUSE_SECONDS = 0.01  # between letters, so that a flood of them takes little of the server
_WARNING_SECONDS = 3600.0


class Mail(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._letters = coordinator.store.letters
        self._program = MailProgram.of(coordinator.config.current)
        self._threads = Lane(_AT_ONCE)
        # The clusters with a letter on its way, which keeps theirs in order.
        self._busy: set[int] = set()
        self._may_have_mail = True
        self._is_stopping = False
        self._warned_at: float | None = None
        coordinator.observers.append(self._committed)

    def configure(self) -> None:
        """Whoever has mended the program wants to see the mail that it failed to send."""
        program = MailProgram.of(self._coordinator.config.current)
        if program != self._program:
            self._program, self._warned_at = program, None
        with contextlib.suppress(DBAPIError):
            self._letters.hasten()

    def tick(self) -> None:
        self._dispatch()

    async def finish(self) -> None:
        """A letter that is on its way when the server stops would be sent again by the next."""
        self._is_stopping = True
        while self._busy:
            await asyncio.sleep(_PAUSE_SECONDS)

    def _committed(self, changes: Changes) -> None:
        if changes.letters:
            self._may_have_mail = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        coordinator = self._coordinator
        if self._is_stopping or coordinator.is_behind:
            return
        with contextlib.suppress(PoolError):  # the database is damaged, which others will tell
            while self._may_have_mail and len(self._busy) < _AT_ONCE:
                if (unsent := self._letters.next(time.time(), self._busy)) is None:
                    self._may_have_mail = not self._letters.is_empty()
                    return
                self._busy.add(unsent.cluster)
                coordinator.background.start(self._deliver(unsent))

    async def _deliver(self, unsent: Unsent) -> None:
        letter = unsent.letter
        if letter is None or (problem := await self._send(letter)) is None:
            await self._record(partial(self._letters.drop, unsent))
        elif unsent.tries < len(_RETRY_SECONDS):
            self._warn(letter, problem)
            later = time.time() + _RETRY_SECONDS[unsent.tries]
            await self._record(partial(self._letters.postpone, unsent, later))
        else:
            logging.info("job %s: giving up on its mail: %s", letter.job, problem)
            await self._record(partial(self._letters.drop, unsent))
        await asyncio.sleep(_PAUSE_SECONDS)
        self._busy.remove(unsent.cluster)
        self._dispatch()

    async def _send(self, letter: Letter) -> str | None:
        """Returns what went wrong, if another try may do better."""
        loop, program = asyncio.get_running_loop(), self._program
        if absence := await loop.run_in_executor(self._threads, program.absence):
            return absence
        why, config = await self._why(letter), self._coordinator.config.current
        try:
            message = compose(
                letter,
                why,
                host=config[knobs.FULL_HOSTNAME],
                domain=config[knobs.EMAIL_DOMAIN],
                signature=config[knobs.EMAIL_SIGNATURE],
            )
        except KunturError as error:
            logging.info("job %s: sending no mail: %s", letter.job, error.cause)
            return None
        problem = await loop.run_in_executor(self._threads, program.send, message)
        if problem is None:
            logging.info("job %s: sent mail to %s", letter.job, ", ".join(message.to))
        return problem

    async def _why(self, letter: Letter) -> Explanation | None:
        coordinator = self._coordinator
        archive, targets = coordinator.store.archive, [Target(*letter.job)]
        steps = explain(coordinator.scheduler, archive, targets, user=letter.user)
        try:
            return next(iter(await coordinator.drive(steps)), None)
        except KunturError:
            return None
        except Exception:
            # The letter is stored, so raising would stop this server and each one after it.
            logging.exception("job %s: cannot explain it in its mail", letter.job)
            return None

    async def _record(self, change: Callable[[], None]) -> None:
        """On a full disk this waits for room, or the letter would go again and again."""
        while True:
            with contextlib.suppress(DBAPIError):
                return change()
            await asyncio.sleep(1)

    def _warn(self, letter: Letter, problem: str) -> None:
        now = time.monotonic()
        if self._warned_at is None or now > self._warned_at + _WARNING_SECONDS:
            self._warned_at = now
            logging.warning(
                "cannot send the mail about job %s: %s. Each mail is tried %d times in an hour or "
                "so, and again at once when the configuration is reloaded",
                letter.job,
                problem,
                len(_RETRY_SECONDS) + 1,
            )


def mail_warnings(coordinator: Coordinator, samples: Sequence[Sample]) -> list[str]:
    """For the submitter of jobs that ask for mail which cannot be sent."""
    clusters = coordinator.scheduler.queue.clusters
    for sample in samples:
        base = clusters[sample.job.cluster].ad if sample.job.cluster in clusters else ClassAd()
        if sample.ad.get("JobNotification", base.get("JobNotification")):
            if absence := MailProgram.of(coordinator.config.current).absence():
                return [f"`notification` asks for mail, but the pool cannot send any: {absence}."]
            break
    return []
