"""Knobs of fair share, accounting groups and concurrency limits."""
