"""Stand-in workers, thousands to a process. They speak the real link, and run no job.

Each dials as a worker does, with TLS and a join token, checks offers with `fit`, and sends the
renewals, loads and usage that a worker would. For each line on stdin, a line of counts is printed.
"""

import asyncio
import contextlib
import gc
import itertools
import json
import resource
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
import uvloop

from kuntur.classad import ClassAd
from kuntur.host.remote import RemoteEndpoint, endpoint_of
from kuntur.model.ids import AttemptId
from kuntur.model.slots import VITALS, SlotKind
from kuntur.model.tickets import Usage
from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, encode
from kuntur.scheduler.fit import Demand, fit
from kuntur.worker import dialling

SYSTEMS = ("AlmaLinux9", "Debian12", "Ubuntu24")
_CORES = (32, 64, 96, 128)
_MIB_PER_CORE = (2048, 4096, 3072, 8192, 4096)
_RENEWAL, _POLL, _USAGE = int(link.SLOWEST_RENEWAL), 5, 30  # a worker's intervals, in seconds
_PHASES = 20  # real machines' seconds do not begin together

_decode = Decoder[list[link.ToWorker]](list[link.ToWorker])


class StandIn:
    def __init__(self, number: int, model: ClassAd, counts: Counter[str]) -> None:
        self._name = f"node{number:04}"
        cores = _CORES[number % len(_CORES)]
        self._capacity = {
            "Cpus": cores,
            "Memory": cores * _MIB_PER_CORE[number % len(_MIB_PER_CORE)] - number % 97,
            "Disk": 10**9 + number * 1013,
        }
        self._ad = ClassAd(self._capacity, base=model)
        self._ad.update({f"TotalSlot{name}": amount for name, amount in self._capacity.items()})
        self._ad.update(OpSysAndVer=SYSTEMS[number % len(SYSTEMS)], FileSystemDomain=self._name)
        self._vitals = {name: model.real(name, 0.0) for name in VITALS}
        self._free = dict(self._capacity)
        self._counts = counts
        self._ticks = number
        self._silent_ticks = 0
        self._pool = ""
        self._is_welcome = False
        self._clusters: dict[int, ClassAd] = {}
        self._accepted: dict[AttemptId, link.Accepted] = {}
        self._started: dict[AttemptId, float] = {}
        self._outgoing: asyncio.Queue[list[link.FromWorker]] | None = None
        self._reading: asyncio.Task[None] | None = None

    async def keep_link(self, server: RemoteEndpoint) -> None:
        lost_at = time.monotonic()
        while True:
            with contextlib.suppress(OSError, aiohttp.ClientError):
                await self._visit(server)
            if self._is_welcome:
                self._is_welcome, lost_at = False, time.monotonic()
                self._counts.update(linked=-1, links_lost=1)
            await asyncio.sleep(dialling.remote_pause(time.monotonic() - lost_at, _RENEWAL))

    def tick(self) -> None:
        if self._outgoing is None or self._reading is None:
            return
        self._ticks += 1
        self._silent_ticks += 1
        if self._silent_ticks > link.patience(_RENEWAL, is_local=False):
            self._reading.cancel()
        if not self._is_welcome:
            return
        now = time.monotonic()
        said: list[link.FromWorker] = [
            link.Measured(attempt, Usage(now - since, 0.1, 200_000, 1000))
            for attempt, since in itertools.islice(
                self._started.items(), self._ticks % _USAGE, None, _USAGE
            )
        ]
        if self._ticks % _RENEWAL == 0:
            said.append(link.Renew(now, _RENEWAL))
        if self._ticks % _POLL == 0:
            said.append(link.Vitals(self._vitals))
        if said:
            self._outgoing.put_nowait(said)

    async def _visit(self, server: RemoteEndpoint) -> None:
        socket, closing = await dialling.dial_server(server, _RENEWAL + 0.5)
        outgoing = self._outgoing = asyncio.Queue()
        outgoing.put_nowait([self._hello()])
        self._silent_ticks = 0
        sending = asyncio.create_task(_keep_sending(outgoing, socket))
        reading = self._reading = asyncio.create_task(self._read(socket, outgoing))
        try:
            await asyncio.wait([reading])
            if not reading.cancelled():
                reading.result()
        finally:
            sending.cancel()
            self._outgoing, self._clusters = None, {}
            for unconfirmed in self._accepted.keys() - self._started.keys():
                self._book(self._accepted.pop(unconfirmed), -1)
            await dialling.close(closing)

    def _hello(self) -> link.Hello:
        slot = f"slot1@{self._name}"
        return link.Hello(
            version=link.VERSION,
            name=self._name,
            address=link.LOCAL_ADDRESS,
            slots=[
                link.SlotAdvert(slot, SlotKind.PARTITIONABLE, self._ad.to_wire(), self._capacity)
            ],
            attempts={self._pool: list(self._accepted)},
            lapsed=[],
            key=f"key-of-{self._name}",
            boot="boot",
            sent_at=time.monotonic(),
            now=time.time(),
        )

    async def _read(
        self,
        socket: aiohttp.ClientWebSocketResponse,
        outgoing: asyncio.Queue[list[link.FromWorker]],
    ) -> None:
        async for frame in socket:
            if frame.type is aiohttp.WSMsgType.BINARY:
                self._silent_ticks = 0
                if said := [each for order in _decode(frame.data) for each in self._obey(order)]:
                    outgoing.put_nowait(said)

    def _obey(self, order: link.ToWorker) -> list[link.FromWorker]:
        match order:
            case link.Describe() | link.Renewed() | link.ForgetCluster():
                pass
            case link.Welcome():
                self._pool, self._is_welcome = order.pool, True
                self._counts.update(linked=1, faults=len(self._started.keys() - set(order.wanted)))
                return [
                    report
                    for attempt, since in self._started.items()
                    for report in (
                        self._accepted[attempt],
                        link.Started(attempt, time.monotonic() - since),
                    )
                ]
            case link.ShareCluster():
                self._clusters[order.cluster] = ClassAd.from_wire(order.ad)
            case link.Offer():
                accepted = self._accept(order)
                return [accepted] if order.tentative else [accepted, self._start(order.attempt)]
            case link.Confirm():
                return [self._start(order.attempt)]
            case _:
                raise RuntimeError(f"{self._name} did not expect {order}")
        return []

    def _accept(self, offer: link.Offer) -> link.Accepted:
        job = ClassAd.from_wire(offer.ad, base=self._clusters[offer.attempt.cluster])
        demand = fit(job, self._ad, SlotKind.PARTITIONABLE, self._free, time.time())
        if not isinstance(demand, Demand) or not (granted := demand.grant(self._free)):
            raise RuntimeError(f"{self._name} has no room for {offer.attempt}: {demand}")
        slot = f"slot1_{len(self._accepted) + 1}@{self._name}"
        sandbox = f"/var/lib/kuntur/execute/job-{offer.attempt}"
        accepted = link.Accepted(offer.attempt, slot, granted, sandbox, offer.serial)
        self._accepted[offer.attempt] = accepted
        self._book(accepted, +1)
        return accepted

    def _book(self, accepted: link.Accepted, sign: int) -> None:
        for name, amount in accepted.granted.items():
            self._free[name] -= sign * amount

    def _start(self, attempt: AttemptId) -> link.Started:
        self._started[attempt] = time.monotonic()
        self._counts["starts"] += 1
        return link.Started(attempt, 0)


async def _keep_sending(
    frames: asyncio.Queue[list[link.FromWorker]], socket: aiohttp.ClientWebSocketResponse
) -> None:
    with contextlib.suppress(OSError):
        while True:
            await socket.send_bytes(encode(await frames.get()))


async def _keep_time(workers: list[StandIn]) -> None:
    began = time.monotonic()
    for beat in itertools.count():
        await asyncio.sleep(max(began + beat / _PHASES - time.monotonic(), 0))
        for worker in workers[beat % _PHASES :: _PHASES]:
            worker.tick()


async def _run(count: int, model: ClassAd, token: str) -> None:
    counts = Counter(linked=0, links_lost=0, starts=0, faults=0)
    workers = [StandIn(number, model, counts) for number in range(count)]
    questions = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(questions), sys.stdin
    )
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(worker.keep_link(endpoint_of(token))) for worker in workers]
        tasks.append(group.create_task(_keep_time(workers)))
        while await questions.readline():
            print(json.dumps(counts), flush=True)
        for task in tasks:
            task.cancel()


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    settings = json.loads(Path(sys.argv[1]).read_text())
    gc.set_threshold(100_000, 50, 1000)  # its pauses would pass for the server's
    uvloop.run(_run(settings["count"], ClassAd.from_wire(settings["ad"]), settings["token"]))
