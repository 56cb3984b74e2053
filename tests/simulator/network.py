"""Links that delay, repeat and silently hold back what they carry, and keep its order."""

from collections import deque

from kuntur.protocol import link
from kuntur.protocol.codec import Decoder, encode

_decode_up, _decode_down = Decoder(list[link.FromWorker]), Decoder(list[link.ToWorker])


class Route:
    """One direction between a worker's machine and a server's."""

    def __init__(self, world, longest_delay, repeats):
        self.world = world
        self.blocked_until = 0.0
        self.repeats = repeats
        self._longest_delay = longest_delay

    def block(self, seconds):
        self.blocked_until = max(self.blocked_until, self.world.now + seconds)

    def is_blocked(self):
        return self.world.now < self.blocked_until

    def delay(self):
        longest = self._longest_delay if self.world.happens(0.1) else 0.02
        return self.world.chance.uniform(0.001, longest)


class Channel:
    """Frames for one process. None stands for the end of the link."""

    def __init__(self, route, receiver, decode, deliver):
        self._route, self._receiver, self._decode, self._deliver = route, receiver, decode, deliver
        self._life = receiver.life
        self._frames = deque()
        self._delivered = deque(maxlen=20)

    def send(self, messages):
        if self._receiver.life is not self._life:
            return
        self._frames.append(None if messages is None else encode(messages))
        if len(self._frames) == 1:
            self._receiver.later(self._route.delay(), self._arrive)

    def _arrive(self):
        route, world = self._route, self._route.world
        if route.is_blocked():  # the sender backs off, so it comes a while after the cure
            pause = route.blocked_until - world.now + world.chance.uniform(0.001, 2)
            self._receiver.later(pause, self._arrive)
            return
        frame = self._frames.popleft()
        if self._frames:
            self._receiver.later(0.001, self._arrive)
        messages = None if frame is None else self._decode(frame)
        if messages and route.repeats:
            self._delivered.extend(m for m in messages if not isinstance(m, link.Vitals))
            while self._delivered and world.happens(route.repeats):
                messages.append(world.chance.choice(self._delivered))
        self._deliver(messages)


class Link:
    """Each end finds out for itself that the other has gone."""

    def __init__(self, worker, server):
        up, down = worker.routes[server.name]
        self.worker, self.server = worker, server
        self.up = Channel(up, server, _decode_up, lambda frame: server.hear(self, frame))
        self.down = Channel(down, worker, _decode_down, lambda frame: worker.hear(self, frame))
        self.origin = server.accept(self)
        self.peer = None  # the scheduler's `Worker`, after the hello
