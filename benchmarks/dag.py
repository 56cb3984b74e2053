"""Show how a DAG's time and memory grow with its nodes. See docs/performance.md."""

import argparse
import tempfile
import time
from pathlib import Path

from checks import run_script
from systems import BenchmarkError, Kuntur

import kuntur

SLOTS = 8
WIDTH = 100
# The FINAL node's script is the runner's child, and runs when the runner has done all its work.
PROBE = "#!/bin/sh\ngrep VmHWM /proc/$PPID/status > peak; cat /proc/$PPID/stat > stat\n"
TICKS_PER_SECOND = 100


def write_dag(folder: Path, nodes: int) -> None:
    """Layers of 100 nodes, each with two parents in the layer before."""
    (folder / "node.sub").write_text("executable = /bin/true\narguments = $(number)\nqueue\n")
    (folder / "probe.sh").write_text(PROBE)
    (folder / "probe.sh").chmod(0o755)
    with (folder / "big.dag").open("w") as dag:
        dag.write("FINAL probe node.sub NOOP\nSCRIPT PRE probe probe.sh\n")
        for node in range(nodes):
            dag.write(f'JOB n{node} node.sub\nVARS n{node} number="{node}"\n')
            if node >= WIDTH:
                above = node - WIDTH
                beside = above - above % WIDTH + (above + 1) % WIDTH
                dag.write(f"PARENT n{above} n{beside} CHILD n{node}\n")


def measure(folder: Path, nodes: int) -> str:
    write_dag(folder, nodes)
    system = Kuntur(folder, SLOTS)
    with system.running():
        pool, began = kuntur.connect(folder / "home"), time.monotonic()
        system.shell("condor_submit_dag big.dag", folder)
        loaded = time.monotonic()
        pool.wait(1)
        ended = time.monotonic()
        jobs = pool.history(constraint="DAGManJobId == 1", attributes=["DAGNodeName", "ExitCode"])
        endings = sorted((job["DAGNodeName"], job["ExitCode"]) for job in jobs)
    if endings != sorted((f"n{node}", 0) for node in range(nodes)):
        raise BenchmarkError(f"not each of the {nodes:,} nodes ran once and succeeded")
    peak = int((folder / "peak").read_text().split()[1]) / 1024
    user, system_ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    cpu = (int(user) + int(system_ticks)) / TICKS_PER_SECOND
    run = ended - loaded
    return (
        f"| {nodes:,} | {loaded - began:.1f} | {run:.1f} | {1000 * run / nodes:.1f} "
        f"| {1000 * cpu / nodes:.1f} | {peak:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", nargs="*", type=int, default=[1000, 10_000, 100_000])
    sizes = parser.parse_args().nodes
    print("| Nodes | Submit, s | Run, s | Run, ms a node | Runner's CPU, ms a node | Its MiB |")
    print("|---|---|---|---|---|---|")
    for nodes in sizes:
        with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
            print(measure(Path(folder), nodes), flush=True)


if __name__ == "__main__":
    run_script(main)
