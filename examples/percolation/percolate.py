#!/usr/bin/env python3
"""One job of the sweep: percolate.py SIZE OPENNESS TRIALS writes result.json."""

import json
import random
import sys
from pathlib import Path

from grid import percolates, random_grid

size, openness, trials = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
rng = random.Random(f"{size} {openness}")  # so that a job that runs again gives the same result
crossed = sum(percolates(random_grid(size, openness, rng), size) for _ in range(trials))
result = {"size": size, "openness": openness, "trials": trials, "chance": crossed / trials}
Path("result.json").write_text(json.dumps(result) + "\n")
