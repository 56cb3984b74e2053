"""What a benchmark reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One line of the results: a figure, and how it stands to its target."""

    what: str
    figure: str
    target: str = ""
    #: None where there is no target, or nothing to hold the figure against.
    met: bool | None = None
