#!/usr/bin/env python3
"""Write the mean of the readings to average.txt."""

import sys
from pathlib import Path

total = 0.0
readings = Path("readings.csv").read_text().split()
for line, reading in enumerate(readings, 1):
    try:
        total += float(reading)
    except ValueError:
        sys.exit(f"readings.csv, line {line}: {reading!r} is not a number")
Path("average.txt").write_text(f"{total / len(readings)}\n")
