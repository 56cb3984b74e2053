"""What all tests share: seeded property tests, and skips that CI counts as failures."""

import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("KUNTUR_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, though everything should be installed: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
