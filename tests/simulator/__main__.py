"""Run many seeds: `python -m simulator FIRST COUNT`, in tests/."""

import argparse
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulator.scenario import Failure, run_seed


def _outcome(seed):
    try:
        return run_seed(seed)
    except Failure as failure:
        return "".join(traceback.format_exception(failure)) if failure.__cause__ else str(failure)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    seeds, totals = range(options.first, options.first + options.count), Counter(failures=0)
    with ProcessPoolExecutor(options.processes) as processes:
        for outcome in processes.map(_outcome, seeds, chunksize=10):
            if isinstance(outcome, str):  # only the first failure's whole story
                print(outcome.splitlines()[-1] if totals["failures"] else outcome, flush=True)
                outcome = Counter(failures=1)
            totals.update(outcome, seeds=1)
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(totals.items())))
    return bool(totals["failures"])


if __name__ == "__main__":
    sys.exit(main())
