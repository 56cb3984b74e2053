"""Take each gang through its attempts: all of its nodes start or none, and they share one fate.

    RESERVING -> STAGING -> LAUNCHING -> RUNNING        any of those -> ENDING

`Attempts` deals with each node's worker, as it does for any job. Here a gang is reviewed after any
of its procs or nodes has changed. A review goes by how things stand and not by what was said, so
neither a repeated message nor a new server needs a case of its own, and it costs as much as the
nodes that changed. Only a step of the whole gang goes through all of them.
"""

import secrets
from collections.abc import Callable

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.errors import KunturError
from kuntur.formats.node_files import share_out
from kuntur.model.jobs import Status, VacateCode
from kuntur.model.tickets import Blame, Cause, Moment, Ticket, Who
from kuntur.protocol import link
from kuntur.protocol.nodes import Member, addresses
from kuntur.scheduler.attempts.attempts import Attempts
from kuntur.scheduler.damage import set_aside
from kuntur.scheduler.gangs import blame, checks, summary
from kuntur.scheduler.gangs.blame import Ending, Kind
from kuntur.scheduler.gangs.endings import Endings
from kuntur.scheduler.gangs.gang import Gang, GangState, Stage
from kuntur.scheduler.gangs.nodes import Node, numbered, varying
from kuntur.scheduler.gangs.storing import Storage
from kuntur.scheduler.gangs.summary import Summary, attempt_of
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.lifecycle import Lifecycle
from kuntur.scheduler.matching.matchmaker import Match, Matchmaker
from kuntur.scheduler.queue import Queue
from kuntur.scheduler.workers.roster import Roster

RESERVING_SECONDS = 10.0
ABSENCE_SECONDS = 60.0  # that the others wait for a node whose worker goes away before the start
LINGER_SECONDS, LAST_SECONDS = 2.0, 10.0  # after node 0's exit: until the signal, and the kill
_OFFERS_PER_SECOND = 50
_WORKERS_MARGIN_SECONDS = 120.0

_FINISHED = Cause(Who.GANG, "The node was stopped because node 0 had exited")
_UNANSWERED = Cause(Who.MACHINE, "The worker did not answer the offer in time")
_RESTARTED = Cause(Who.MACHINE, "The server restarted before every node had its slot")


class Gangs:
    def __init__(
        self,
        queue: Queue,
        roster: Roster,
        matchmaker: Matchmaker,
        lifecycle: Lifecycle,
        attempts: Attempts,
        may_start: Callable[[Job], bool],
    ) -> None:
        self.max_restarts = 5
        self.start_seconds = 3600.0
        self._queue = queue
        self._roster = roster
        self._matchmaker = matchmaker
        self._lifecycle = lifecycle
        self._attempts = attempts
        self._may_start = may_start
        self._summary = Summary(queue, lifecycle)
        self._endings = Endings(queue, lifecycle, attempts.outcomes)
        self._storage = Storage(queue)
        self._starting: dict[Gang, None] = {}  # those that have a deadline

    def configure(self, max_restarts: int, start_seconds: float) -> None:
        self.max_restarts = max_restarts
        if start_seconds != self.start_seconds:
            self.start_seconds = start_seconds
            for gang in list(self._starting):
                self._set_deadline(gang)

    def resume(self) -> None:
        """Take up what an earlier server left."""
        gangs = [cluster.gang for cluster in self._queue.clusters.values() if cluster.gang]
        for gang in gangs:
            self._resume(gang)
        self._storage.drop_leftovers(gangs)

    def forget(self, gang: Gang) -> None:
        self._storage.drop_state(gang)

    def start(self, matches: list[Match]) -> None:
        """Offer each node the slot that was found for it."""
        gang, now = matches[0].job.cluster.gang, self._queue.now
        assert gang is not None
        if not all(map(self._may_start, gang.procs)):
            return
        nodes = self._make_nodes(gang)
        matches = [match._replace(job=node) for match, node in zip(matches, nodes, strict=True)]
        try:
            share_out(node.ad for node in nodes)
            expansions = [self._attempts.offers.expand_macros(match) for match in matches]
        except KunturError as error:
            self._lifecycle.hold(gang.leader, Cause(Who.SETUP, error.cause, Blame.JOB))
            return
        sizes = [part.size for part in gang.parts()]
        gang.state.sizes, gang.state.waits_for_all = sizes, checks.waits_for_all(gang, now)
        for node, match, expanded in zip(nodes, matches, expansions, strict=True):
            gang.add(node)
            node.last = self._attempts.place(match, expanded)
        everyone = range(len(nodes))
        gang.living, gang.unready, gang.unstarted = set(everyone), set(everyone), set(everyone)
        for job, own in gang.nodes_of.items():
            job.attempt = summary.sum_up(own)
            job.attempts = job.attempt.number
            job.ad["FirstNode"] = own[0].node
            gang.cluster.attempts += 1
            self._queue.changed(job)
        summary.tell_hosts(gang)
        self._enter(gang, Stage.RESERVING)
        for match in sorted(matches, key=lambda match: match.order):
            self._attempts.offers.send(match.slot.worker, match.job, attempt_of(match.job))

    def review(self) -> None:
        """To be called before any changes are committed."""
        stirred = self._queue.stirred_gangs
        while stirred:
            gang = next(iter(stirred))
            if gang.stage is not None:
                self._review(gang)
            del stirred[gang]
            if gang.news:
                stirred[gang] = None
            elif gang.stage is None and gang.cluster.jobs:
                self._line_up(gang)

    def tick(self) -> None:
        self.review()
        for gang in list(self._starting):
            if self._attempts.steady > gang.due:
                self._give_up(gang)
            elif gang.stage is Stage.STAGING:
                self._check_absences(gang)

    def _make_nodes(self, gang: Gang) -> list[Node]:
        leader, size, nodes = gang.leader, gang.size, list[Node]()
        number = max(job.attempts for job in gang.procs)
        # HTCondor's scripts tell one attempt's files from another's by this.
        last = leader.integer("JobCurrentStartDate", 0, self._queue.now)
        stamp = int(self._queue.now) + (last == int(self._queue.now))
        for job, first, count in gang.parts():
            attributes = varying(job.ad)
            for index in range(first, first + count):
                ad = ClassAd(numbered(attributes, index), base=job.ad)
                ad.update(Node=index, EnteredCurrentStatus=stamp, CurrentHosts=size)
                nodes.append(Node(gang, job, index, ad, number))
        return nodes

    def _line_up(self, gang: Gang) -> None:
        """A change in any proc may have changed what the gang needs."""
        leader, now = gang.leader, self._queue.now
        self._queue.idle.remove(leader)
        if not gang.is_ready():
            procs = gang.procs
            held = next((job for job in procs if job.status is Status.HELD), None)
            if held and any(job.status is Status.IDLE for job in procs):  # it was submitted so
                self._lifecycle.share_hold(held)
        elif problem := checks.problem(gang, now):
            self._lifecycle.hold(leader, problem)
        elif checks.is_noop(leader, now):
            for job in gang.procs:
                self._attempts.outcomes.skip(job)
        else:
            self._queue.idle.add(leader, leader.integer("JobPrio", 0, now))
            if gang.is_backing_off:
                self._back_off(gang)
        gang.is_backing_off = False

    def _back_off(self, gang: Gang) -> None:
        if gang.last_withdrawal and gang.last_withdrawal.what == "outbid":
            self._matchmaker.outbid(gang.leader)
        else:
            gang.leader.refusals += 1
            self._matchmaker.back_off(gang.leader, self._attempts.steady)

    def _review(self, gang: Gang) -> None:
        news, gang.news = gang.news, {}
        if (stop := attempt_of(gang.leader).stop) and gang.state.order is None:
            self._order(gang, None, stop.cause)
        for node in news:
            self._take_note(node)
        if gang.withdrawal is not None and gang.first is None:
            self._withdraw(gang, gang.withdrawal)
            return
        if gang.first is None:
            self._advance(gang)
        elif gang.stage is not Stage.ENDING or (gang.doom and not gang.is_doomed):
            self._begin_to_end(gang)
        else:
            for node in news:
                self._stop(node)
        self._hold_together(gang)
        if not gang.living:
            self._endings.conclude(gang, self.max_restarts)
            self._leave(gang, None)
        elif gang.stage is not Stage.RESERVING:
            for node in news:
                self._storage.put_node(node)

    def _take_note(self, node: Node) -> None:
        gang = node.gang
        if node.attempt is None and node.ticket is None:
            return  # it was not taken, so the gang has a withdrawal
        self._summary.take_note(node)
        if gang.stage is Stage.STAGING and node.staged is None:
            gang.unready.add(node.node)
        elif node.last.dynamic_slot is not None:
            gang.unready.discard(node.node)
        if ending := blame.of_node(node):
            self._consider(gang, ending)

    def _consider(self, gang: Gang, ending: Ending) -> None:
        first = gang.first
        if first is None or ending.place() < first.place():
            gang.first = ending
        if ending.kind is not Kind.EXIT and gang.doom is None:
            gang.doom = ending

    def _order(self, gang: Gang, node: int | None, cause: Cause) -> None:
        gang.state.order = Moment(self._queue.now, "ended", cause, node)
        self._storage.put_state(gang)
        self._consider(gang, blame.of_order(gang.state.order))
        self._queue.stirred_gangs[gang] = None

    def _advance(self, gang: Gang) -> None:
        if gang.stage is Stage.RESERVING and not gang.unready:
            self._confirm(gang)
        elif gang.stage is Stage.STAGING and not gang.unready:
            self._go(gang)
        elif gang.stage is Stage.LAUNCHING and not gang.unstarted:
            self._enter(gang, Stage.RUNNING)

    def _confirm(self, gang: Gang) -> None:
        self._summary.claimed(gang)
        self._enter(gang, Stage.STAGING)
        gang.unready = set(gang.living)
        for node in gang.nodes:
            node.last.is_tentative = False
            self._lifecycle.tell_worker(node, link.Confirm(node.attempt_id()))
            self._queue.changed(node)

    def _go(self, gang: Gang) -> None:
        staged = [node.staged for node in gang.nodes if node.staged]
        found = addresses([each.whereabouts for each in staged])
        members = [
            Member(address, node.last.granted.get("Cpus", 1), node.last.worker)
            for node, address in zip(gang.nodes, found, strict=True)
        ]
        gang.go = link.Go(gang.leader.attempt_id(), members, staged[0].port, secrets.token_hex(32))
        self._storage.put_go(gang, gang.go)
        self._enter(gang, Stage.LAUNCHING)
        for node in gang.nodes:
            self._lifecycle.tell_worker(node, replace(gang.go, attempt=node.attempt_id()))

    def _hold_together(self, gang: Gang) -> None:
        is_held = bool(gang.suspended) and gang.stage is not Stage.ENDING
        if is_held != gang.is_held:
            gang.is_held = is_held
            for number in sorted(gang.living):
                node = gang.nodes[number]
                order = link.Hold(node.attempt_id(), is_held, self._roster.next_serial())
                self._lifecycle.tell_worker(node, order)
        self._summary.show_suspension(gang)

    def _begin_to_end(self, gang: Gang) -> None:
        gang.is_doomed = gang.doom is not None
        self._enter(gang, Stage.ENDING)
        self._hold_together(gang)
        if gang.is_doomed:
            self._summary.show_doom(gang)
        for node in gang.nodes:
            self._stop(node)

    def _stop(self, node: Node) -> None:
        gang, attempt, now = node.gang, node.last, self._queue.now
        doom = gang.doom
        if doom is not None and not gang.state.has_launched:
            if not (node.ticket or attempt.ticket):  # it cannot be running, so nothing is awaited
                self._attempts.withdraw_node(node)
                node.ticket = Ticket(
                    _stopped_by(doom),
                    when=max(now, attempt.offered_at),
                    worker=attempt.worker,
                    attempt=attempt.number,
                    slot=node.slot,
                    offered_at=attempt.offered_at,
                )
                attempt.stop = self._lifecycle.stop_order(node, node.ticket.cause)
                self._queue.changed(node)
        elif node.attempt is None or attempt.ticket or attempt.stop:
            pass
        elif doom is not None:
            if doom.node != node.node or doom.kind is not Kind.LOSS:  # which its machine is ending
                self._lifecycle.order(node, self._lifecycle.stop_order(node, _stopped_by(doom)))
                self._queue.changed(node)
        elif attempt.started_at is not None:  # or the job could succeed without one of its nodes
            stop = self._lifecycle.stop_order(node, _FINISHED)
            grace = LAST_SECONDS if stop.grace is None else stop.grace
            self._lifecycle.order(node, replace(stop, grace=grace, linger=LINGER_SECONDS))
            self._queue.changed(node)

    def _give_up(self, gang: Gang) -> None:
        """The present step has taken too long."""
        now, limit = self._queue.now, f"{self.start_seconds:.0f} s (PARALLEL_START_TIMEOUT)"
        del self._starting[gang]
        if gang.stage is Stage.RESERVING:
            node = gang.nodes[min(gang.unready)]
            gang.withdrawal = Moment(now, "unanswered", _UNANSWERED, node.node, node.slot)
            self._queue.stirred_gangs[gang] = None
        elif gang.stage is Stage.STAGING:
            self._late(gang, min(gang.unready), f"It did not get its inputs within {limit}")
        elif gang.unstarted and gang.doom is None:
            self._late(gang, min(gang.unstarted), f"Its program did not start within {limit}")

    def _check_absences(self, gang: Gang) -> None:
        for number in sorted(gang.away):
            if self._attempts.leases.silence(gang.nodes[number].last.worker) > ABSENCE_SECONDS:
                self._late(gang, number, "Its worker went away before the start")
                return

    def _late(self, gang: Gang, node: int, reason: str) -> None:
        cause = Cause(Who.MACHINE, reason, Blame.UNCLEAR, VacateCode.JobNotStarted)
        self._order(gang, node, cause)

    def _withdraw(self, gang: Gang, why: Moment) -> None:
        """As if the gang had never been matched."""
        for node in gang.nodes:
            self._attempts.withdraw_node(node)
        for job in gang.procs:
            job.attempt = None
            job.attempts -= 1
            gang.cluster.attempts -= 1
            self._queue.changed(job)
        self._leave(gang, why)
        gang.is_backing_off = why.node is not None

    def _leave(self, gang: Gang, withdrawal: Moment | None) -> None:
        self._storage.drop_attempt(gang)
        self._starting.pop(gang, None)
        gang.clear()
        gang.state = GangState(last_withdrawal=withdrawal)
        if withdrawal is None:
            self._storage.drop_state(gang)
        else:
            self._storage.put_state(gang)

    def _enter(self, gang: Gang, stage: Stage) -> None:
        gang.state.stage = stage
        gang.state.has_launched |= stage is Stage.LAUNCHING
        if stage is Stage.STAGING:
            gang.state.last_withdrawal = None
        self._storage.put_state(gang)
        self._set_deadline(gang)

    def _set_deadline(self, gang: Gang) -> None:
        now, seconds = self._queue.now, self.start_seconds
        gang.wait = min(seconds + RESERVING_SECONDS + _WORKERS_MARGIN_SECONDS, 2**31)
        if gang.stage is Stage.RESERVING:
            seconds = RESERVING_SECONDS + len(gang.nodes) / _OFFERS_PER_SECOND
        elif gang.stage is Stage.STAGING:
            seconds += max(now, *(job.integer("DeferralTime", 0, now) for job in gang.procs)) - now
        elif gang.stage is Stage.RUNNING or not gang.unstarted or gang.is_doomed:
            self._starting.pop(gang, None)
            return
        gang.due = self._attempts.steady + seconds
        self._starting[gang] = None

    def _resume(self, gang: Gang) -> None:
        damage = self._storage.restore(gang)
        if gang.stage is None:
            return
        gang.cluster.attempts += len(gang.procs)
        if not gang.nodes:
            self._withdraw(gang, Moment(self._queue.now, "withdrawn", _RESTARTED))
        else:
            gang.is_held = bool(gang.suspended) and gang.stage is not Stage.ENDING
            self._set_deadline(gang)
            if gang.state.order is not None:
                self._consider(gang, blame.of_order(gang.state.order))
            for node in gang.nodes:
                if node.attempt is not None:
                    self._attempts.resume(node, node.attempt)
        self._queue.stirred_gangs[gang] = None
        if damage is not None:
            notice = f"cluster {gang.cluster.id}: a stored record is damaged: {damage}"
            self._queue.changes.notices.append((True, f"{notice}. Its nodes are being stopped"))
            if gang.leader.status is not Status.REMOVED:
                self._lifecycle.hold(gang.leader, set_aside(damage))


def _stopped_by(ending: Ending) -> Cause:
    if ending.kind is Kind.ORDER:
        return ending.cause
    reason = f"The node was stopped because node {ending.node} had ended the attempt"
    return Cause(Who.GANG, reason, hold_code=VacateCode.JobShouldRequeue)
