"""The starter process: it owns the jobs' processes, and outlives the worker."""
