"""The logs of the pool's own processes."""

import re

import pytest
from support.pools import until

from kuntur.errors import ConfigError
from kuntur.formats.config import load_config
from kuntur.host.home import ROLES
from kuntur.host.log_settings import log_settings
from kuntur.host.reloading import LiveConfig

TRUE = "executable = /bin/true\nqueue"


def log(pool, role):
    return (pool.home.path / "log" / f"{role}.log").read_text()


def said(pool, role, job):
    return re.findall(rf"^\S+ \S+ (\w+) job {job}\.0: (.*)", log(pool, role), re.MULTILINE)


def test_level_is_raised_and_lowered_in_all_three_processes_without_a_restart(own_pool):
    own_pool.up()
    pids = [own_pool.home.pid(role) for role in ROLES]

    assert "Applied LOG_LEVEL" in own_pool.up("LOG_LEVEL=debug").stdout
    loud = own_pool.submit(f"environment = TOKEN=hunter2\n{TRUE}")
    own_pool.finish(loud)
    own_pool.up("LOG_LEVEL=INFO")
    quiet = own_pool.submit(TRUE)
    own_pool.finish(quiet)

    assert [own_pool.home.pid(role) for role in ROLES] == pids
    for role in ROLES:
        assert "DEBUG" in dict(said(own_pool, role, loud)), role
        assert "hunter2" not in log(own_pool, role)
    assert [line for role in ROLES for line in said(own_pool, role, quiet)] == [
        ("INFO", "attempt 1 ended: The program exited with code 0")
    ]


def test_holds_releases_and_removals_are_logged_and_no_reason_can_forge_a_line(pool):
    job = pool.submit(f"requirements = false\n{TRUE}")
    pool.api.act("hold", job, reason="a\n2030-01-01 00:00:00,000 ERROR %s\u2028\x1b[2J")
    pool.api.act("release", job, reason="b")
    pool.api.act("remove", job, reason="c")

    assert said(pool, "server", job) == [
        ("INFO", r"held: a\n2030-01-01 00:00:00,000 ERROR %s\u2028\x1b[2J"),
        ("INFO", "released: b"),
        ("INFO", "removed: c"),
    ]


@pytest.mark.parametrize(
    "fault",
    [
        "executable = /bin/false",
        "executable = /no/such\ntransfer_executable = false",
        "executable = /bin/true\nshould_transfer_files = YES\ntransfer_output_files = none",
    ],
)
def test_a_users_faulty_job_logs_nothing_above_info(pool, fault):
    job = pool.submit(f"{fault}\nqueue")
    pool.finish(job)
    assert said(pool, "server", job)
    assert pool.complaints() == []


def test_logs_rotate(own_pool):
    own_pool.up("MAX_DEFAULT_LOG=1 Kb", "MAX_NUM_DEFAULT_LOG=2", "ALL_DEBUG=D_FULLDEBUG")
    expected = {f"{role}.log{suffix}" for role in ROLES for suffix in ("", ".1", ".2")}
    expected |= {"match.log", "match.log.1"}
    folder = own_pool.home.path / "log"

    def has_rotated():
        """A file rotates between writes, and how many lines share one depends on timing."""
        own_pool.finish(own_pool.submit(f"{TRUE} 30"))
        return {path.name for path in folder.iterdir()} == expected

    until(has_rotated, "two backups of each")


def settings(home, role, **knobs):
    environ = {f"_CONDOR_{name}": value for name, value in knobs.items()}
    return log_settings(LiveConfig(lambda: load_config(home, environ=environ)), role)


@pytest.mark.parametrize(
    ("knobs", "louder"),
    [
        ({"ALL_DEBUG": "D_PID D_CAT, D_SUB_SECOND -D_FULLDEBUG D_ALL:0"}, []),
        ({"ALL_DEBUG": "D_PID|d_always:2"}, list(ROLES)),
        ({"STARTER_DEBUG": "D_FULLDEBUG", "NEGOTIATOR_DEBUG": "D_ALL"}, ["server", "starter"]),
    ],
)
def test_htcondors_flags_raise_the_level(tmp_path, knobs, louder):
    assert [role for role in ROLES if settings(tmp_path, role, **knobs).level == 10] == louder


@pytest.mark.parametrize(
    ("text", "size"),
    [("640000", 640000), ("2Gb", 2**31), ("3 M", 3 * 2**20), ("8*1024", 8192), ("0", 0)],
)
def test_sizes_are_read_as_htcondor_reads_them(tmp_path, text, size):
    assert settings(tmp_path, "worker", MAX_STARTD_LOG=text).max_bytes == size


@pytest.mark.parametrize("knobs", [{"LOG_LEVEL": "LOUD"}, {"MAX_DEFAULT_LOG": "10 apples"}])
def test_a_level_or_size_that_makes_no_sense_is_refused(tmp_path, knobs):
    with pytest.raises(ConfigError, match=next(iter(knobs))):
        settings(tmp_path, "server", **knobs)
