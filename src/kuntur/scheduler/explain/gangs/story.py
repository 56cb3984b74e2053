"""Explain a parallel job. Its procs share one fate, so they share one explanation too."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kuntur.formats import node_files, words
from kuntur.model.kinds import node_count
from kuntur.model.tickets import Exit, Ticket, Who
from kuntur.protocol.why import Finding, NodeReport
from kuntur.scheduler.explain import active, endings, holds
from kuntur.scheduler.explain import tickets as told
from kuntur.scheduler.explain.diagnosis import (
    GIVE_UP,
    Command,
    Diagnosis,
    Remedy,
    capitalized,
    expression_findings,
    in_sentence,
    shortened,
)
from kuntur.scheduler.explain.gangs import nodes
from kuntur.scheduler.gangs.blame import Ending
from kuntur.scheduler.gangs.gang import Stage
from kuntur.scheduler.gangs.nodes import Node
from kuntur.scheduler.jobs import Job, Phase
from kuntur.scheduler.workers.roster import Slot

_SUSPENSIONS_SHOWN = 3
_WAIT_FOR_ALL = Remedy(
    "A parallel job ends when node 0 does. To let every node finish, add:",
    submit_lines=['+ParallelShutdownPolicy = "WAIT_FOR_ALL"'],
)
_STATUS_IS_NODE_0 = Remedy(
    "A parallel job's exit code is node 0's. To have it fail with any node, let node 0 check on "
    "the others, as `kuntur-mpirun` does."
)
_FROM_THE_START = Remedy(
    "When one node is lost, all begin again. Have the program save its work where it can find "
    "it then, or keep off that machine with `requirements`."
)


class GangStory:
    """`procs` are in order, and `tickets` are the first one's, which have every node's in them."""

    def __init__(self, procs: Sequence[Job], tickets: Sequence[Ticket], now: float) -> None:
        self.leader = procs[0]
        self._procs, self._tickets, self._now = procs, tickets, now
        gang = self.leader.cluster.gang
        self.nodes: Sequence[Node] = gang.nodes if gang and self.leader.attempt else ()
        self._stage, self._first = (gang.stage, gang.first) if gang else (None, None)
        self._last = next((each for each in reversed(tickets) if each.nodes), None)
        self._success = Exit(code=self.leader.integer("JobSuccessExitCode", 0, now))
        self.reports: list[NodeReport] = [nodes.of_node(node, now) for node in self.nodes]
        if not self.nodes and self._last:
            self.reports = list(map(nodes.of_ticket, self._last.nodes))

    def waiting(self, found: Diagnosis) -> Diagnosis:
        """`found` says what it waits for."""
        found = found._replace(evidence=[*found.evidence, *self._called_off()])
        if (last := self._last) is None or last.cause.who is Who.REFUSAL:
            return found
        if self._was_released_since(last):
            return found._replace(evidence=[*found.evidence, *self._earlier(last)])
        cause = f"It is to start again, because {nodes.how_it_ended(last)}. {found.cause}"
        if last.node is None:
            cause = f"Its last attempt was stopped: {nodes.how_it_ended(last)}. {found.cause}"
        evidence = [*found.evidence, *self._post_mortem(last)]
        return found._replace(cause=cause, evidence=evidence)

    def present(self) -> Diagnosis:
        if self._first is not None:
            found = self._ending(self._first)
        elif lost := self._in_state("out_of_contact"):
            found = self._out_of_contact(lost)
        elif suspended := self._in_state("suspended"):
            found = self._suspended(suspended)
        else:
            found = self._running() if self._stage is Stage.RUNNING else self._starting()
        evidence = [*found.evidence, nodes.roll_call("Its nodes:", self.reports)]
        evidence += self._earlier(self._last) if self._last else []
        return found._replace(evidence=evidence)

    def succeeded(self) -> Diagnosis:
        if (last := self._last) is None:
            return endings.succeeded(self.leader, [], self._now)
        failed = [each for each in last.nodes if nodes.has_failed(each, self._success)]
        stopped = [each.node or 0 for each in last.nodes if nodes.was_stopped(each)]
        head = last.nodes[0]
        cause = f"{capitalized(nodes.place(head))} {nodes.fate(head)}"
        evidence, remedies = [], []
        if failed:
            first = min(failed, key=lambda each: each.when)
            cause += f", which is the job's, but {nodes.place(first)} {nodes.fate(first)}"
            cause += f", and {words.count(len(failed) - 1, 'more node')} failed" * bool(failed[1:])
            evidence, remedies = self._stderr(first), [_STATUS_IS_NODE_0]
        elif stopped:
            were = words.agree(len(stopped), "was", "were")
            cause += f", and so {nodes.numbers(stopped)} {were} stopped"
            remedies = [_WAIT_FOR_ALL]
        elif last.nodes[1:]:
            cause = f"Each of its {len(last.nodes):,} nodes {nodes.fate(head)}"
        return Diagnosis(f"{cause}.", [*evidence, *self._summing_up(last)], remedies)

    def failed(self) -> Diagnosis:
        if (last := self._last) is None:
            return endings.failed(self.leader, [], self._now)
        first = nodes.first_of(last) or last.nodes[0]
        cause = nodes.how_it_ended(replace(last, node=first.node))
        failed = [each for each in last.nodes if nodes.has_failed(each, self._success)]
        if sooner := [each for each in failed if each.when < first.when]:
            first = min(sooner, key=lambda each: each.when)
            cause += f", after {nodes.place(first)} {nodes.fate(first)}"
        if self._success.code:
            cause += f", where `success_exit_code` is {self._success.code}"
        remedies = endings.failure_remedies(
            self._as_node(first), first.exit or Exit(), first.stderr_tail, self._now
        )
        return Diagnosis(
            f"{capitalized(cause)}.",
            [*self._telling_stderr(first, last), *self._summing_up(last)],
            remedies or [Remedy("Fix the cause, then submit again.")],
        )

    def held(self, slots: Iterable[Slot]) -> Diagnosis:
        last, now = self._last, self._now
        first = nodes.first_of(last) if last and not self.nodes else None
        reason = self.leader.text("HoldReason", now)
        if not (last and first and last.cause.reason in reason):
            found = holds.held(self.leader, () if self.nodes else self._tickets, slots, now)
            ended = self._earlier(last) if last and first else self._roll_call()
            return found._replace(evidence=[*found.evidence, *ended])
        found = holds.held(self._as_node(first), [first], slots, now)
        if preface := reason.partition(last.cause.reason)[0]:  # it may restart no more
            cause = f"{capitalized(nodes.how_it_ended(last))}; {in_sentence(preface.strip())}."
            codes = [each for each in found.evidence if "HoldReasonCode" in each.values]
            evidence = [*self._post_mortem(last), *codes]
            return Diagnosis(cause, evidence, [_FROM_THE_START, *found.remedies])
        cause, evidence = found.cause, [*found.evidence, *self._roll_call()]
        if nodes.was_stopped(first) and told.is_missing_output(first.cause):
            cause = f"Node 0 had finished, so {nodes.how_it_ended(last)}."
            return Diagnosis(cause, evidence, [_WAIT_FOR_ALL, GIVE_UP])
        if not cause.startswith(f"Node {first.node} on "):
            cause = f"{capitalized(nodes.place(first))}: {in_sentence(cause)}."
        return Diagnosis(cause, evidence, found.remedies)

    def removed(self) -> Diagnosis:
        """While it is being stopped, it is as far along as its slowest node."""
        view, left = self._copy(self.leader), self._in_state("out_of_contact") or self.nodes
        view.attempt = next((node.attempt for node in left if node.attempt), None)
        found = endings.removed(view, () if self.nodes else self._tickets, self._now)
        return found._replace(evidence=[*found.evidence, *self._roll_call()])

    def _in_state(self, state: str) -> list[Node]:
        pairs = zip(self.nodes, self.reports, strict=False)
        return [node for node, report in pairs if report.state == state]

    def _place(self, node: Node) -> str:
        return f"node {node.node} on {self.reports[node.node].slot}"

    def _all_nodes(self) -> str:
        return f"its {words.count(len(self.nodes), 'node')}"

    def _starting(self) -> Diagnosis:
        attempts = [node.last for node in self.nodes]
        if self._stage is Stage.RESERVING:
            done, step = sum(bool(each.dynamic_slot) for each in attempts), "a slot"
        elif self._stage is Stage.STAGING:
            done, step = len(self._in_state("staged")), "all inputs"
        else:
            done, step = sum(each.started_at is not None for each in attempts), "started"
        have = words.agree(done, "has", "have")
        cause = f"It is starting: {done:,} of {self._all_nodes()} {have} {step}"
        if slowest := next(iter(self._in_state("starting")), None):
            cause += f", and {self._place(slowest)} {self.reports[slowest.node].text}"
        waited = words.fine_duration(self._now - min(each.offered_at for each in attempts))
        remedy = Remedy("Nothing. No node starts before all are ready, and then all do.")
        return Diagnosis(f"{cause}.", [Finding(f"It was matched {waited} ago.")], [remedy])

    def _running(self) -> Diagnosis:
        attempt, ended = self.leader.attempt, self._in_state("ended")
        assert attempt is not None
        if self.leader.phase is Phase.SUSPENDED:
            cause = f"A user suspended it, and so all of {self._all_nodes()} are paused."
            return Diagnosis(cause, remedies=[active.CONTINUE])
        took = words.fine_duration(self._now - (attempt.started_at or self._now))
        where = nodes.machines(each.machine for each in self.reports)
        cause = f"It has been running for {took}, with {self._all_nodes()} on {where}"
        evidence = []
        if ended:
            have = words.agree(len(ended), "has", "have")
            cause += f", of which {nodes.numbers([node.node for node in ended])} {have} ended"
        tickets = nodes.ended(ended)
        if failed := next((t for t in tickets if nodes.has_failed(t, self._success)), None):
            cause += f"; {nodes.place(failed)} {nodes.fate(failed)}"
            evidence += self._stderr(failed)
        if seconds := attempt.usage.cpu_seconds:
            evidence.append(Finding(f"Its nodes have used {words.fine_duration(seconds)} of CPU."))
        cluster, last = self.leader.id.cluster, len(self.nodes) - 1
        commands = [f"kuntur tail {cluster}"] + [f"kuntur tail --node {last} {cluster}"] * bool(
            last
        )
        remedies = [Remedy("To see a node's output:", commands)] * active.has_output(
            self.leader, self._now
        )
        return Diagnosis(f"{cause}.", evidence, remedies)

    def _suspended(self, suspended: list[Node]) -> Diagnosis:
        changes = {node: node.last.moments[-1] for node in suspended if node.last.moments}
        by_machines = sorted(
            (node for node in changes if changes[node].cause.who is not Who.USER),
            key=lambda node: changes[node].when,
        )
        if not by_machines:
            return self._running()
        first = by_machines[0]
        cause = f"{capitalized(self._place(first))} was suspended"
        cause += ", and the other nodes are paused with it" * bool(self.nodes[1:])
        evidence = [
            finding
            for node in by_machines[:_SUSPENSIONS_SHOWN]
            for finding in expression_findings(
                changes[node].cause.evidence, f"On node {node.node}'s machine, the expression"
            )
        ]
        text = (
            "All nodes go on together when CONTINUE is true wherever one is suspended. To have "
            "the job start again instead:"
        )
        cause += f": {in_sentence(changes[first].cause.reason)}."
        return Diagnosis(cause, evidence, [Remedy(text, [Command("kuntur vacate")])])

    def _ending(self, first: Ending) -> Diagnosis:
        left = words.count(len(self.nodes) - len(self._in_state("ended")), "node")
        why = in_sentence(first.cause.reason)
        if first.node is not None:
            why = f"on {self._place(self.nodes[first.node])}, {why}"
        evidence = expression_findings(first.cause.evidence)
        if lost := self._in_state("out_of_contact"):
            evidence.append(Finding(self._out_of_contact(lost).cause))
        return Diagnosis(f"Its attempt is ending, with {left} still to stop: {why}.", evidence)

    def _out_of_contact(self, lost: list[Node]) -> Diagnosis:
        attempts = {node: node.last for node in lost}
        first = min(attempts, key=lambda node: attempts[node].given_up_at)
        found = active.out_of_contact(Diagnosis(""), attempts[first], self._now)
        who = nodes.numbers([node.node for node in lost])
        since = words.duration(self._now - (attempts[first].lost_at or self._now))
        cause = (
            f"{capitalized(who)} {words.agree(len(lost), 'is', 'are')} out of contact: nothing has "
            f"been heard from {attempts[first].worker} for {since}."
        )
        left = words.duration(attempts[first].given_up_at - self._now)
        lease = (
            f"The lease of node {first.node} ends in {left}. Until then the job may go on. After "
            "that its other nodes are stopped, and it can be tried again."
        )
        return Diagnosis(cause, [Finding(lease)], found.remedies)

    def _called_off(self) -> list[Finding]:
        """Such a start leaves no ticket."""
        gang = self.leader.cluster.gang
        if gang is None or (last := gang.last_withdrawal) is None:
            return []
        where = "" if last.node is None else f" for node {last.node} on {last.slot}"
        why = in_sentence(shortened(last.cause.reason))
        return [
            Finding(f"Its last start was called off{where}: {why}."),
            *expression_findings(last.cause.evidence, "The clause"),
        ]

    def _was_released_since(self, ticket: Ticket) -> bool:
        return any(m.what == "released" and m.when > ticket.offered_at for m in self.leader.moments)

    def _earlier(self, ticket: Ticket) -> list[Finding]:
        how = "was stopped:" if ticket.node is None else "ended when"
        heading = f"Attempt {ticket.attempt} {how} {nodes.how_it_ended(ticket)}."
        return [nodes.roll_call(heading, list(map(nodes.of_ticket, ticket.nodes)))]

    def _post_mortem(self, ticket: Ticket) -> list[Finding]:
        stderr = self._telling_stderr(nodes.first_of(ticket) or ticket.nodes[0], ticket)
        return [
            *expression_findings(ticket.cause.evidence),
            *(each for each in stderr if each.tail),
            *self._roll_call(),
        ]

    def _summing_up(self, ticket: Ticket) -> list[Finding]:
        earlier = [each for each in self._tickets if each.nodes and each is not ticket]
        return [
            *self._roll_call(),
            *told.run_findings(self.leader, ticket),
            *(self._earlier(earlier[-1]) if earlier else []),
            *endings.aftermath(self.leader, self._now),
        ]

    def _roll_call(self) -> list[Finding]:
        heading = (
            "Its nodes:"
            if self.nodes or not self._last
            else f"The nodes of attempt {self._last.attempt}:"
        )
        return [nodes.roll_call(heading, self.reports)] * bool(self.reports)

    def _stderr(self, own: Ticket) -> list[Finding]:
        return told.stderr_findings(self._as_node(own), own, self._now)

    def _telling_stderr(self, first: Ticket, whole: Ticket) -> list[Finding]:
        """Under MPI, what any rank writes comes out at node 0."""
        speaker = next((t for t in (first, whole.nodes[0]) if t.stderr_tail.strip()), first)
        return self._stderr(speaker)

    def _as_node(self, own: Ticket) -> Job:
        """Its proc, with the names of that node's files."""
        number, first, ads, owner = own.node or 0, 0, [], self.leader
        for proc in self._procs:
            if first <= number:
                owner = proc
                ads.append(node_files.as_node(proc.ad, first))
            first += node_count(proc.ad)
        if number != owner.integer("FirstNode", 0, self._now):
            ads.append(node_files.as_node(owner.ad, number))
        node_files.share_out(ads)  # each proc's first node stands for the rest
        view = self._copy(owner)
        view.ad = ads[-1]
        return view

    def _copy(self, proc: Job) -> Job:
        view = Job(proc.cluster, proc.id.proc, proc.ad, proc.state())
        view.phase = proc.phase
        return view
