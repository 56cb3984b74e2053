import signal
import subprocess
from pathlib import Path

import pytest
from support.terminal import heed_ctrl_c

from kuntur.formats.eventlog import Style, format_event
from kuntur.model import events
from kuntur.model.ids import JobId

HOST = "<127.0.0.1:9618>"
KINDS = {
    "submit": lambda job: events.Submitted(job, 0, HOST),
    "start": lambda job: events.Executing(job, 0, HOST),
    "end": lambda job: events.Terminated(job, 0),
    "abort": lambda job: events.Aborted(job, 0, "why"),
    "hold": lambda job: events.Held(job, 0, "why", 1),
    "open": lambda job: events.ClusterSubmitted(job, 0, HOST),
    "close": lambda job: events.ClusterRemoved(job, 0),
}
LOGS = {
    "empty": "",
    "done": "submit 1.0, submit 1.1, start 1.0, end 1.0, abort 1.1",
    "second cluster waits": "submit 1.0, end 1.0, submit 2.0, hold 2.0",
    "no submission": "start 1.0, end 1.0",
    "factory": "open 1.-1, submit 1.0, end 1.0, submit 1.1, end 1.1, close 1.-1",
}
LINES = ["-wait 0 log", "-wait 0 -num 3 log", "-wait 0 -num 1 log", "-wait 0 -status log 1"]
LINES += ["log 1", "log 1.0.0", "log 7", "log one", "-allevents log", "-wait 0 log -1"]
CASES = [(log, line) for log in LOGS for line in LINES]
CASES += [("second cluster waits", "-wait 1 log"), ("done", "-wait 1 -num 1 log 7")]


def text(story, style=Style.CLASSIC):
    steps = (step.split() for step in story.split(",") if step)
    made = (KINDS[kind](JobId(*map(int, job.split(".")))) for kind, job in steps)
    return "".join(format_event(event, style) for event in made)


def append(more):
    with open("log", "a") as log:
        log.write(more)


@pytest.fixture
def follow(no_pool, folder):
    """Start `condor_wait -status` on a log, and return it with a way to await its next line."""
    started = []

    def start(story, *words):
        append(text(story))
        command = [no_pool.shims / "condor_wait", "-status", "log", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(
            process := subprocess.Popen(command, text=True, preexec_fn=heed_ctrl_c, **pipes)
        )
        return process, lambda: process.stdout.readline().rstrip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(("log", "line"), CASES)
def test_it_answers_as_htcondors_does(no_pool, htcondor, folder, log, line):
    append(text(LOGS[log]))

    theirs = htcondor("condor_wait", *line.split())
    ours = no_pool.run("condor_wait", *line.split(), check=False)

    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)


@pytest.mark.parametrize("style", Style)
def test_it_reads_each_style_of_log(no_pool, folder, style):
    append(text(LOGS["second cluster waits"], style))

    assert no_pool.run("condor_wait", "log", "1").stdout == "All jobs done.\n"
    assert no_pool.run("condor_wait", "-wait", "0.1", "log", check=False).returncode == 1


def test_echo_prints_the_events_of_the_chosen_job(no_pool, folder):
    append(text(LOGS["done"]))

    echoed = no_pool.run("condor_wait", "-echo", "log", "1.1").stdout

    assert echoed == text("submit 1.1, abort 1.1") + "All jobs done.\n"


def test_an_event_counts_only_once_it_is_whole(follow):
    process, line = follow("submit 1.0")
    assert line() == "1.0.0 submitted"
    ending = text("end 1.0")

    append(text("submit 1.1, abort 1.1") + ending[:-10])
    assert [line(), line()] == ["1.1.0 submitted", "1.1.0 aborted"]
    append(ending[-10:])

    assert [line(), line(), process.wait()] == ["1.0.0 completed", "All jobs done.", 0]


def test_it_waits_through_the_pause_between_a_factorys_jobs(follow):
    process, line = follow("open 1.-1, submit 1.0, end 1.0")
    assert [line(), line()] == ["1.0.0 submitted", "1.0.0 completed"]

    append(text("submit 1.1, end 1.1, close 1.-1"))

    assert process.communicate()[0] == "1.1.0 submitted\n1.1.0 completed\nAll jobs done.\n"


def test_it_waits_for_a_job_that_its_factory_has_yet_to_make(no_pool, folder):
    append(text("open 1.-1, submit 1.0"))

    assert no_pool.run("condor_wait", "-wait", "0.1", "log", "1.1", check=False).returncode == 1


def test_a_factory_whose_jobs_stay_in_the_queue_does_not_hang_it(no_pool, folder):
    append(text("open 1.-1, submit 1.0, end 1.0"))

    assert no_pool.run("condor_wait", "log", timeout=60).stdout == "All jobs done.\n"


@pytest.mark.parametrize("spoil", [Path.unlink, lambda log: log.write_text("")], ids=["rm", "cut"])
def test_a_log_that_is_lost_ends_the_wait_with_an_error(follow, spoil):
    process, line = follow("submit 1.0")
    assert line() == "1.0.0 submitted"

    spoil(Path("log"))

    assert "cut short or deleted" in process.communicate()[1]
    assert process.returncode == 1


def test_ctrl_c_ends_it_quietly(follow):
    process, line = follow("submit 1.0")
    assert line() == "1.0.0 submitted"

    process.send_signal(signal.SIGINT)

    assert (process.communicate()[1], process.returncode) == ("", -signal.SIGINT)
