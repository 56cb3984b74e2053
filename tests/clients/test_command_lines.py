"""What Nextflow 26 and law 0.1.21 write, run and parse, through the lives of their jobs.

Neither is installed: one needs Java, and the other a whole analysis. The two classes below give
the same commands, and read the answers by the same rules.
"""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import dropwhile, takewhile
from pathlib import Path

from support.pools import program, until


class Nextflow:
    def __init__(self, pool):
        self.pool = pool

    def submit(self, work, script, *directives):
        work.mkdir(parents=True)
        program(work / ".command.run", f"cd '{work}'\n{script}\necho $? >.exitcode")
        lines = ["universe = vanilla", "executable = .command.run", "log = .command.log"]
        lines += ["getenv = true", *directives, "queue", ""]
        (work / ".command.condor").write_text("\n".join(lines))
        return re.split("[ -]", self._run("condor_submit", "--terse", ".command.condor", cwd=work))[
            0
        ]

    def letters(self):
        lines = self._run("condor_q", "-nobatch").splitlines()
        _heading, *rest = dropwhile(lambda line: not line.startswith(" ID "), lines)
        return {row.split()[0]: row.split()[5] for row in takewhile(str.strip, rest)}

    def _run(self, *command, **options):
        """It reads stderr together with stdout, so no warning may come before an id."""
        merged = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # A knob of which Kuntur warns.
        environ = self.pool.environ | {"_CONDOR_STARTD_CRON_JOBLIST": "probe"}
        return self.pool.run(*command, env=environ, **merged, **options).stdout


class Law:
    ATTRIBUTES = (
        "ClusterId ProcId JobStatus ExitCode ExitStatus HoldReason RemoveReason MemoryUsage"
    )

    def __init__(self, pool):
        self.pool = pool

    def submit(self, *words):
        lines = self.pool.run("condor_submit", *words).stdout.splitlines()
        found = [re.match(r"^(\d+) job\(s\) submitted to cluster (\d+)\.$", line) for line in lines]
        return [f"{match[2]}.{proc}" for match in found if match for proc in range(int(match[1]))]

    def query(self, jobs):
        """The queue first, then the history for the rest. law fails a job that is in neither."""
        found = self._list("condor_q", jobs, "RemoteHost")
        if missing := [job for job in jobs if job not in found]:
            found |= self._list("condor_history", missing, "LastRemoteHost")
        return found

    def _list(self, command, jobs, host):
        words = [*jobs, "-af:lng", *self.ATTRIBUTES.split(), host, "-limit", len(jobs)]
        blocks = self.pool.run(command, *words).stdout.strip().split("\n\n")
        ads = [dict(re.findall(r'(\w+) = "?([^"\n]*)"?\n', block + "\n")) for block in blocks]
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads if ad}


def has_status(pool, job, status):
    return pool.ad(job)["JobStatus"] == status


def test_nextflow_follows_tasks_that_end_wait_are_held_overrun_and_are_killed(pool, folder):
    nextflow = Nextflow(pool)
    work = folder / "work/3f"
    limit = "periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > {}"
    sizes = ["request_cpus = 2", "machine_count = 1", "request_memory = 1.5 GB"]
    sizes += ["request_disk = 10 MB", limit.format(3600)]
    script = "until [ -e go ]; do sleep 0.05; done; echo $KUNTUR_HOME >result"
    task = nextflow.submit(work / "a1", script, *sizes)
    large = nextflow.submit(work / "b2", "true", "request_memory = 900 TB")
    slow = nextflow.submit(work / "c3", "sleep 600")
    late = nextflow.submit(work / "d4", "sleep 600", limit.format(0))
    assert "PeriodicRemove" in pool.finish(late)["RemoveReason"]
    until(lambda: has_status(pool, task, 2) and has_status(pool, slow, 2), "the tasks to start")
    assert [pool.ad(task)[name] for name in ("RequestCpus", "RequestMemory")] == [2, 1536]
    assert nextflow.letters() == {task: "R", large: "I", slow: "R"}

    pool.api.act("hold", large)
    (work / "a1/go").touch()
    pool.finish(task)
    assert nextflow.letters() == {large: "H", slow: "R"}
    assert (work / "a1/.exitcode").read_text() == "0\n"
    assert (work / "a1/result").read_text() == f"{pool.home.path}\n"
    assert "Normal termination (return value 0)" in (work / "a1/.command.log").read_text()

    pool.run("condor_rm", large, slow)
    pool.api.wait(timeout=60)
    assert nextflow.letters() == {}


_LAW_JOB = """\
universe = vanilla
executable = wrapper.sh
log = log{postfix}.txt
output = stdout{postfix}.txt
error = stderr{postfix}.txt
should_transfer_files = YES
transfer_input_files = wrapper.sh,job.sh
transfer_output_files = stdall{postfix}.txt
when_to_transfer_output = ON_EXIT
transfer_output_remaps = "stdall{postfix}.txt = logs/stdall{postfix}.txt"
notification = Never
environment = "LAW_HTCONDOR_JOB_CLUSTER=$(Cluster) LAW_HTCONDOR_JOB_PROCESS=$(Process)"
"""


def write_law_files(script):
    Path("logs").mkdir()
    program("wrapper.sh", 'exec bash job.sh "$@"')
    Path("job.sh").write_text(script)


def test_law_follows_a_group_of_jobs_to_each_kind_of_end(pool, folder):
    law = Law(pool)
    first_line = pool.run("condor_version").stdout.splitlines()[0]
    version = re.match(r"^\$CondorVersion: (\d+)\.(\d+)\.(\d+) .+$", first_line)
    assert tuple(map(int, version.groups())) >= (8, 5, 6)
    write_law_files(
        """
        [ $1 = _mute ] || echo $LAW_HTCONDOR_JOB_CLUSTER.$LAW_HTCONDOR_JOB_PROCESS >$2
        case $1 in _bad) exit 60 ;; _slow) sleep 600 ;; esac
        """
    )
    postfixes = ("_good", "_bad", "_mute", "_slow")
    items = "".join(f"    {name}, {name} stdall$(law_job_postfix).txt\n" for name in postfixes)
    queue = f"queue law_job_postfix, arguments from (\n{items})\n"
    Path("group.jdl").write_text(_LAW_JOB.format(postfix="$(law_job_postfix)") + queue)

    good, bad, mute, slow = jobs = law.submit("group.jdl")
    pool.api.wait([good, bad, mute], timeout=60)
    until(lambda: has_status(pool, slow, 2), "the last job to start")
    ads = law.query([*jobs, "999999.0"])

    assert {job: (ad["JobStatus"], ad["ExitCode"]) for job, ad in ads.items() if job != mute} == {
        good: ("4", "0"),
        bad: ("4", "60"),
        slow: ("2", "undefined"),
    }
    assert Path("logs/stdall_good.txt").read_text() == f"{good}\n"
    assert ads[good]["HoldReason"] == ads[good]["RemoveReason"] == "undefined"
    assert ads[good]["MemoryUsage"].isdigit()
    assert "@" in ads[good]["LastRemoteHost"] and "@" in ads[slow]["RemoteHost"]
    assert ads[slow]["ExitStatus"] in ("0", "undefined")
    assert ads[mute]["JobStatus"] == "5"
    assert "stdall_mute.txt" in ads[mute]["HoldReason"]

    pool.run("condor_rm", mute, slow)
    for ad in map(law.query([mute, slow]).get, [mute, slow]):
        assert ad["JobStatus"] == "3"
        assert "condor_rm" in ad["RemoveReason"]


def test_law_never_finds_a_job_in_neither_the_queue_nor_the_history(pool, folder):
    law = Law(pool)
    write_law_files("echo done >$1")
    for name in "ab":
        statements = f"arguments = stdall_{name}$(Process).txt\nqueue\n" * 30
        text = _LAW_JOB.format(postfix=f"_{name}$(Process)") + "hold = true\n" + statements
        Path(f"{name}.jdl").write_text(text)
    jobs = law.submit("a.jdl", "b.jdl")
    assert len(set(jobs)) == 60

    def follow_closely():
        """The same two questions, many times more often than commands can ask them."""
        while True:
            queued = {f"{ad['ClusterId']}.{ad['ProcId']}" for ad in pool.api.query(jobs)}
            missing = [job for job in jobs if job not in queued]
            assert len(list(pool.api.history(missing, attributes=["ProcId"]))) == len(missing)
            if not queued:
                return

    def all_have_completed():
        ads = law.query(jobs)
        assert sorted(ads) == sorted(jobs)
        statuses = {ad["JobStatus"] for ad in ads.values()}
        assert statuses <= {"1", "2", "4"}
        return statuses == {"4"}

    with ThreadPoolExecutor() as threads:
        pool.api.act("release", jobs)
        follower = threads.submit(follow_closely)
        try:
            until(all_have_completed, "the jobs to complete")
        finally:
            pool.api.act("remove", jobs)
        follower.result()
    assert len(list(Path("logs").iterdir())) == 60
