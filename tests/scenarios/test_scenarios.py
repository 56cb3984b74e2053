"""Each scenario prints on Kuntur what it printed on HTCondor. See README.md."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TOGETHER = HERE / "parallel"  # at once, so that the gangs compete for one partitionable slot
SCENARIOS = [*sorted(path for path in HERE.glob("*/*.sh") if path.parent != TOGETHER), TOGETHER]


@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param(path, marks=[pytest.mark.long] if place % 3 else [])
        for place, path in enumerate(SCENARIOS)
    ],
    ids=lambda path: str(path.relative_to(HERE).with_suffix("")),
)
def test_scenario_prints_what_htcondor_printed(pool, scenario):
    if not pool.shims.exists():
        pool.run("kuntur", "shims", pool.shims)

    runner = [sys.executable, HERE / "run.py", scenario]
    result = subprocess.run(runner, env=pool.environ, capture_output=True, text=True)

    if result.returncode:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
