#!/usr/bin/env python3
"""Fill a square matrix of doubles, and work on it for a while."""

import sys
import time
from array import array

size = int(sys.argv[1])
matrix = [array("d", [1.0]) * size for _ in range(size)]
time.sleep(10)
print(sum(row[i] for i, row in enumerate(matrix)))
