#!/usr/bin/env python3
"""Chart the jobs' results, and estimate the threshold from the largest grid."""

import json
import sys
from pathlib import Path

KNOWN_THRESHOLD = 0.5927
BAR = 24


def threshold(curve):
    """Where the chance passes one half, or None if it never does."""
    points = sorted(curve.items())
    for index in range(1, len(points)):
        (left, below), (right, above) = points[index - 1], points[index]
        if below < 0.5 <= above:
            return left + (right - left) * (0.5 - below) / (above - below)
    return None


def bar(chance):
    return ("" if chance is None else f"{chance:4.0%} {'#' * round(chance * BAR)}").ljust(BAR + 7)


curves = {}
for path in Path(__file__).with_name("results").glob("*.json"):
    result = json.loads(path.read_text())
    curves.setdefault(result["size"], {})[result["openness"]] = result["chance"]
if not curves:
    sys.exit("There are no results yet. Run: kuntur run percolation.sub")

sizes = sorted(curves)
print("The chance that water gets through a grid, by how much of it is open:\n")
print("open   " + "".join(f"{size} x {size} grid".ljust(BAR + 7) for size in sizes).rstrip())
for openness in sorted(set().union(*curves.values())):
    bars = "".join(bar(curves[size].get(openness)) for size in sizes)
    print(f"{openness:4.0%}   {bars}".rstrip())
estimate = threshold(curves[sizes[-1]])
if estimate is not None:
    print(f"\nEstimated threshold: {estimate:.3f}. An infinite grid's is {KNOWN_THRESHOLD}.")
