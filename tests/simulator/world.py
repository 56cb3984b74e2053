"""True time, chance, and the record of what happened."""

import heapq
import itertools
import random

EPOCH = 1_800_000_000


class Violation(AssertionError):
    def __init__(self, invariant, text, job=None):
        super().__init__(f"{invariant}: {text}")
        self.invariant = invariant
        self.job = job  # a server's name and a JobId


def require(condition, invariant, text, job=None):
    if not condition:
        raise Violation(invariant, text, job)


class World:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.now = 0.0
        self.steps = 0
        self.is_stormy = True
        self.notes = []
        self._agenda = []
        self._order = itertools.count()

    def at(self, when, action, *arguments):
        heapq.heappush(self._agenda, (when, next(self._order), action, arguments))

    def later(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def step(self):
        self.now, _, action, arguments = heapq.heappop(self._agenda)
        self.steps += 1
        action(*arguments)

    def happens(self, probability):
        """For bad luck, which ends with the storm."""
        return self.is_stormy and self.chance.random() < probability

    def note(self, job, *words):
        """With no job, it concerns them all, as a fault does."""
        self.notes.append((self.now, job, words))

    def story(self, job):
        return "\n".join(
            f"{when:9.3f}  {'' if about else '-- '}{' '.join(map(str, words))}"
            for when, about, words in self.notes
            if about is None or about == job
        )


class Process:
    """What it has planned dies with it, and waits while it is stopped."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.life = None
        self.stopped_until = 0.0

    def be_born(self):
        self.life, self.stopped_until = object(), 0.0

    def later(self, seconds, action, *arguments):
        self.world.later(seconds, self._do, self.life, action, arguments)

    def stall(self, seconds):
        self.stopped_until = max(self.stopped_until, self.world.now + seconds)

    def _do(self, life, action, arguments):
        if life is None or life is not self.life:
            return
        if self.world.now < self.stopped_until:
            self.world.at(self.stopped_until, self._do, life, action, arguments)
        else:
            action(*arguments)
