"""The site's policy for all jobs: SYSTEM_PERIODIC_HOLD and its kin."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from kuntur.classad import ERROR, ClassAd, EvaluationLimit, Expr, is_true, parse, unparse
from kuntur.model.jobs import HoldCode, VacateCode
from kuntur.model.tickets import Cause, Evidence, Who
from kuntur.scheduler.fit import values_read
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.policies.rulings import Ruling, Step

T = TypeVar("T", str, int)

_LONGEST_REASON = 4096
_TRUE_TIME = {"CurrentTime": parse("time()")}


class Rule(NamedTuple):
    knob: str
    step: Step
    condition: Expr
    reason: Expr | None = None
    subcode: Expr | None = None


class _Clock(float):
    """A time that notices whether an expression asks for it."""

    was_read = False

    def __int__(self) -> int:
        self.was_read = True
        return super().__int__()


class SitePolicy:
    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = [rule for rule in rules if str(rule.condition) not in ("false", "0")]
        self.is_set = bool(self.rules)
        self._by_step = {step: [rule for rule in self.rules if rule.step is step] for step in Step}
        self._is_random = any("random(" in str(rule.condition).lower() for rule in self.rules)
        self._clock = _Clock()

    def begin(self, now: float) -> None:
        """Call this before the rulings on each job."""
        if self._clock != now:
            self._clock = _Clock(now)
        self._clock.was_read = False

    def has_read_clock(self) -> bool:
        """Since `begin`. `JobStatus == 5 && time() > ...` has not for an idle job, which so needs
        no second look until it changes."""
        return self._clock.was_read or self._is_random

    def ruling(self, job: Job, step: Step) -> Ruling | None:
        """That of the first rule which asks for this step.

        A job that keeps a rule from being evaluated is to be held, or it could escape the rule.
        """
        for rule in self._by_step[step]:
            try:
                if job.cluster.costly and rule.condition in job.cluster.costly:
                    raise job.cluster.costly[rule.condition].with_traceback(None)
                value = rule.condition.evaluate(_view(job), now=self._clock)
                if is_true(value):
                    return Ruling(step, self._cause(job, rule))
                if value is ERROR and (name := self._faulty_attribute(job, rule)):
                    return _unusable(rule, f"the job's attribute {name} is an error")
            except EvaluationLimit as limit:
                job.cluster.costly[rule.condition] = limit
                return _unusable(rule, limit.cause)
        return None

    def _faulty_attribute(self, job: Job, rule: Rule) -> str | None:
        references = rule.condition.references
        names = sorted(references.my | references.bare)
        return next((n for n in names if job.ad.evaluate(n, now=self._clock) is ERROR), None)

    def _cause(self, job: Job, rule: Rule) -> Cause:
        text = unparse(rule.condition, old=True)
        try:
            values = values_read(rule.condition, _view(job), None, self._clock)
        except EvaluationLimit:
            values = {}
        subcode = self._detail(job, rule.subcode, 0)
        return Cause(
            Who.POLICY,
            self._detail(job, rule.reason, "")[:_LONGEST_REASON]
            or f"The system macro {rule.knob} expression '{text}' evaluated to TRUE",
            hold_code=VacateCode.SystemPolicyVacate
            if rule.step is Step.VACATE
            else HoldCode.SystemPolicy,
            hold_subcode=subcode if abs(subcode) < 2**31 else 0,
            evidence=Evidence(expression=text, values=values, knob=rule.knob),
        )

    def _detail(self, job: Job, expr: Expr | None, default: T) -> T:
        if expr is None:
            return default
        ad, name = ClassAd({"SitePolicyDetail": expr}, base=_view(job)), "SitePolicyDetail"
        try:
            if isinstance(default, str):
                return ad.string(name, default, now=self._clock)
            return ad.integer(name, default, now=self._clock)
        except EvaluationLimit:
            return default


def _view(job: Job) -> ClassAd:
    """A job that has its own CurrentTime does not thereby stop the site's clock."""
    return ClassAd(_TRUE_TIME, base=job.ad) if "CurrentTime" in job.ad else job.ad


def _unusable(rule: Rule, why: str) -> Ruling:
    text = unparse(rule.condition, old=True)
    cause = Cause(
        Who.POLICY,
        f"The system macro {rule.knob} expression '{text}' cannot be evaluated: {why}",
        hold_code=HoldCode.SystemPolicyUndefined,
        evidence=Evidence(expression=text, knob=rule.knob),
    )
    return Ruling(Step.HOLD, cause)
