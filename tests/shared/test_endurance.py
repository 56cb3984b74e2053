"""A thousand jobs on real processes, while the server and the workers keep being killed."""

import itertools
from collections import Counter
from pathlib import Path

import pytest
from support.pools import program, until
from support.probes import logged

JOBS, KILLS, LINES = 1000, 6, 200


@pytest.mark.timeout(600)
@pytest.mark.long
def test_each_of_a_thousand_jobs_runs_once_through_repeated_kills(new_shared_pool):
    pool = new_shared_pool()
    workers = [pool.add_worker("NUM_CPUS=4") for _ in range(2)]
    runs = pool.folder / "runs"
    runs.touch()
    runs.chmod(0o666)
    Path("input").write_text("shared input\n")
    program("job.sh", f"echo $1 >> '{runs}'\ncat input\nseq $1 $(($1 + {LINES})) > result.$1")
    pool.submit(
        "executable = job.sh\narguments = $(Process)\ntransfer_input_files = input\n"
        f"output = out.$(Process)\nlog = events.log\nqueue {JOBS}"
    )

    victims = itertools.cycle([[pool.server], workers[:1], [pool.server, *workers]])
    for kill, services in zip(range(1, KILLS + 1), victims, strict=False):
        due = kill * JOBS // (KILLS + 2)
        until(lambda due=due: len(runs.read_text().split()) >= due, f"{due} runs", timeout=120)
        assert len(list(Path().glob("result.*"))) < JOBS, "nothing is left to disturb"
        for service in services:
            service.kill()
        for service in services:
            service.start()
    until(pool.answers, "the server to answer")
    progress = pool.api.wait(timeout=300)

    assert progress.succeeded == JOBS, progress
    assert Counter(map(int, runs.read_text().split())) == Counter(range(JOBS))
    for proc in range(JOBS):
        expected = "".join(f"{number}\n" for number in range(proc, proc + LINES + 1))
        assert Path(f"result.{proc}").read_text() == expected
        assert Path(f"out.{proc}").read_text() == "shared input\n"
    assert not list(Path().glob(".kuntur*"))
    events = logged("events.log")
    assert sorted(events) == list(range(JOBS))
    for proc, numbers in events.items():
        story = [number for number in numbers if number not in (6, 22, 23)]
        assert story == [0, 40, 40, 1, 40, 40, 5], (proc, numbers)
        assert numbers.count(22) == numbers.count(23), (proc, numbers)
    assert any(22 in numbers for numbers in events.values())
    for worker in workers:
        until(lambda w=worker: not list(w.home.path.glob("execute/job-*")), "sandboxes to go")
    assert pool.complaints() == []
