"""Kuntur, a high-throughput batch system."""
