"""Evaluate a slot's policy: with the slot as MY, and its job, if it has one, as TARGET."""

import contextlib

from kuntur.classad import ClassAd, EvaluationLimit, Expr, Value, is_true, unparse
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.scheduler.fit import values_read

_TRUE_BY_DEFAULT = ("CONTINUE", "WANT_VACATE")


class Expressions:
    """At one moment. One that a job makes too costly to evaluate counts as undefined."""

    def __init__(self, policy: ClassAd, slot: ClassAd, job: ClassAd | None, now: float) -> None:
        self._my = ClassAd(policy, base=slot)
        self._policy = policy
        self._job = job
        self._now = now

    def value(self, name: str) -> Value | None:
        if name not in self._policy:
            return None
        try:
            return self._my.evaluate(name, self._job, now=self._now)
        except EvaluationLimit:
            return None

    def number(self, name: str, default: float) -> float:
        value = self.value(name)
        return max(value, 0) if isinstance(value, int | float) and abs(value) < 2**62 else default

    def holds(self, name: str) -> bool:
        return is_true(self.value(name)) if name in self._policy else name in _TRUE_BY_DEFAULT

    def cause(self, name: str) -> Cause:
        """For an expression that holds."""
        stored = self._policy.get(name, True)
        text, values = unparse(stored, old=True), {}
        if isinstance(stored, Expr):
            with contextlib.suppress(EvaluationLimit):
                values = values_read(stored, self._my, self._job, self._now)
        reason = f"The machine's {name} expression '{text}' is true"
        return Cause(Who.MACHINE, reason, evidence=Evidence(text, values))
