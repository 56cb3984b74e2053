"""A worker can lose its own link by what it says, and do no other harm."""

import math

import pytest
from msgspec.structs import replace

from kuntur.classad import ClassAd, parse
from kuntur.model.ids import AttemptId
from kuntur.model.slots import Activity, SlotKind, State
from kuntur.model.tickets import Cause, Exit, Ticket, Usage, Who
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, MalformedMessage, encode

ATTEMPT = AttemptId(1, 0, 1)
DONE = Cause(Who.JOB, "done")
ROOM = {"Cpus": 1, "Memory": 1, "Disk": 1}
decode = Decoder(link.FromWorker)


def doubling(first):
    """An ad whose `A40` reads `A0` 2**40 times."""
    return {"A0": parse(first)} | {f"A{n + 1}": parse(f"A{n} + A{n}") for n in range(40)}


def advert(name="slot1@x", kind=SlotKind.PARTITIONABLE, capacity=ROOM, ad=None):
    return link.Advertise(99, [link.SlotAdvert(name, kind, ad or {}, capacity)], 0)


@pytest.mark.parametrize(
    "message",
    [
        advert(name="slot1\nslot2@x"),
        advert(kind=SlotKind.LOCAL, capacity={"Jobs": 1}),
        advert(kind=SlotKind.SCHEDULER, capacity={"Jobs": 1}),
        advert(capacity={"Memory": 1}),
        advert(capacity=ROOM | {"Cpus": -1}),
        advert(capacity=ROOM | {"Cpus": 10**30}),
        advert(capacity=ROOM | {"a + b": 1}),
        advert(capacity=ROOM | {"GPUs:a": 1}),
        advert(ad={"a\nb": 1}),
        advert(ad={"A": {"expr": "1 +"}}),
        advert(ad=ClassAd(doubling("1")).to_wire()),
        link.Vitals({"LoadAvg": 1e300}),
        link.Renew(0, 10**6),
        link.Occupied(99, {"slot1": {"Cpus": -5}}, {}),
        link.Started(ATTEMPT, math.nan),
        link.Measured(ATTEMPT, Usage(user_seconds=-1)),
        link.Measured(ATTEMPT, Usage(peak_memory_kib=10**30)),
        link.Changed(ATTEMPT, State.CLAIMED, Activity.BUSY, replace(DONE, hold_code=10**30), 0, 9),
        link.Ended(ATTEMPT, Ticket(DONE, Exit(code=10**30)), 0),
        link.Ended(AttemptId(10**30, 0, 1), Ticket(DONE), 0),
    ],
)
def test_what_cannot_be_is_refused_before_it_changes_anything(sim, message):
    worker = sim.add_worker(remote=True)
    (job,) = sim.submit()

    with pytest.raises((link.Breach, MalformedMessage)):
        sim.scheduler.receive(worker.link, decode(encode(message)))

    assert not sim.scheduler.queue.changes
    sim.advance(10)
    assert sim.event_numbers(job) == [0, 1, 5]


@pytest.mark.parametrize(
    ("slot", "granted"),
    [("slot1_1@x", ROOM | {"Cpus": 1000}), ("slot1_1@x", {"Disk": 1}), ("slot9_1@x", ROOM)],
)
def test_a_grant_must_be_of_the_slot_that_was_offered(sim, slot, granted):
    worker = sim.add_worker(remote=True)
    worker.partitioned.add(sim.key)
    sim.submit()

    with pytest.raises(link.Breach):
        sim.scheduler.receive(worker.link, link.Accepted(ATTEMPT, slot, granted, "/sandbox"))


def test_a_worker_has_no_say_in_anothers_name_or_attempts(sim):
    honest = sim.add_worker(remote=True, name="node")
    (job,) = sim.submit()
    liar = sim.add_worker(remote=True, name="node", Machine="node", Name="slot1@node")

    sim.scheduler.receive(liar.link, link.Ended(ATTEMPT, Ticket(DONE, Exit(code=9)), 0))
    sim.advance(10)

    assert [slot["Machine"] for slot in sim.scheduler.slot_ads()] == ["node", "node_2"]
    assert sim.scheduler.roster.is_linked(honest.link)
    assert (sim.ad(job)["ExitCode"], sim.event_numbers(job)) == (0, [0, 1, 5])


def test_an_ad_that_is_costly_only_for_a_job_holds_no_job(sim):
    trap = {"Requirements": parse("TARGET.Cmd =?= undefined || A40 > 0")}
    trap |= {f"A{n}": parse(f"isString(TARGET.Cmd) ? {e} : 0") for n, e in enumerate(_sums())}
    sim.add_worker(remote=True, **trap)
    (job,) = sim.submit()

    sim.add_worker(remote=True)

    assert sim.running() == [job]


def _sums():
    return ["1", *(f"A{n} + A{n}" for n in range(40))]


def test_a_worker_that_is_always_outbid_gets_one_offer_a_second(sim):
    worker = sim.add_worker(remote=True)

    def answer(server, order, hear=worker.machine.from_server):
        if isinstance(order, link.Offer):
            sim.scheduler.receive(worker.link, link.Outbid(order.attempt, order.serial))
        else:
            hear(server, order)

    worker.machine.from_server = answer
    (job,) = sim.submit()
    sim.advance(5)

    assert len(sim.scheduler.attempts.match_log) == 2 * 6
    assert sim.tickets(job) == []
