"""Real personal pools for tests, driven through the installed commands and the Python API."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from support.databases import url_for

import kuntur
from kuntur.host.home import Home

KUNTUR = Path(sys.executable).with_name("kuntur")
KNOBS = ("NUM_CPUS=16", "MEMORY=16384", "PERIODIC_EXPR_INTERVAL=1")
NO_CONTAINERS = {"_CONDOR_SINGULARITY": "", "_CONDOR_DOCKER": ""}


def until(condition, what="the condition", timeout=60):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def program(path, script):
    """Write an executable bash program."""
    path = Path(path)
    # An earlier job may be starting the file, which fails while it is open for writing.
    draft = path.with_name(f".{path.name}.new") if path.exists() else path
    draft.write_text(f"#!/bin/bash\n{script}\n")
    draft.chmod(0o755)
    return draft.replace(path)


class PersonalPool:
    """A pool with a home of its own under `folder`. Nothing runs until something needs it."""

    def __init__(self, folder, home=None):
        self.home = Home(home or folder / "home")
        self.shims = folder / "bin"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(("_CONDOR_", "KUNTUR_CONFIG"))
        }
        self.environ = (
            inherited
            | NO_CONTAINERS
            | {
                "KUNTUR_HOME": str(self.home.path),
                "PATH": f"{self.shims}:{KUNTUR.parent}:{os.environ['PATH']}",
            }
        )
        self.api = kuntur.connect(self.home.path)
        if url := url_for(self.home.path):
            (self.home.path / "config.d").mkdir(parents=True, exist_ok=True)
            (self.home.path / "config.d/database.conf").write_text(f"DATABASE_URL = {url}\n")

    def run(self, *command, check=True, **options):
        """Run `kuntur ...` or `condor_... ...` against this pool, and capture what it prints."""
        if not self.shims.exists() and str(command[0]).startswith("condor_"):
            self.run("kuntur", "shims", self.shims)
        options = {"env": self.environ, "capture_output": True, "text": True} | options
        result = subprocess.run([str(word) for word in command], **options)
        assert "Traceback" not in str(result.stderr), result.stderr
        assert not check or result.returncode == 0, (result.stdout, result.stderr)
        return result

    def up(self, *knobs):
        return self.run("kuntur", "up", *knobs)

    def down(self):
        return self.run("kuntur", "down")

    def kept_up(self, *knobs):
        """For a fixture to `yield from`: the pool runs meanwhile, and must never complain."""
        self.up(*knobs)
        yield self
        self.down()
        assert self.complaints() == []

    def empty_queue(self):
        """For the next test, in a pool that tests share in turn."""
        self.api.act("remove", constraint="true", force=True)
        assert self.api.wait(timeout=60).settled

    def kill(self, role):
        """`kill -9` one of the pool's processes."""
        os.kill(self.home.pid(role), signal.SIGKILL)
        until(lambda: self.home.pid(role) is None, f"the {role} to die")

    def submit(self, text):
        """Submit from the current folder, and return the cluster's id."""
        (cluster,) = self.api.submit(text=text).clusters
        return cluster

    def ad(self, job):
        """The job's ad (a cluster's first), from the queue or else the history."""
        return next(self.api.query(job), None) or next(self.api.history(job))

    def finish(self, job):
        """Wait until the job has ended or is held, and return its ad."""
        assert self.api.wait(job, timeout=60).settled, self.story(job)
        return self.ad(job)

    def story(self, job):
        return "\n".join(map(repr, self.api.events(job, follow=False)))

    def complaints(self):
        """The lines above INFO in the pool's logs, and whatever its processes printed."""
        logs = [*self.home.path.glob("log/*.log"), *self.home.run.glob("*.stderr")]
        lines = [line for log in logs for line in log.read_text().splitlines()]
        return [line for line in lines if line.split(" ")[2:3] != ["INFO"]]
