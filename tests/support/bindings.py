"""HTCondor's own clients, pointed at a pool by `kuntur bindings` and nothing else."""

import functools
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.accounts import NOBODY

SNAKEMAKE = Path(sys.prefix, "snakemake")
WHEELS = ("newest", "24.x")

_PRELUDE = """
import json, time, warnings
import {module} as htcondor, {classad} as classad
warnings.simplefilter("ignore")
schedd = htcondor.Schedd()

def say(*values):
    print(json.dumps(values, default=str), flush=True)

def job(**commands):
    return htcondor.Submit({{"executable": "/bin/echo", "transfer_executable": "false"}} | commands)

def error_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        return str(error.__cause__ or error)

def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value
"""


def packages_of(wheel):
    if wheel == "newest":
        if (found := importlib.util.find_spec("htcondor2")) is None:
            pytest.skip("HTCondor's wheel is not installed")
        return Path(found.origin).parents[1]
    if (packages := next(SNAKEMAKE.glob("lib/python*/site-packages"), None)) is None:
        pytest.skip("HTCondor's 24.x wheel is not installed: run `make clients`")
    return packages


@functools.cache
def _for_anyone(packages, open_folder):
    if not subprocess.run(["ls", packages], capture_output=True, **NOBODY).returncode:
        return packages
    copy = open_folder / f"wheel{abs(hash(packages))}"
    for part in (*packages.glob("htcondor*"), *packages.glob("classad*")):
        shutil.copytree(part, copy / part.name)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy


class Client:
    """One user's scripts, each in a process of its own, in `folder`."""

    def __init__(self, pool, wheel="newest", user=None):
        self.pool, self.user = pool, user
        packages = packages_of(wheel)
        self.environ = pool.environ
        if user is None:
            self.folder, self._python, self._options = Path.cwd(), sys.executable, {}
        else:
            self.folder, self._python = user.new_folder(), user.bin / "python"
            self._options, packages = user.popen_options(), _for_anyone(packages, user.home.parent)
            self.environ = self.environ | {"HOME": str(user.home), "USER": user.name}
            self.environ["PATH"] = f"{user.bin}:{os.defpath}"
        self.config = self.command("kuntur", "bindings").stdout.strip()
        self.environ = self.environ | {"CONDOR_CONFIG": self.config}
        self._packages = {"PYTHONPATH": str(packages)}

    def command(self, *words, env=None, **options):
        options = {"cwd": self.folder, "timeout": 120, **self._options, **options}
        return self.pool.run(*words, env=self.environ | (env or {}), **options)

    def run(self, script, *, version=2, env=None, **options):
        """Returns the values that it passed to `say`."""
        names = {"module": "htcondor2", "classad": "classad2"}
        if version == 1:
            names = {"module": "htcondor", "classad": "classad"}
        program = _PRELUDE.format(**names) + textwrap.dedent(script)
        env = self._packages | (env or {})
        done = self.command(self._python, "-W", "ignore", "-c", program, env=env, **options)
        return [value for line in done.stdout.splitlines() for value in json.loads(line)]

    @property
    def address(self):
        line = Path(self.config).with_name("address").read_text().splitlines()[0]
        host, port = line.strip("<>").partition("?")[0].split(":")
        return host, int(port)
