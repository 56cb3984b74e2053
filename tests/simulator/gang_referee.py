"""The invariants of gangs: all nodes start or none, and they share one fate."""

from collections import Counter, defaultdict

from kuntur.model.tickets import Who
from simulator.world import require

ALL_OR_NOTHING = "a gang starts whole or not at all"
ONE_FATE = "a gang's nodes share one fate"

_SECONDS_TO_AGREE = 20  # of unbroken contact: the slowest message there and back, and a vacate
_HEAD_START = 6.0  # by which a slow report can misplace a node's end


class GangReferee:
    def __init__(self, servers):
        self._servers = servers
        self._staged = defaultdict(set)
        self._runs = defaultdict(list)  # by attempt
        self._discord = Counter()

    def staged(self, server, attempt):
        self._staged[server.name, attempt.cluster, attempt.number].add(attempt.node)

    def started(self, run):
        key = _key(run.terms.server, run.terms.attempt)
        is_whole = len(self._staged[key]) == run.plan.nodes
        require(is_whole, ALL_OR_NOTHING, "a node starts before all are staged", run.job)
        self._runs[key].append(run)

    def runs_of(self, server, attempt):
        return sorted(self._runs[_key(server.name, attempt)], key=lambda r: r.terms.attempt.node)

    def check_second(self):
        for key, runs in self._runs.items():
            living = [run for run in runs if run.ended_at is None and run.cause is None]
            is_split = len({run.resumed_at is None for run in living}) > 1
            is_bereft = living and any(run.was_struck_down for run in runs)
            server = self._servers[key[0]]
            if (is_split or is_bereft) and all(run.worker.is_in_touch(server) for run in runs):
                self._discord[key] += 1
                what = "run on without another" if is_bereft else "pause while others run"
                is_brief = self._discord[key] < _SECONDS_TO_AGREE
                require(is_brief, ONE_FATE, f"some nodes {what}", runs[0].job)
            else:
                self._discord.pop(key, None)

    def check_ticket(self, server, attempt, ticket, name, plan):
        runs = {run.terms.attempt.node: run for run in self.runs_of(server, attempt)}
        require(len(ticket.nodes) == plan.nodes, ONE_FATE, "a node has no ticket", name)
        for own in ticket.nodes:
            if own.exit is not None:
                is_true = own.node in runs and own.exit == runs[own.node].exit
                require(is_true, ONE_FATE, f"node {own.node} had another exit status", name)
        if ticket.cause.who in (Who.MACHINE, Who.LEASE):
            is_named = ticket.cause.reason.startswith(f"Node {ticket.node} on ")
            require(is_named, ONE_FATE, "its cause names no node", name)

    def check_completion(self, server, attempt, name, plan):
        runs = self.runs_of(server, attempt)
        require(len(runs) == plan.nodes, ALL_OR_NOTHING, "it completed without a node", name)
        for run in runs:
            if plan.waits_for_all:
                require(run.ran_to_its_end, ONE_FATE, "it did not wait for a node", name)
            elif run.was_struck_down:
                is_later = run.ended_at > runs[0].ended_at - _HEAD_START
                require(is_later, ONE_FATE, "it completed though a node had been lost", name)


def _key(server, attempt):
    return server, attempt.cluster, attempt.number
