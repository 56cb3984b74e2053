"""What submit makes of a parallel job, and what it refuses."""

import pytest
from support.real_submit import Submitter

from kuntur.classad import unparse
from kuntur.errors import SubmitError
from kuntur.host.libexec import write_tools
from kuntur.model.jobs import MAX_NODES, NODE_PLACEHOLDER

GANG = "universe = parallel\nmachine_count = 2\nexecutable = /bin/true\n"
MPI = GANG + "executable = kuntur-mpirun\noutput = out\n"


@pytest.fixture
def submitter(tmp_path):
    submitter = Submitter(tmp_path)
    for name in ("prog", "bin/other", "4", "run0/in", "run1/in", "prog.0", "prog.1"):
        submitter.write(name, "#!/bin/sh\n")
    return submitter


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ("arguments = ./prog -n 4 bin/other", "prog"),
        ("arguments = -n 4 --mca btl self,tcp -x A --ranks-per-node=1 bin/other", "bin/other"),
        ("arguments = --new-option 4 -- prog", "prog"),
        ("arguments = --oversubscribe ./prog -- 4", "prog"),
        ("arguments = -n 1 prog : -n 3 bin/other", "prog,bin/other"),
        ("arguments = ./prog.$(Node)", f"prog.{NODE_PLACEHOLDER}"),
        ("arguments = ./prog\ntransfer_input_files = 4, prog", "4,prog"),
        ("arguments = bin/other\ntransfer_input_files = bin", "bin"),
        ("arguments = /bin/true", None),
        ("arguments = hostname", None),
        ("arguments = ./prog\nshould_transfer_files = NO", None),
        ("arguments = ./prog\ntransfer_executable = false", None),
    ],
)
def test_launchers_program_travels(submitter, lines, sent):
    (job,), warnings = submitter.submit(f"{MPI}{lines}\nqueue")
    assert (job["Cmd"], job["TransferExecutable"]) == ("kuntur-mpirun", False)
    assert job.get("TransferInput") == sent
    assert warnings == []


def test_launcher_is_kunturs_own_unless_a_path_names_another(submitter):
    write_tools(submitter.folder / "libexec")
    submitter.write("kuntur-mpirun", "#!/bin/sh\n")
    text = MPI + "arguments = prog\nexecutable = {}\nqueue"
    assert "write `./kuntur-mpirun`" in submitter.warnings(text.format("kuntur-mpirun"))[0]
    assert submitter.jobs(text.format("libexec/kuntur-mpirun"))[0]["Cmd"] == "kuntur-mpirun"
    assert submitter.jobs(text.format("./kuntur-mpirun"))[0]["Cmd"].startswith("/")


def test_node_stands_in_any_text_and_queue_statements_make_one_gang(submitter):
    lines = (
        "executable = $(program)\nprogram = prog.$(Node)\ninitialdir = run$(Node)\ninput = in\n"
        'log = log\n+Half = $(Node) / 2\n+Name = "n$(Node)"\nqueue\n'
        "program = prog\ninitialdir = run0\nmachine_count = 3\nrequest_cpus = 4\nqueue"
    )
    (first, second), warnings = submitter.submit(GANG + lines)
    assert warnings == []
    assert first["ClusterId"] == second["ClusterId"]
    assert [(job["MaxHosts"], job["RequestCpus"]) for job in (first, second)] == [(2, 1), (3, 4)]
    assert first["UserLog"] == str(submitter.folder / "run0/log")
    assert (unparse(first["Half"]), first["Name"]) == ("Node / 2", f"n{NODE_PLACEHOLDER}")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("output = out", "write `output = out.$(Node)`"),
        ("queue\ninput = prog.$(Node)", "cannot read the input prog.2"),
        ("machine_count = 3\nerror = run$(Node)/err", "the folder run2 does not exist"),
        ("queue\nexecutable = prog", "a parallel job of its own"),
        ("executable = kuntur-mpirun\narguments = ./absent", "program absent does not exist"),
    ],
)
def test_warnings(submitter, lines, words):
    (warning,) = submitter.warnings(f"{GANG}{lines}\nqueue")
    assert words in warning


def test_output_on_eviction_is_taken_as_output_on_exit(submitter):
    (job,), (warning,) = submitter.submit(GANG + "when_to_transfer_output=ON_EXIT_OR_EVICT\nqueue")
    assert (job["WhenToTransferOutput"], "acts as ON_EXIT" in warning) == ("ON_EXIT", True)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("executable = /usr/share/mp1script", "executable = kuntur-mpirun"),
        ("executable = mp2script", "executable = kuntur-mpirun"),
        ("executable = kuntur-mpirun", "no program is named"),
        ("executable = kuntur-mpirun\narguments = -hostfile h prog", "nodes are the hosts"),
        ("executable = kuntur-mpirun\narguments = --ranks-per-node 0 prog", "above zero"),
        ("executable = kuntur-mpirun\narguments = prog\nuniverse = vanilla", "universe = parallel"),
        ("machine_count = 3\nexecutable = prog.$(Node)", "prog.2 does not exist"),
        ("machine_count = 3\ninitialdir = run$(Node)", "mkdir -p run2"),
        (f"machine_count = {MAX_NODES}\nqueue\nmachine_count = 1", "more nodes than the limit"),
        ("+ParallelShutdownPolicy = WAIT_FOR_ALL", "double quotes"),
        ('+ParallelShutdownPolicy = "WAIT_FOR_AL"', "Did you mean `WAIT_FOR_ALL`"),
        ("max_idle = 1", "`max_idle` cannot apply"),
        ("checkpoint_exit_code = 85", "`checkpoint_exit_code` cannot apply"),
        ("cron_minute = 5", "`cron_minute` cannot apply"),
        ("request_memory = $(Node)", "a queue statement of its own"),
        ("output = $INT(Node,%03d)", "$INT() cannot work on $(Node)"),
        ("output = $REAL(Node)", "$REAL() cannot work on $(Node)"),
        ("output = $CHOICE(Node, a, b)", "$CHOICE() cannot work on $(Node)"),
        ("output = $SUBSTR(Node, 0, 1)", "$SUBSTR() cannot work on $(Node)"),
        ("output = $STRING(Node,%.2s)", "$STRING() cannot work on $(Node)"),
        ("output = $EVAL($(Node) + 1)", "$EVAL() cannot work on $(Node)"),
        ("priority = $(Node)", "a queue statement of its own"),
        ('requirements = Machine == "n$(Node)"', "a queue statement of its own"),
        ("queue\nuniverse = vanilla", "both parallel jobs and others"),
        ("universe = vanilla\nqueue\nWantParallelScheduling = true", "both parallel jobs and"),
    ],
)
def test_refusals(submitter, lines, words):
    with pytest.raises(SubmitError) as refusal:
        submitter.submit(f"{GANG}{lines}\nqueue")
    said = f"{refusal.value.cause} {refusal.value.remedy}"
    assert words in said
    assert NODE_PLACEHOLDER not in said
