"""Each scenario prints on Kuntur what it printed on HTCondor. See README.md."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCENARIOS = sorted(HERE.glob("*/*.sh"))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario_prints_what_htcondor_printed(pool, scenario):
    if not pool.shims.exists():
        pool.run("kuntur", "shims", pool.shims)

    runner = [sys.executable, HERE / "run.py", scenario]
    result = subprocess.run(runner, env=pool.environ, capture_output=True, text=True)

    if result.returncode:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
