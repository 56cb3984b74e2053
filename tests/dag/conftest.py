"""Helpers for tests that run real DAGs."""

import os
import signal
from pathlib import Path

import pytest
from support.pools import program, until

# Node NAME notes its start, waits while NAME.wait exists, and fails if NAME.fail does.
_STEP = """
echo $1 >> ran
while [ -e $1.wait ]; do sleep 0.02; done
[ ! -e $1.fail ]
"""


class Dags:
    def __init__(self, pool):
        self.pool = pool
        program("step.sh", _STEP)
        description = "executable = step.sh\narguments = $(JOB)\nshould_transfer_files = NO\n"
        Path("step.sub").write_text(f"{description}queue\n")

    def submit(self, *lines, nodes="", waiting="", flags=()):
        """Gives the runner's cluster. With no lines or nodes, the last file is submitted again."""
        if lines or nodes:
            jobs = [f"JOB {name} step.sub" for name in nodes]
            Path("my.dag").write_text("\n".join([*jobs, *lines, ""]))
        for name in waiting:
            Path(f"{name}.wait").touch()
        answer = self.pool.run("condor_submit_dag", *flags, "my.dag").stdout
        return int(answer.partition("to cluster ")[2].partition(".")[0])

    def ran(self):
        return Path("ran").read_text().split() if Path("ran").exists() else []

    def await_start(self, *names):
        until(lambda: set(names) <= set(self.ran()), f"{names} to start")

    def let_end(self, name):
        Path(f"{name}.wait").unlink()

    def await_value(self, dag, name, value):
        until(lambda: self.pool.ad(dag).get(name) == value, f"{name} to be {value}")

    def node(self, dag, name):
        chosen = f'DAGManJobId == {dag} && DAGNodeName == "{name}"'
        searches = self.pool.api.query, self.pool.api.history
        found = until(lambda: [ad for search in searches for ad in search(constraint=chosen)])
        return found[0]["ClusterId"]

    def runner_pid(self):
        try:
            return int(Path("my.dag.lock").read_text())
        except (FileNotFoundError, ValueError):
            return None

    def kill_runner(self):
        pid = until(self.runner_pid, "a runner")
        os.kill(pid, signal.SIGKILL)
        return pid

    def exit_code(self, dag):
        ad = self.pool.finish(dag)
        assert "Traceback" not in Path("my.dag.lib.err").read_text()
        return ad.get("ExitCode")

    def log(self):
        return Path("my.dag.dagman.out").read_text()


@pytest.fixture
def dags(pool):
    return Dags(pool)


@pytest.fixture
def own_dags(own_pool):
    return Dags(own_pool)
