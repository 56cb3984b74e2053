"""The worker process: server link, transfers and hardware discovery around `machine`."""
