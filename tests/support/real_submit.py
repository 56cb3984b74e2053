"""Run a submit description through Kuntur and through the real `condor_submit -dry-run`."""

import io
import itertools
import os
import subprocess
from pathlib import Path

from support.real_tools import OFFLINE_CONFIG, real_tool

from kuntur.formats.config import load_config
from kuntur.formats.submit import read_submit, write_dry_run

# The description does not determine these.
UNDETERMINED = {"QDate", "EnteredCurrentStatus", "CondorVersion", "CondorPlatform"}


class Submitter:
    """Submits `job.sub` in a folder. Both programs get the same variables and knobs."""

    def __init__(self, folder):
        self.folder = folder
        self.environ = {"PATH": os.defpath, "_CONDOR_FILESYSTEM_DOMAIN": "example.org"}

    def configure(self, **knobs):
        self.environ |= {f"_CONDOR_{name}": value for name, value in knobs.items()}

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, text, **options):
        self.write("job.sub", text)
        config = load_config(self.folder / "no-home", environ=self.environ)
        return read_submit(
            Path("job.sub"), config, cwd=self.folder, environ=self.environ, **options
        )

    def jobs(self, text, **options):
        return self.submit(text, **options)[0]

    def warnings(self, text, **options):
        return self.submit(text, **options)[1]

    def submit(self, text, **options):
        description = self.read(text, **options)
        plans = description.clusters(itertools.count(1).__next__)
        return [job for plan in plans for job in plan.procs], description.warnings

    def dry_run(self, text, *, full=True, **options):
        out = io.StringIO()
        plans = self.read(text, dry_run=True, **options).clusters(itertools.count(1).__next__)
        write_dry_run(plans, out, full=full)
        return out.getvalue()

    def real_dry_run(self, text, *, full=True, append=()):
        """What HTCondor prints, or None if it refuses the description."""
        program = real_tool("condor_submit")
        self.write("job.sub", text)
        self.write(".condor_config", OFFLINE_CONFIG)
        self.environ["CONDOR_CONFIG"] = str(self.folder / ".condor_config")
        appended = [word for line in append for word in ("-append", line)]
        command = [program, "-dry-run:full" if full else "-dry-run", ".ads", *appended, "job.sub"]
        run = subprocess.run(command, cwd=self.folder, env=self.environ, capture_output=True)
        if run.returncode != 0:
            return None
        return (self.folder / ".ads").read_text(errors="surrogateescape")

    def assert_agrees(self, text, *, full=True, append=()):
        """Every attribute of every job has the same spelling and the same text."""
        theirs = self.real_dry_run(text, full=full, append=append)
        assert theirs, "HTCondor made no jobs"
        expected = attribute_lines(theirs)
        ours = attribute_lines(self.dry_run(text, full=full, append=append))
        assert ours == expected, f"extra: {ours - expected}, missing: {expected - ours}"


def attribute_lines(printed):
    """The set of (job's position, line), without the attributes that no description determines."""
    return {
        (position, line)
        for position, ad in enumerate(printed.strip("\n").split("\n\n"))
        for line in ad.split("\n")
        if line.partition("=")[0].strip() not in UNDETERMINED
    }
