"""What a submission promises beyond HTCondor's attributes: its shape, messages and limits."""

import itertools
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.real_submit import Submitter

from kuntur.classad import UNDEFINED, unparse
from kuntur.errors import SubmitError
from kuntur.formats.arguments import job_arguments
from kuntur.formats.config import load_config
from kuntur.formats.submit import SubmitText, read_submit
from kuntur.formats.submit.catalog import COMMANDS, TOPICS
from kuntur.formats.submit.reference import with_command_tables

TRUE = "executable = /bin/true\n"


@pytest.fixture
def submitter(tmp_path):
    return Submitter(tmp_path)


def test_later_jobs_hold_only_what_differs(submitter):
    first, second = submitter.jobs(TRUE + "arguments = $(Process)\nlog = log\nqueue 2")
    assert first.base is second.base
    assert first.base["ClusterId"] == 1
    assert "ProcId" not in first.base
    assert dict(first.own_items()) == {"ProcId": 0}
    assert dict(second.own_items()) == {"ProcId": 1, "Args": "1"}


def test_job_does_not_inherit_what_only_the_first_job_asked_for(submitter):
    text = 'hold = true\narguments = "a b"\nqueue\nhold = false\narguments = c\noutput = o\nqueue'
    _, second = submitter.jobs(TRUE + text)
    assert second["JobStatus"] == 1
    assert second["HoldReason"] is second["TransferOut"] is UNDEFINED
    assert job_arguments(second) == ["c"]


VARYING = {
    "request_gpus": ["", "0", "2"],
    "gpus_minimum_memory": ["", "4G"],
    "request_foo": ["", "1", "N"],
    "MY.N": ["0", "1", "1.0", "true"],
    "MY.RequestMemory": ["1", "7"],
    "output": ["", "out", "/dev/null"],
    "should_transfer_files": ["", "YES"],
    "transfer_input_files": ["", "/bin/sh", "http://h/x"],
    "container_image": ["", "a.sif", "docker://b"],
    "max_retries": ["", "2"],
    "hold": ["", "true"],
}


@settings(max_examples=25)
@given(st.lists(st.tuples(*map(st.sampled_from, VARYING.values())), min_size=2, max_size=7))
def test_job_in_a_sweep_is_the_job_that_it_would_be_alone(tmp_path_factory, rows):
    submitter = Submitter(tmp_path_factory.mktemp("sweep"))

    def as_items(chosen):
        listed = "".join(",".join(("x", *row)) + "\n" for row in chosen)
        return f"queue x,{','.join(VARYING)} from (\n{listed})"

    def as_statements(chosen):
        text, before = "output = $(out)\n", {}
        for row in chosen:
            now = dict(zip((n.replace("output", "out") for n in VARYING), row, strict=True))
            text += "".join(f"{n} = {now[n]}\n" for n in now if now[n] != before.get(n)) + "queue\n"
            before = now
        return text

    def ads(text):
        jobs = submitter.jobs(TRUE + text)
        skipped = {"ProcId", "QDate", "EnteredCurrentStatus"}
        return [
            {k: unparse(v) for k, v in job.items() if v is not UNDEFINED and k not in skipped}
            for job in jobs
        ]

    for form in (as_items, as_statements):
        assert ads(form(rows)) == [ads(form([row]))[0] for row in rows]


def test_late_job_of_a_sweep_is_checked_like_the_first(submitter):
    rows = [f"out{n} 100" for n in range(5)] + ["missing/out 100", "out 8"]
    text = "output = $(file)\nrequest_memory = $(size)\nqueue file, size from (\n"
    folder, size = submitter.warnings(TRUE + text + "\n".join(rows) + "\n)")
    assert "the folder missing does not exist" in folder
    assert "asks for 8 MiB only" in size


def test_clusters_may_be_listed_before_their_jobs_are_read(submitter):
    text = TRUE + "arguments = a$(Process)\nqueue 2\nexecutable = /bin/sh\narguments = b\nqueue"
    plans = list(submitter.read(text).clusters(itertools.count(7).__next__))
    assert [(plan.id, [job["Args"] for job in plan.procs]) for plan in plans] == [
        (7, ["a0", "a1"]),
        (8, ["b"]),
    ]


@pytest.mark.parametrize("statement", ["queue 0", "queue in ()", "queue matching *.none"])
def test_empty_statement_asks_for_no_cluster(submitter, statement):
    description = submitter.read(TRUE + statement)
    assert list(description.clusters(pytest.fail)) == []
    assert "job.sub:2: the queue statement makes no jobs." in description.warnings


def test_folder_named_after_the_cluster_is_checked_with_the_real_id(submitter):
    (submitter.folder / "run42").mkdir()
    description = submitter.read(TRUE + "initialdir = run$(Cluster)\nqueue")
    assert next(description.clusters(lambda: 42)).ad["Iwd"].endswith("/run42")
    with pytest.raises(SubmitError, match="run43"):
        next(description.clusters(lambda: 43))


@pytest.mark.parametrize(
    ("lines", "limit", "idle"),
    [("max_materialize = 2", 2, None), ("max_materialize = 9", 5, None), ("max_idle = 3", 5, 3)],
)
def test_late_materialization_still_yields_every_job(submitter, lines, limit, idle):
    jobs = submitter.jobs(f"{TRUE}{lines}\nqueue 5")
    assert [dict(job.own_items()) for job in jobs] == [{"ProcId": n} for n in range(5)]
    assert jobs[0]["JobMaterializeLimit"] == limit
    assert jobs[0].get("JobMaterializeMaxIdle") == idle


def test_command_line_macros_come_first_and_appended_lines_last(submitter):
    jobs = submitter.jobs(
        TRUE + 'a = file\nb = file\n+Seen = "$(a) $(b) $(c) $(Item)"',
        macros={"a": "early", "c": "early", "+D": "4"},
        append=["b = late"],
        queue="in (x y)",
    )
    assert [job["Seen"] for job in jobs] == ["file late early x", "file late early y"]
    assert jobs[0]["D"] == 4
    assert len(submitter.jobs(TRUE, append=["queue 3"])) == 3


def test_text_needs_no_file(tmp_path):
    source = SubmitText(TRUE + "colour\nqueue", "<stdin>")
    with pytest.raises(SubmitError, match="<stdin>:2: `colour` is neither"):
        read_submit(source, load_config(tmp_path, environ={}), cwd=tmp_path, environ={})


@pytest.mark.parametrize(
    ("text", "where", "cause", "remedy"),
    [
        (TRUE, "job.sub", "no queue statement", "`queue`"),
        ("exectuable = /bin/true\nqueue", "job.sub:1", "`exectuable`", "Did you mean `executable`"),
        ("executable = true\nqueue", "job.sub:1", "true does not exist", "bin/true`"),
        (TRUE + "universe = grid\nqueue", "job.sub:2", "the grid universe", "vanilla"),
        (TRUE + "universe = VM\nqueue", "job.sub:2", "the vm universe", "container"),
        (TRUE + "universe = java\nqueue", "job.sub:2", "the java universe", "vanilla"),
        (TRUE + "universe = vanila\nqueue", "job.sub:2", "`vanila`", "Did you mean `vanilla`"),
        (TRUE + "\nrequest_memory = 2GiB\nqueue", "job.sub:3", "2GiB", "`2GB`"),
        (TRUE + "+Note = two words\nqueue", "job.sub:2", "+Note = two words", "double quotes"),
        (TRUE + "initialdir = a b\nqueue", "job.sub:2", "does not exist", "mkdir -p 'a b'"),
        (TRUE + "queue\nrank = (\nqueue", "job.sub:3", "rank", "expression"),
        (TRUE + "queue priority in 1 2 x", "job.sub:2", "not `x`", "like `3`"),
        (TRUE + "queue 2 # twice", "job.sub:2", "not a number", "comment"),
        (TRUE + "queue5", "job.sub:2", "queue5", "Did you mean `queue`"),
        (TRUE + "output out\nqueue", "job.sub:2", "output out", "`output = VALUE`"),
        ("JOB A a.sub\n", "job.sub:1", "JOB A", "DAG"),
        (TRUE + "queue from false |", "job.sub:2", "status 1", "by hand"),
        (TRUE + "queue 99999999999", "job.sub:2", "10,000,000", "MAX_JOBS_PER_SUBMISSION"),
        (TRUE + "queue " + "9" * 40, "job.sub:2", "10,000,000", "MAX_JOBS_PER_SUBMISSION"),
        (TRUE + "queue 6000000 in a b", "job.sub:2", "10,000,000", "MAX_JOBS_PER_SUBMISSION"),
        (TRUE + "skip_filechecks = false\nlog = a/b\nqueue", "job.sub:3", "folder a", "mkdir -p a"),
    ],
)
def test_refusal_gives_place_cause_and_remedy(submitter, text, where, cause, remedy):
    with pytest.raises(SubmitError) as refusal:
        submitter.read(text)
    assert refusal.value.where == where
    assert cause in refusal.value.cause
    assert remedy in refusal.value.remedy


@pytest.mark.parametrize(
    ("content", "cause"), [("", "is empty"), ("#!/bin/sh\r\ntrue\r\n", "Windows line endings")]
)
def test_executable_that_cannot_run_is_refused(submitter, content, cause):
    submitter.write("job.sh", content)
    with pytest.raises(SubmitError, match=cause):
        submitter.read("executable = job.sh\nqueue")
    [warning] = submitter.warnings("executable = job.sh\nskip_filechecks = warn\nqueue")
    assert cause in warning


def test_oversized_job_is_refused(submitter):
    attributes = "".join(f'+A{n} = "$(big)"\n' for n in range(9))
    with pytest.raises(SubmitError, match="limit of 16 MiB"):
        submitter.read(f"{TRUE}big = {'x' * 2_000_000}\n{attributes}queue")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("argumnets = 1", "did you mean `arguments`?"),
        ("transfer_input_file = a", "did you mean `transfer_input_files`?"),
        ("request_memroy = 100", "did you mean `request_memory`?"),
        ("request_memroy = 2GB", "did you mean `request_memory`?"),
        ("request_mem = 2GB", "did you mean `request_memory`?"),
        ("request_cpu = 2", "did you mean `request_cpus`?"),
        ("requests_cpus = 2", "did you mean `request_cpus`?"),
        ("colour = red", "nothing uses $(colour)"),
        ("machine_count = 2", "only in the parallel universe"),
        ("gpus_minimum_memory = 2G", "only with `request_gpus`"),
        ("ec2_ami_id = x", "only in the grid universe"),
        ("notify_user = ana@example.org", "no mail is sent"),
        ("x509userproxy = proxy", "no credentials"),
        ("want_job_networking = false", "no effect"),
        ("ulog_execute_attrs = Arch", "no effect"),
        ("transfer_executable = no", "taken as true"),
        ("output = results/out.$(Process)", "mkdir -p results"),
        ("log = logs/log", "mkdir -p logs"),
        ("error = .", "is a folder"),
        ("input = absent", "absent: it does not exist"),
        ("transfer_input_files = in.$(Process)", "in.0: it does not exist"),
    ],
)
def test_doubtful_line_gets_one_warning_and_its_jobs_are_made(submitter, line, message):
    jobs, [warning] = submitter.submit(f"{TRUE}{line}\nqueue 3")
    assert len(jobs) == 3
    assert warning.startswith("job.sub:2: ")
    assert message in warning


@pytest.mark.parametrize(
    "lines",
    [
        "name = x\narguments = $Fn(name)",
        "fast = true\nif $(fast)\nendif",
        "notification = never\nrequirements =\ncopy_to_spool = false",
        "request_licenses = 1",
        "should_transfer_files = YES\noutput = made/later",
        "transfer_input_files = http://host/a, $$(OpSys).tar",
        "skip_filechecks = true\ninput = absent",
    ],
)
def test_sound_lines_get_no_warning(submitter, lines):
    assert submitter.warnings(f"{TRUE}{lines}\nqueue") == []


@pytest.mark.parametrize(
    "line", ['transfer_output_remaps = "a = b"', "transfer_input_files = /etc/passwd"]
)
def test_transfer_that_the_default_mode_would_skip_gets_a_warning(submitter, line):
    [warning] = submitter.warnings(f"{TRUE}{line}\nqueue 2")
    assert "Add `should_transfer_files = YES`" in warning
    assert submitter.warnings(f"{TRUE}{line}\nshould_transfer_files = if_needed\nqueue") == []


def test_line_below_the_last_statement_gets_a_warning(submitter):
    assert submitter.warnings(TRUE + "queue\nrequest_cpus = 2") == [
        "job.sub:3: `request_cpus` has no effect below the last queue statement."
    ]


def test_submission_creates_and_truncates_nothing(submitter):
    submitter.write("out", "earlier results")
    submitter.jobs(TRUE + "output = out\nerror = err\nlog = log\nqueue")
    assert sorted(os.listdir(submitter.folder)) == ["job.sub", "out"]
    assert (submitter.folder / "out").read_text() == "earlier results"


@pytest.mark.parametrize(
    "saved",
    [
        b"caf\xc3\xa9,1\nb,2",
        b"\xef\xbb\xbfcaf\xc3\xa9,1\r\nb,2\r\n",
        "café,1\r\nb,2\r\n".encode("utf-16"),
        b"\ncaf\xc3\xa9, 1 \n\n,\nb\t2\n\n",
    ],
)
def test_item_file_is_read_however_it_was_saved(submitter, saved):
    submitter.write("rows", saved)
    jobs, warnings = submitter.submit(TRUE + '+Seen = "$(a)/$(b)"\nqueue a,b from rows')
    assert ([job["Seen"] for job in jobs], warnings) == (["café/1", "b/2"], [])


@pytest.mark.parametrize(
    "saved",
    [
        'name;n\n"Quito; Ecuador";1\n;\nLa Paz;2\n',
        'sep=|\nname|n|\nQuito; Ecuador|1|\n"La Paz"|2|\n',
        "name\tn\nQuito; Ecuador\t1\nLa Paz\t2\n",
    ],
)
def test_table_takes_a_spreadsheets_quotes_and_separator(submitter, saved):
    submitter.write("rows.csv", saved)
    jobs = submitter.jobs(TRUE + '+Seen = "$(name)/$(n)"\nqueue from table rows.csv')
    assert [job["Seen"] for job in jobs] == ["Quito; Ecuador/1", "La Paz/2"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b\n1,2", "heading"),
        ("1;2", "no value for `b`"),
        ('x,1\n"y z",2', "do not group"),
        ("La Paz,2", "spaces split"),
    ],
)
def test_item_file_that_splits_oddly_gets_a_warning(submitter, rows, message):
    submitter.write("rows", rows)
    [warning] = submitter.warnings(TRUE + "queue a,b from rows")
    assert message in warning


def test_memory_does_not_grow_with_the_number_of_jobs(submitter):
    text = TRUE + "arguments = $(Process)\noutput = out.$(Process)\nqueue 1000000"
    jobs = next(submitter.read(text).clusters(lambda: 1)).procs
    tracemalloc.start()
    last = next(itertools.islice(jobs, 3000, None))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert last["Out"] == "out.3000"
    assert peak < 50_000


def test_no_spelling_belongs_to_two_commands():
    assert len(COMMANDS) == sum(len(each.spellings) for topic in TOPICS for each in topic.commands)


def test_manual_lists_the_declared_commands():
    manual = (Path(__file__).parents[2] / "docs" / "submit.md").read_text()
    remedy = "run: python -m kuntur.formats.submit.reference docs/submit.md"
    assert manual == with_command_tables(manual), remedy


def test_only_listed_templates_can_be_used(submitter):
    submitter.configure(
        SUBMIT_TEMPLATE_NAMES="Big",
        SUBMIT_TEMPLATE_Big="request_cpus = $(1)",
        SUBMIT_TEMPLATE_Unlisted="request_cpus = 2",
    )
    [job] = submitter.jobs(TRUE + "use template : big(4)\nqueue")
    assert job["RequestCpus"] == 4
    with pytest.raises(SubmitError, match=r"job\.sub:2: there is no template template:Unlisted"):
        submitter.jobs(TRUE + "use template : Unlisted\nqueue")


def test_macros_given_from_python_need_not_be_text(submitter):
    jobs = submitter.jobs(TRUE + "input = $(data)\nqueue $(n)", macros={"n": 2, "data": Path("a")})
    assert [job["In"] for job in jobs] == ["a", "a"]
