"""Jobs that leave a trace of each time that they run."""

from collections import Counter
from pathlib import Path

from support.pools import until

from kuntur.formats.eventlog import LogReader


class Sweep:
    """In a folder that is open to whichever account the jobs run as."""

    def __init__(self, folder, jobs, *more):
        self.folder, self.jobs = Path(folder), jobs
        self.folder.chmod(0o1777)
        (self.folder / "runs").touch()
        (self.folder / "runs").chmod(0o666)
        lines = [
            "executable = /bin/sh",
            "transfer_executable = false",
            f"""arguments = "-c 'echo $(Process) >> {self.folder}/runs; echo $(Process)'" """,
            "should_transfer_files = YES",
            f"initialdir = {self.folder}",
            "output = out.$(Process)",
            "log = log",
            *more,
        ]
        self.text = "\n".join([*lines, f"queue {jobs}"])

    def runs(self):
        return (self.folder / "runs").read_text().split()

    def wait_for(self, share):
        until(lambda: len(self.runs()) >= share * self.jobs, f"{share:.0%} of the jobs to run")

    def check_each_ran_once(self, api, cluster):
        procs = range(self.jobs)
        assert api.wait(cluster, timeout=120).succeeded == self.jobs
        assert sorted(map(int, self.runs())) == list(procs)
        assert [(self.folder / f"out.{n}").read_text() for n in procs] == [f"{n}\n" for n in procs]
        events = LogReader().feed((self.folder / "log").read_bytes())
        counts = Counter(
            (each.number, each.job.proc) for each in events if each.number in (0, 1, 5)
        )
        assert counts == {(number, proc): 1 for number in (0, 1, 5) for proc in procs}
        ended = api.history(cluster, attributes=["ProcId", "NumJobStarts"])
        assert sorted((ad["ProcId"], ad["NumJobStarts"]) for ad in ended) == [(n, 1) for n in procs]
