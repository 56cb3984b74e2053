"""Bring `stream_output` and `stream_error` home while a job runs on another machine."""

from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.worker_links import WorkerLinks


class Streaming(Part):
    def __init__(self, coordinator: Coordinator, workers: WorkerLinks) -> None:
        super().__init__(coordinator)
        self._workers = workers
