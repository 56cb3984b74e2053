"""Answers for people who browse the pool. None costs more for a cluster of a million jobs."""
