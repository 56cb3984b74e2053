"""Snakemake, and HTCondor's own commands, unchanged."""

from pathlib import Path

import pytest
from support.bindings import SNAKEMAKE, Client
from support.pools import until
from support.real_tools import real_tool

SNAKEFILE = """
rule count:
    input: "twice.txt"
    output: "count.txt"
    shell: "wc -l < {input} > {output}"

rule twice:
    input: "once.txt"
    output: "twice.txt"
    resources: max_materialize=1
    shell: "cat {input} {input} > {output}"

rule once:
    output: "once.txt"
    shell: "echo $BATCH_SYSTEM > {output}"

rule broken:
    output: "never.txt"
    shell: "exit 3"
"""


@pytest.fixture
def snakemake(personal):
    client = Client(personal, "24.x")
    Path("Snakefile").write_text(SNAKEFILE)
    command = [SNAKEMAKE / "bin/snakemake", "--executor", "htcondor", "--jobs", "3"]
    command += ["--seconds-between-status-checks", "1"]
    return lambda *targets, **options: client.command(*command, *targets, **options)


def test_snakemake_runs_a_workflow_of_three_rules(snakemake, personal):
    snakemake()

    assert (Path("once.txt").read_text(), Path("count.txt").read_text()) == ("HTCondor\n", "2\n")
    ended = [(ad["JobBatchName"], ad["ExitCode"]) for ad in personal.api.history(limit=3)]
    assert ended == [("count-0", 0), ("twice-1", 0), ("once-2", 0)]


def test_snakemake_reports_a_failing_rule(snakemake):
    failed = snakemake("broken", check=False)

    assert failed.returncode == 1
    assert "Error in rule broken" in failed.stderr and "failed with ExitCode 1" in failed.stderr


def test_htcondors_own_commands_submit_list_and_remove(personal):
    client = Client(personal)
    Path("job.sub").write_text("executable = /bin/sleep\narguments = 60$(Process)\nqueue 2\n")

    def condor(name, *arguments, **options):
        done = client.command(real_tool(f"condor_{name}"), *arguments, **options)
        return done.stdout + done.stderr

    said = condor("submit", "job.sub")
    cluster = int(said.split("2 job(s) submitted to cluster ")[1].rstrip(".\n"))
    until(lambda: condor("q", "-af", "JobStatus", "Args") == "2 600\n2 601\n")
    assert "Total for query: 2 jobs; 0 completed, 0 removed, 0 idle, 2 running" in condor("q")
    assert condor("status", "-claimed", "-af", "JobId").split() == [f"{cluster}.0", f"{cluster}.1"]
    assert condor("status").count("Claimed   Busy") == 2
    assert condor("hold", f"{cluster}.0") == f"Job {cluster}.0 held\n"
    assert condor("release", cluster) == f"All jobs in cluster {cluster} have been released\n"
    assert "for 2 matching jobs" in condor("qedit", cluster, "Note", "1")
    assert condor("prio", "-p", 5, f"{cluster}.1") + condor("prio", "+2", cluster) == ""
    assert condor("q", "-af", "JobPrio") == "2\n7\n"
    assert condor("rm", f"{cluster}.7", check=False).strip() == f"Job {cluster}.7 not found"
    assert "have been marked for removal" in condor("rm", cluster)
    until(lambda: not condor("q", "-af", "ProcId"))
    host, port = client.address
    ended = condor("history", "-name", f"<{host}:{port}>", cluster, "-af", "JobStatus", "Note")
    assert ended == "3 1\n3 1\n"
