"""What `condor_submit_dag` writes, keeps and refuses. No pool runs."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from kuntur.cli.condor import submit_dag
from kuntur.cli.condor.dag_flags import dagman_options
from kuntur.errors import KunturError
from kuntur.formats.arguments import job_arguments
from kuntur.formats.config import load_config
from kuntur.formats.environment import job_environment
from kuntur.formats.submit import read_submit


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "home"))
    Path("node.sub").write_text("executable = /bin/true\nrequest_cpus = $(cpus:1)\nqueue\n")
    Path("my.dag").write_text("JOB A node.sub\n")


def prepare(*words):
    assert submit_dag.main(["-no_submit", *words]) == 0
    file = Path(f"{words[-1]}.condor.sub")
    environ = {"WANTED": "1", "ALSO": "2", "SECRET": "3"}
    config = load_config(Path("home"), environ={})
    description = read_submit(file, config, cwd=Path.cwd(), environ=environ)
    (job,) = (job for plan in description.clusters(lambda: 7) for job in plan.procs)
    assert description.warnings == []
    return job


def test_the_runner_gets_what_the_command_and_the_dag_say_whatever_the_names(capsys):
    name = 'it\'s "mí" $(x).dag'
    Path(name).write_text('JOB A node.sub\nENV GET WANTED\nENV SET A=b c\nSET_JOB_ATTR Team="red"')
    Path("extra").write_text("+Inserted = 1\n+Late = 1\n")
    job = prepare(
        *["-MaxJobs", "3", "--maxi", "4", "-maxpre", "5", "-MAXPOST", "6", "-p", "-2"],
        *["-batch-name", "My $(Batch)", "-AlwaysRunPost", "-notification", "Error"],
        *["-include_env", "ALSO", "-insert_env", "D=e;F=g", "-insert_sub_file", "extra"],
        *["-a", "+Late = 2", name],
    )
    options = dagman_options(job_arguments(job))
    assert (options.files, options.lock_path) == ((name,), f"{name}.lock")
    assert (options.max_jobs, options.max_idle, options.max_pre, options.max_post) == (3, 4, 5, 6)
    assert (options.priority, options.always_run_post) == (-2, True)
    assert options.batch_name == job["JobBatchName"] == "My $(Batch)"
    environment = job_environment(job)
    assert environment.items() >= {"WANTED": "1", "ALSO": "2", "A": "b c", "F": "g"}.items()
    assert "SECRET" not in environment
    assert [job[each] for each in ("JobUniverse", "Team", "Inserted", "Late")] == [7, "red", 1, 2]
    assert job["OtherJobRemoveRequirements"] == "DAGManJobId =?= 7"
    assert (
        f"Log of DAGMan debugging messages{' ' * 19}: {name}.dagman.out\n"
        in capsys.readouterr().out
    )
    runner = subprocess.run([job["Cmd"], "-help"], env=environment, capture_output=True, text=True)
    assert runner.stdout.startswith("Usage: condor_dagman"), runner.stderr


def test_an_earlier_run_is_resumed_updated_or_forced_but_never_overwritten(capsys):
    prepare("-maxjobs", "3", "-maxidle", "4", "my.dag")
    with pytest.raises(KunturError, match=r'^ERROR: "my\.dag\.condor\.sub" already exists\.'):
        prepare("my.dag")
    options = dagman_options(job_arguments(prepare("-update_submit", "-maxidle", "9", "my.dag")))
    assert (options.max_jobs, options.max_idle) == (3, 9)

    for name in ("rescue001", "rescue002", "lib.out", "dagman.out"):
        Path(f"my.dag.{name}").touch()
    prepare("my.dag")
    assert "Running rescue DAG 2\n" in capsys.readouterr().out
    with pytest.raises(KunturError, match="already exists"):
        prepare("-autorescue", "0", "my.dag")
    with pytest.raises(KunturError, match=r"my\.dag\.rescue003 does not exist"):
        prepare("-dorescuefrom", "3", "my.dag")
    with open("my.dag.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(KunturError, match="is running"):
            prepare("-force", "my.dag")
    assert Path("my.dag.rescue002").exists()

    prepare("-f", "my.dag")
    left = sorted(file.name.removeprefix("my.dag.") for file in Path().glob("my.dag.*"))
    assert left == ["condor.sub", "dagman.out", "rescue001.old", "rescue002.old"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no DAG file"),
        ("absent.dag", "no such file"),
        ("-remote there my.dag", "-remote is not supported"),
        ("-maxjobs -1 my.dag", "between 0 and"),
        ("-notification often my.dag", "must be one of"),
        ("-AlwaysRunPost -DontAlwaysRunPost my.dag", "contradict"),
        ("-append queue my.dag", "holds a queue statement"),
        ("-config absent my.dag", "-config: cannot read"),
        ("-outfile_dir absent my.dag", "absent does not exist"),
        ("-insert_env lonely my.dag", "sets no variable"),
    ],
)
def test_a_refused_command_changes_no_file(words, message):
    Path("my.dag.rescue001").touch()
    before = sorted(os.listdir())
    with pytest.raises(KunturError, match=message):
        submit_dag.main(["-no_submit", "-force", *words.split()])
    assert sorted(os.listdir()) == before


def test_faulty_nodes_are_warned_of_unless_their_files_may_yet_be_written(capsys):
    Path("command.sub").write_text("include command : touch ran\nexecutable = /bin/true\nqueue\n")
    Path("my.dag").write_text(
        'JOB A node.sub\nJOB B node.sub\nVARS B cpus="a few"\nJOB C absent.sub\n'
        "JOB D later.sub\nPARENT A CHILD D\nJOB E made.sub\nSCRIPT PRE E /bin/true\n"
        "JOB F unread.sub NOOP\nJOB G command.sub\n"
    )
    prepare("my.dag")
    places = [line.partition(" will fail")[0] for line in capsys.readouterr().err.splitlines()]
    assert places == ["WARNING: my.dag:4: node C", "WARNING: node.sub:2: node B"]
    assert not Path("ran").exists()


def test_recursing_writes_the_submit_files_of_sub_dags():
    Path("in").mkdir()
    Path("in/inner.dag").write_text("SUBDAG EXTERNAL again my.dag DIR ..\n")
    Path("my.dag").write_text("SUBDAG EXTERNAL A inner.dag DIR in\n")
    prepare("-do_recurse", "-maxjobs", "2", "-batch-name", "all", "my.dag")
    inner = Path("in/inner.dag.condor.sub").read_text()
    assert "-Batch-Name all" in inner
    assert "-MaxJobs" not in inner
