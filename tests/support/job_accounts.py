"""Run shell scripts as jobs of a real account, in a shared pool."""

import re

from support.pools import until

FIRST_GUEST = 2_100_000_000


DOMAIN = "accounts.test"


class Submitter:
    """Each job has a new `folder`, with its stdout and stderr in `out` and `err`."""

    def __init__(self, pool, user):
        self.pool, self.user = pool, user
        self.folder = None

    def submit(self, script, *lines):
        self.folder = self.user.new_folder()
        self.user.write(self.folder / "job.sh", f"#!/bin/sh\n{script}\n", 0o755)
        lines = "executable = job.sh", "output = out", "error = err", *lines, "queue\n"
        self.user.write(self.folder / "job.sub", "\n".join(lines))
        done = self.pool.run_as(self.user, "kuntur", "submit", "job.sub", cwd=self.folder)
        return int(re.search(r"cluster (\d+)", done.stdout)[1])

    def output_of(self, script, *lines):
        job = self.submit(script, *lines)
        assert self.pool.finish(job).get("ExitCode") == 0, self.pool.story(job)
        return (self.folder / "out").read_text()

    def first_line(self, job):
        """Of a running job's stdout."""

        def said():
            return self.pool.run("kuntur", "tail", f"{job}.0", check=False).stdout

        until(lambda: self.pool.ad(job)["JobStatus"] == 2, "the job to run")
        return until(said, "the job to speak").splitlines()[0]

    def remove(self, job):
        self.pool.api.act("remove", job)
        self.pool.finish(job)
