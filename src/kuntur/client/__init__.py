"""The Python API, and starting a personal pool."""
