"""What every command does alike: help, mistakes, and surroundings that are broken."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support.pools import KUNTUR

import kuntur
from kuntur.cli import group

COMMANDS = [
    "run",
    "submit",
    "wait",
    "q",
    "why",
    "tail",
    "shell",
    "fetch",
    "history",
    "usage",
    "status",
    "web",
    "users",
    "hold",
    "release",
    "rm",
    "suspend",
    "continue",
    "vacate",
    "drain",
    "up",
    "down",
    "server",
    "worker",
    "token",
    "login",
    "logout",
    "config",
    "reconfig",
    "doctor",
    "backup",
    "pilots",
    "migrate",
]


@pytest.mark.usefixtures("only_sqlite")
def test_version_and_help_need_no_pool(own_pool):
    assert own_pool.run("kuntur", "--version").stdout == f"kuntur {kuntur.__version__}\n"
    listed = own_pool.run("kuntur", "-h").stdout.partition("Commands:\n")[2]
    names = [line.split()[0] for line in listed.splitlines()]
    assert names == [*COMMANDS, "eval", "shims", "bindings", "completion"]
    assert not own_pool.home.path.exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    examples = (
        CliRunner().invoke(group._kuntur, [command, "--help"]).stdout.partition("Examples:\n")[2]
    )
    assert examples.lstrip().startswith(f"kuntur {command}")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("sumbit", "submit"), ("queue", "q"), ("condor_rm", "rm"), ("a b.sub", "run 'a b.sub'")],
)
def test_mistyped_command_gets_a_suggestion(own_pool, folder, typed, meant):
    (folder / "a b.sub").touch()
    result = own_pool.run("kuntur", typed, check=False)
    assert result.returncode == 2
    assert f"Did you mean `kuntur {meant}`?" in result.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["q", "twelve"], "ERROR: 'twelve' is not a job id\nGive a cluster"),
        (["rm", "-c", "JobStatus =="], "ERROR: --constraint"),
        (["rm", "-c", ""], "ERROR: --constraint"),
        (["run", "flow.DAG"], "flow.DAG"),
        (["run", "flow.dag", "a=1"], "ERROR: flow.dag: a DAG takes no NAME=VALUE"),
        (["run", "--force", "a.sub"], "are for a DAG"),
        (["run", "a.sub", "b.sub"], "ERROR: 'b.sub' is not of the form NAME=VALUE"),
        (["submit", "caf\udce9\x1b[2J.sub"], r"caf\xe9\x1b[2J.sub: no such file"),
    ],
)
def test_bad_input_is_refused_without_starting_a_pool(own_pool, words, complaint):
    result = own_pool.run("kuntur", *words, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert complaint in result.stderr
    assert own_pool.home.pid("server") is None


def test_deleted_folder_stops_a_submit_but_not_a_listing(pool):
    script = "mkdir gone && cd gone && rmdir ../gone && kuntur q && kuntur submit job.sub"
    result = pool.run("sh", "-c", script, check=False)
    assert "The queue is empty" in result.stdout
    assert result.returncode == 1
    assert "ERROR: the current folder no longer exists" in result.stderr


@pytest.mark.parametrize("words", [["q"], ["q", "--json"], ["status"]])
def test_closed_pipe_ends_quietly(pool, words):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
    result = pool.run("kuntur", *words, check=False, **streams)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_full_disk_is_an_error(pool):
    result = pool.run("sh", "-c", "kuntur q --json >/dev/full", check=False)
    assert (result.returncode, result.stderr) == (1, "ERROR: No space left on device\n")


def test_listing_loads_nothing_heavy(pool):
    imports = pool.run(sys.executable, "-X", "importtime", KUNTUR, "q").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "kuntur.cli.tables" in loaded
    assert not loaded & {"rich", "aiohttp", "sqlalchemy", "kuntur.formats.submit"}
