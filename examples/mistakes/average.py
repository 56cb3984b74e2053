#!/usr/bin/env python3
"""Write the mean of the readings to average.txt."""

from pathlib import Path

total = 0.0
readings = Path("readings.csv").read_text().split()
for reading in readings:
    total += float(reading)
Path("average.txt").write_text(f"{total / len(readings)}\n")
