import msgspec
import pytest
from support.simulation import SimulatedPool

from kuntur.model.ids import Target
from kuntur.scheduler.explain.groups import explain


class ExplainingPool(SimulatedPool):
    def steps_of_why(self, *jobs):
        targets = [Target(job, None) if isinstance(job, int) else Target(*job) for job in jobs]
        return explain(self.scheduler, self.store.archive, targets)

    def why(self, *jobs):
        return self._drive(self.steps_of_why(*jobs))

    def why_one(self, job):
        """The explanation, and all its words as one text."""
        (answer,) = self.why(job)
        return answer, "\n".join(_strings(msgspec.to_builtins(answer)))


def _strings(data):
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        return [text for member in data for text in _strings(member)]
    return [data] if isinstance(data, str) else []


@pytest.fixture
def sim(tmp_path):
    pool = ExplainingPool(tmp_path)
    yield pool
    pool.store.close()
