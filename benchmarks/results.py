"""What a run has measured, as JSON and as Markdown."""

import dataclasses
import json
import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from findings import Finding
from rows import Row, Target
from systems import Kuntur

_VERDICTS = {True: "met", False: "**missed**", None: "not judged"}


class Verdict(NamedTuple):
    target: Target
    advantage: float | None  # how many times as good as the peer; None if either has no figure

    @property
    def met(self) -> bool | None:
        return None if self.advantage is None else self.advantage >= self.target.factor


@dataclass
class Line:
    """A row, with each system's samples."""

    row: Row
    size: int
    samples: dict[str, list[float]] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def what(self) -> str:
        return self.row.what.format(size=f"{self.size:,}")

    def median(self, system: str) -> float | None:
        return statistics.median(self.samples[system]) if system in self.samples else None

    def verdicts(self) -> list[Verdict]:
        return [Verdict(target, self._advantage(target.peer)) for target in self.row.targets]

    def findings(self) -> list[Finding]:
        """One for each target."""
        found = [
            Finding(self.what, _times(each.advantage), str(each.target), each.met)
            for each in self.verdicts()
        ]
        if (ceiling := self.row.ceiling) is not None:
            ours = self.median(Kuntur.name)
            met = None if ours is None else ours < ceiling
            found.append(Finding(self.what, "", f"under {self._amount(ceiling)}", met))
        return found

    def markdown(self) -> str:
        peers = [f"{name} {self._figure(name)}" for name in self.samples if name != Kuntur.name]
        findings = self.findings()
        return _table_row(
            self.what,
            self._figure(Kuntur.name) if Kuntur.name in self.samples else "failed",
            "; ".join(peers),
            "; ".join(each.target for each in findings),
            "; ".join(f"{each.figure} {_VERDICTS[each.met]}".strip() for each in findings),
        )

    def _advantage(self, peer: str) -> float | None:
        ours, theirs = self.median(Kuntur.name), self.median(peer)
        if ours is None or theirs is None or min(ours, theirs) <= 0:  # memory may shrink
            return None
        return ours / theirs if self.row.unit.endswith("/s") else theirs / ours

    def _figure(self, system: str) -> str:
        samples = self.samples[system]
        spread = f"{rounded(min(samples))} to {rounded(max(samples))}"
        remarks = [spread if len(samples) > 1 else "one run", self.notes.get(system)]
        return f"{self._amount(statistics.median(samples))} ({'; '.join(filter(None, remarks))})"

    def _amount(self, value: float) -> str:
        return f"{rounded(value)}{'' if self.row.unit.startswith('%') else ' '}{self.row.unit}"


@dataclass
class Results:
    command: str
    hardware: str
    versions: dict[str, str] = field(default_factory=dict)
    lines: dict[Row, Line] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    methods: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # that each work took
    left_out: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def json(self) -> str:
        rows = [
            {
                "what": line.what,
                "unit": line.row.unit,
                "medians": {name: line.median(name) for name in line.samples},
                "samples": line.samples,
                "notes": line.notes,
                "targets": [{"target": f.target, "met": f.met} for f in line.findings()],
            }
            for line in self.lines.values()
        ]
        whole = vars(self) | {"lines": rows}
        return json.dumps(whole, indent=2, default=dataclasses.asdict) + "\n"

    def markdown(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        parts = [f"`{self.command}`", f"{self.hardware}.", versions and f"{versions}."]
        if self.lines:
            titles = "Work", "Kuntur: median (range)", "Peers", "Target", "Result"
            parts.append(_table(titles, [line.markdown() for line in self.lines.values()]))
        if self.findings:
            rows = [
                _table_row(f.what, f.figure, f.target, _VERDICTS[f.met] if f.target else "")
                for f in self.findings
            ]
            parts.append(_table(("Growth", "Kuntur", "Target", "Result"), rows))
        parts.append("\n".join(f"- {name}: {method}" for name, method in self.methods.items()))
        parts += [f"Left out: {why}." for why in self.left_out]
        parts += [f"FAILED: {why}" for why in self.failures]
        return "\n\n".join(filter(None, parts)) + "\n"


def rounded(value: float) -> str:
    """To three digits, but whole numbers stay whole."""
    decimals = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _times(advantage: float | None) -> str:
    if advantage is None:
        return ""
    return f"{advantage:.0%}:" if advantage < 1 else f"{rounded(advantage)} times:"


def _table(titles: tuple[str, ...], rows: list[str]) -> str:
    return "\n".join([_table_row(*titles), "|---" * len(titles) + "|", *rows])


def _table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
