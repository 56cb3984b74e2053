"""A simulated pool that is configured as a shared one, with ways to see who has what."""

from collections import Counter

from support.simulation import SimulatedPool

from kuntur.formats.config import load_config
from kuntur.formats.config.sharing import sharing_rules
from kuntur.protocol.users import Adjustment
from kuntur.scheduler.sharing.adjustments import adjust
from kuntur.scheduler.sharing.census import census


def config_of(folder, *knobs):
    (folder / "config.d").mkdir(exist_ok=True)
    (folder / "config.d/shares.conf").write_text("".join(f"{knob}\n" for knob in knobs))
    return load_config(folder, subsystem="SCHEDD", environ={})


class SharingPool(SimulatedPool):
    def __init__(self, folder):
        self.knobs = []
        super().__init__(folder)

    def start_server(self):
        super().start_server()
        self._apply_knobs()

    def configure(self, *knobs):
        self.knobs += knobs
        self._apply_knobs()
        self.settle()

    def _apply_knobs(self):
        rules = sharing_rules(config_of(self.folder, *self.knobs))
        self.scheduler.shares.configure(rules, "domain", is_shared=True)

    def submit_in(self, group, count=1, owner="user", **attributes):
        """As `accounting_group` would."""
        claim = {"AccountingGroup": f"{group}.{owner}", "AcctGroup": group, "AcctGroupUser": owner}
        return self.submit(count, owner=owner, **claim, **attributes)

    def adjust(self, *users, **changes):
        adjusted = adjust(self.scheduler, Adjustment(list(users), **changes))
        self.settle()
        return adjusted

    def running_ads(self):
        return [process.ad for worker in self.workers for process in worker.starter.running()]

    def cores_by(self, attribute="Owner"):
        """What really runs on the workers, whatever the server believes."""
        cores = Counter()
        for ad in self.running_ads():
            cores[ad.get(attribute)] += ad["RequestCpus"]
        return cores

    def core_seconds_by(self, seconds, attribute="Owner"):
        total = Counter()
        for _ in range(seconds):
            total += self.cores_by(attribute)
            self.advance(1)
        return total

    def census(self):
        return self._drive(census(self.scheduler))

    def user(self, name):
        (found,) = (user for user in self.census().users if user.name == f"{name}@domain")
        return found
