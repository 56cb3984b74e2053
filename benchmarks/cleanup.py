"""Does deleting a huge sandbox delay the jobs that follow? See docs/performance.md."""

import argparse
import itertools
import os
import tempfile
from pathlib import Path

from checks import check_log, run_script
from systems import BenchmarkError, Kuntur

FOLLOWERS = 20

# Each job notes the time and whether the first job's sandbox exists: the first as it ends.
SCRIPT = """#!/bin/bash
if [[ $1 == 0 ]]; then
    ln -s "$_CONDOR_SCRATCH_DIR" sandbox
    mkdir sandbox/files && (cd sandbox/files && seq "$2" | xargs touch) || exit 1
fi
echo "$EPOCHREALTIME $([[ -d sandbox ]] && echo there || echo gone)" >> times
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, metavar="N")
    files = parser.parse_args().files
    print(f"Load at the start: {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir="/tmp") as scratch:
        notes = _run(Path(scratch), files)
    gaps = [
        float(start) - float(end)
        for (end, _), (start, sandbox) in itertools.pairwise(notes)
        if sandbox == "there"
    ]
    if not gaps:
        raise BenchmarkError("the sandbox was gone before the next job started; try more --files")
    print(f"The next job started {gaps[0]:.3f} s after a job that left {files:,} files.")
    print(
        f"{len(gaps)} of {FOLLOWERS} jobs started before that sandbox was gone, "
        f"each at most {max(gaps):.3f} s after the one before."
    )


def _run(folder: Path, files: int) -> list[list[str]]:
    (folder / "job.sh").write_text(SCRIPT)
    (folder / "job.sh").chmod(0o755)
    (folder / "job.sub").write_text(
        f"executable = job.sh\narguments = $(Process) {files}\nlog = job.log\n"
        f"queue {1 + FOLLOWERS}\n"
    )
    pool = Kuntur(folder, slots=1)
    with pool.running():
        pool.shell("condor_submit job.sub; condor_wait -wait 600 job.log", folder)
    check_log(folder / "job.log", 1 + FOLLOWERS)
    return [line.split() for line in (folder / "times").read_text().splitlines()]


if __name__ == "__main__":
    run_script(main)
