"""A stand-in for one transfer: a request, the time that the files take, and an answer."""

from kuntur.machine.claims import Fetch
from kuntur.model.events import TransferStage
from kuntur.model.transfers import Rename

_TIMEOUT_SECONDS = 15


def output_of(attempt):
    return f"{attempt.job}.{attempt.node}.out"


class Transfer:
    def __init__(self, worker, link, order):
        self._worker, self._link, self._order = worker, link, order
        self._server, self._world = link.server, worker.world
        self._up, self._down = worker.routes[link.server.name]
        self._run = worker.starter.runs.get(order.key)
        self._life = worker.life
        self._is_over = False
        self._server.later(self._up.delay(), self._begin)
        worker.later(_TIMEOUT_SECONDS, self.cancel)

    def cancel(self):
        self._end("it was cancelled, or timed out")

    def _begin(self):
        is_fetch, attempt = isinstance(self._order, Fetch), self._order.terms.attempt
        if self._up.is_blocked():
            return
        if not self._server.is_linked(self._link):
            self._answer("the link is stale")
            return
        attempts = self._server.scheduler.attempts
        job = attempts.current(attempt)
        if job is None or job.attempt.worker != self._link.peer.name:
            self._answer("the attempt is gone" if is_fetch else None)
            return
        if not is_fetch and job.attempt.started_at is None:  # it has overtaken the link
            self._server.later(0.1, self._begin)
            return
        stage = TransferStage.INPUT_STARTED if is_fetch else TransferStage.OUTPUT_STARTED
        attempts.note_transfer(attempt, stage)
        self._server.later(self._world.chance.uniform(0.01, 2), self._finish)

    def _finish(self):
        server, attempt = self._server, self._order.terms.attempt
        if self._up.is_blocked():
            return
        attempts = server.scheduler.attempts
        if isinstance(self._order, Fetch):
            attempts.note_transfer(attempt, TransferStage.INPUT_FINISHED, 100)
        else:
            rename = Rename(f".staged-{self._world.steps}", output_of(attempt))
            server.disk.files[rename.staged] = self._run
            attempts.note_transfer(attempt, TransferStage.OUTPUT_FINISHED, 100)
            attempts.note_outputs(attempt, [rename])
            server.turn()
        if server.life is not None:
            self._answer(None)

    def _answer(self, problem):
        if self._worker.life is self._life and not self._down.is_blocked():
            self._worker.later(self._down.delay(), self._end, problem)

    def _end(self, problem):
        if not self._is_over:
            self._is_over = True
            self._worker.transfer_ended(self._order.key, problem)
