"""One machine's nodes, with the test in the place of their server and their starter."""

import itertools

import pytest
from support.simulation import DEFAULT_JOB

from kuntur.classad import ClassAd, parse
from kuntur.machine.claims import Fetch, Send
from kuntur.machine.machine import Machine
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity, SlotKind
from kuntur.model.tickets import Cause, Exit, Who
from kuntur.protocol import link, starter
from kuntur.protocol.nodes import Member, Place

NODE = AttemptId(1, 0, 1, 0)
GO = link.Go(NODE, [Member("fd77::1", 1, "a"), Member("fd77::2", 4, "b")], 20001, "s" * 32)
FINISHED = Cause(Who.GANG, "Node 0 has finished")
JOB = DEFAULT_JOB | {"ClusterId": 1, "ProcId": 0, "JobUniverse": 11}


class Bench:
    def __init__(self, **policy):
        capacity = {"Cpus": 1, "Memory": 1024, "Disk": 4096}
        ad = ClassAd({"Name": "slot1@a", "Machine": "a", "Requirements": True} | capacity)
        rules = ClassAd({knob: parse(text) for knob, text in policy.items()})
        slot = SlotSpec("slot1@a", SlotKind.PARTITIONABLE, ad, capacity, rules)
        self.settings = Settings("a", "<a>", (slot,), "/execute", 10, {}, (), 1)
        self.clock, self.serials = 1, itertools.count(1)
        self.launch = self.pause = self.stop = None
        self.heard, self.transfers = [], []
        self.restart()

    def restart(self, known=Activity.BUSY, **job):
        self.machine = Machine(self.settings)
        self.machine.set_time(self.clock, self.clock)
        held = []
        if self.launch:
            key, note = self.launch.key, self.launch.note
            held = [starter.Holding(key, note, 1, None, self.pause.paused, self.pause.note)]
        self.machine.from_starter(starter.Holdings(starter.VERSION, held))
        self.connect()
        if held:
            self.say(link.Describe(NODE, ClassAd(job).to_wire(), known))

    def connect(self):
        now = self.machine.hello("server").sent_at
        self.say(link.Welcome("pool", 1, "host", [NODE], "a", "<a>", True, "", now, now, 0))
        self.say(link.ShareCluster(1, ClassAd(JOB).to_wire()))

    def say(self, *messages):
        for message in messages:
            self.machine.from_server("server", message)
        outbox = self.machine.take_outbox()
        self.heard += outbox.to_server.get("server", [])
        self.transfers += outbox.transfers
        for order in outbox.to_starter:
            if isinstance(order, starter.Launch | starter.Pause | starter.Stop):
                setattr(self, type(order).__name__.lower(), order)

    def offer(self, attempt=NODE, **job):
        ad, serial = ClassAd(job).to_wire(), next(self.serials)
        self.say(link.Offer(attempt, "slot1@a", ad, serial, 600, True, Place(0, 2, 30)))

    def start(self, **job):
        self.offer(**job)
        self.say(link.Confirm(NODE))
        for fetch in self.transfers:
            self.machine.transferred(fetch.key, None, {})
        self.say(GO)
        self.machine.from_starter(starter.Started(self.launch.key, self.clock))

    def hold(self, held):
        self.say(link.Hold(NODE, held, next(self.serials)))

    def edit(self, **job):
        self.say(link.Describe(NODE, ClassAd(job).to_wire(), Activity.BUSY))
        self.advance(1)

    def advance(self, seconds):
        for _ in range(seconds):
            self.clock += 1
            self.machine.set_time(self.clock, self.clock)
            self.machine.tick()
            self.machine.poll({})
            self.say(link.Renewed(self.clock, self.clock))

    def all(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    def activities(self):
        return [change.activity.value for change in self.all(link.Changed)]


def test_node_waits_for_go_and_says_so_again_on_a_new_link():
    bench = Bench()
    bench.offer(Environment="MASTER_PORT=5 KUNTUR_MAIN_PORT=5")
    bench.say(GO)
    assert not bench.all(link.Staged)
    bench.say(link.Confirm(NODE), link.Confirm(NODE))
    bench.connect()
    first, again = bench.all(link.Staged)
    assert (first, bench.launch) == (again, None)
    assert first.port

    bench.say(GO)
    launch, bench.launch = bench.launch, None
    bench.say(GO)

    assert bench.launch is None
    assert launch.files[".nodes"] == "0 fd77::1 1 a\n1 fd77::2 4 b\n"
    environment = launch.program.environment
    assert (environment["MASTER_PORT"], environment["KUNTUR_MAIN_PORT"]) == ("5", "20001")
    assert (environment["MASTER_ADDR"], environment["PET_MASTER_ADDR"]) == ("fd77::1", "[fd77::1]")
    assert GO.secret not in repr((launch.program, launch.files, launch.note))


def test_node_gives_up_its_room_when_no_go_comes():
    bench = Bench()
    bench.offer()
    bench.say(link.Confirm(NODE))
    bench.advance(30)
    assert not bench.all(link.Ended)
    bench.advance(1)
    bench.say(GO)
    bench.offer(NODE._replace(number=2))

    (ended,) = bench.all(link.Ended)
    assert "not ready in time" in ended.ticket.cause.reason
    assert (bench.launch, len(bench.all(link.Accepted))) == (None, 2)


@pytest.mark.parametrize("stage", ["tentative", "fetching", "staged"])
def test_withdrawn_node_frees_its_room_at_once_and_has_no_ticket(stage):
    bench = Bench()
    bench.offer(ShouldTransferFiles="YES" if stage == "fetching" else "NO")
    if stage != "tentative":
        bench.say(link.Confirm(NODE))
    bench.say(link.Withdraw(NODE, next(bench.serials)))
    bench.offer(NODE._replace(number=2))
    for fetch in (each for each in bench.transfers if isinstance(each, Fetch)):
        bench.machine.transfer_broke(fetch.key, "it was cancelled")
    bench.say(GO)

    assert [accepted.attempt.number for accepted in bench.all(link.Accepted)] == [1, 2]
    assert not bench.all(link.Ended | link.Belated)
    assert bench.launch is None


def test_repeated_withdrawal_spares_the_next_offer_of_the_same_node():
    bench = Bench()
    bench.offer()
    withdrawal = link.Withdraw(NODE, next(bench.serials))
    bench.say(withdrawal)
    bench.start()
    bench.say(withdrawal)
    assert (bench.launch is None, bench.stop) == (False, None)


def test_hold_and_own_suspension_lift_only_themselves_also_across_a_restart():
    bench = Bench(WANT_SUSPEND="true", SUSPEND="TARGET.Hot", CONTINUE="TARGET.Hot =!= true")
    bench.start()
    bench.hold(True)
    bench.restart()
    bench.advance(2)
    assert (bench.pause.paused, bench.activities()) == (True, [])

    bench.edit(Hot=True)
    bench.edit(Hot=False)
    assert (bench.pause.paused, bench.activities()) == (True, ["Suspended", "Busy"])

    bench.edit(Hot=True)
    bench.restart(Hot=True)  # the server has not heard of the suspension
    bench.hold(False)
    assert bench.pause.paused
    assert "TARGET.Hot" in bench.all(link.Changed)[-1].cause.reason

    bench.edit(Hot=False)
    assert not bench.pause.paused


def test_users_suspension_is_not_lifted_by_a_new_workers_policy():
    bench = Bench()
    bench.start()
    bench.say(link.Pause(NODE, True, Cause(Who.USER, "by request"), next(bench.serials)))
    bench.restart(Activity.SUSPENDED)
    bench.advance(2)
    assert bench.pause.paused


def test_retirement_time_stands_still_while_a_node_is_held():
    bench = Bench(PREEMPT="TARGET.Hot", MaxJobRetirementTime="20", WANT_VACATE="false")
    bench.start()
    bench.hold(True)
    bench.edit(Hot=True)
    bench.advance(100)
    bench.hold(False)
    bench.advance(19)
    assert bench.activities() == ["Retiring"]
    bench.advance(1)
    assert bench.activities() == ["Retiring", "Killing"]


def test_node_of_a_finished_gang_has_a_moment_to_exit_and_returns_its_outputs():
    bench = Bench()
    bench.start(ShouldTransferFiles="YES", TransferOutput="result")
    bench.hold(True)
    finish = link.Stop(NODE, FINISHED, 15, None, linger=3)
    bench.say(finish)
    bench.advance(2)
    bench.say(finish)
    assert (bench.pause.paused, bench.stop) == (False, None)
    bench.advance(1)
    bench.machine.from_starter(
        starter.Ended(bench.stop.key, bench.clock, bench.stop.cause, Exit(signal=15))
    )
    bench.say()

    assert [each.listed for each in bench.transfers if isinstance(each, Send)] == [["result"]]
