"""The listings, on ads and logs in files, so that no pool or process is needed."""

import pytest

from kuntur.classad import ClassAd
from kuntur.cli.condor import history, q, status
from kuntur.cli.condor.launch import Failure

LOG = """\
000 (007.000.000) 2026-01-05 10:00:00 Job submitted from host: <127.0.0.1:0>
...
001 (007.000.000) 2026-01-05 10:00:10 Job executing on host: <127.0.0.1:0>
...
012 (007.000.000) 2026-01-05 10:00:30 Job was held.
\tby hand
\tCode 1 Subcode 0
...
013 (007.000.000) 2026-01-05 10:01:00 Job was released.
\tmended
...
001 (007.000.000) 2026-01-05 10:02:00 Job executing on host: <127.0.0.1:0>
...
005 (007.000.000) 2026-01-05 10:02:05 Job terminated.
\t(1) Normal termination (return value 3)
\t\tUsr 0 00:01:02, Sys 0 00:00:04  -  Run Remote Usage
...
"""


@pytest.fixture
def listed(tmp_path, capsys):
    """Runs a command on a file of these ads, and gives the words of each line."""

    def run(command, flag, ads, *words, end="\n"):
        (tmp_path / "ads").write_text("".join(ClassAd(ad).to_old() + end for ad in ads))
        assert command.main([flag, str(tmp_path / "ads"), *words]) == 0
        return [line.split() for line in capsys.readouterr().out.splitlines() if line.strip()]

    return run


def job(cluster, state=2, **more):
    ad = {"ClusterId": cluster, "ProcId": 0, "JobStatus": state, "Owner": "ada", "QDate": 1}
    return ad | {"JobUniverse": 5, "TotalSubmitProcs": 1, "Cmd": "/bin/true"} | more


def slot(name, state, cpus, **more):
    ad = {"Name": name, "Machine": name.partition("@")[2], "State": state, "Cpus": cpus}
    ad |= {"Activity": "Busy" if state == "Claimed" else "Idle", "Memory": 1024 * cpus}
    return ad | {"Arch": "X86_64", "OpSys": "LINUX", "OpSysAndVer": "Debian12"} | more


WORKFLOW = [
    job(1, JobUniverse=7, JobBatchName="top.dag+1", DAG_NodesTotal=5, DAG_NodesDone=2),
    job(2),
    job(3, JobUniverse=7, DAGManJobId=1, DAGNodeName="sub", DAG_NodesTotal=2, DAG_NodesDone=1),
    job(4, 1, DAGManJobId=1, DAGNodeName="B"),
    job(5, DAGManJobId=3, DAGNodeName="inner"),
    job(6, DAGManJobId=1, Owner="grace", JobBatchName="other"),
]
SLOTS = [
    slot("slot2@node10.lab", "Unclaimed", 2, TotalCpus=4),
    slot("slot1@node10.lab", "Claimed", 2, TotalCpus=4),
    slot("slot1_1@node2.lab", "Claimed", 3, DynamicSlot=True),
    slot("slot1@node2.lab", "Unclaimed", 5, PartitionableSlot=True, TotalCpus=8)
    | {"ChildState": ["Claimed"], "ChildActivity": ["Busy"], "ChildMemory": [3072]},
]


def test_a_dag_is_one_batch_with_its_sub_dags_but_without_a_strangers_job(listed):
    rows = listed(q, "-jobads", WORKFLOW)[2:]

    assert rows[0][1:2] + rows[0][4:] == ["top.dag+1", "3", "1", "1", "7", "4.0", "...", "5.0"]
    assert [row[:2] for row in rows[1:3]] == [["ada", "ID:"], ["grace", "other"]]
    assert rows[3][:5] == ["Total", "for", "query:", "4", "jobs;"]


def test_nodes_stand_under_their_runner(listed):
    rows = listed(q, "-jobads", WORKFLOW, "-dag", "-nobatch")[2:-1]

    assert [" ".join(row[:2]) for row in rows] == [
        *("1.0 ada", "3.0 |-sub", "5.0 |-inner", "4.0 |-B", "2.0 ada", "6.0 grace")
    ]


def test_io_lists_only_jobs_in_transfer(listed):
    moving = job(2, 1, TransferringInput=True, TransferQueued=True, BytesRecvd=3072.0, BytesSent=0)

    (row,) = listed(q, "-jobads", [job(1), moving], "-io")[2:-1]

    assert " ".join(row) == "2.0 ada 0 I 3.0 KB 0.0 B 3.0 KB transfer=in,queued"


@pytest.mark.parametrize(
    ("words", "clusters"),
    [
        ("", "4 3 2 1"),
        ("-forwards -match 3", "1 2 3"),
        ("-since 2 1 2 3", "3"),
        ("-completedsince 200", "4 3"),
        ("-scanlimit 2 1 3", "3"),
    ],
)
def test_a_history_file_is_scanned_from_its_end(listed, words, clusters):
    ads = [job(n, 4, CompletionDate=100 * n) for n in range(1, 5)]

    rows = listed(history, "-file", ads, *words.split(), "-af", "ClusterId", end="*** Offset = 0\n")

    assert " ".join(row[0] for row in rows) == clusters


def test_a_log_tells_what_became_of_a_job(tmp_path, capsys):
    (tmp_path / "log").write_text(LOG)
    names = "JobStatus ExitCode NumJobStarts RemoteWallClockTime RemoteUserCpu HoldReason"

    q.main(["-userlog", str(tmp_path / "log"), "-af", *names.split(), "CompletionDate - QDate"])

    assert capsys.readouterr().out == "4 3 2 25.0 62.0 undefined 125\n"


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("", "slot1@node2 slot1_1@node2 slot1@node10 slot2@node10"),
        ("-sort Cpus -limit 3", "slot1@node10 slot2@node10 slot1_1@node2"),
        ("-avail", "slot1@node2 slot2@node10"),
        ("-startd -run", "slot1_1@node2 slot1@node10"),
        ("-compact -claimed NODE10", "slot1@node10"),
        ("slot2@node10.lab node2.lab", "slot1@node2 slot1_1@node2 slot2@node10"),
    ],
)
def test_slots_are_chosen_and_ordered(listed, words, names):
    rows = listed(status, "-ads", SLOTS, *words.split(), "-af", "Name")

    assert [row[0].removesuffix(".lab") for row in rows] == names.split()


def test_a_host_without_slots_is_unknown(listed):
    with pytest.raises(Failure, match="unknown host node3"):
        listed(status, "-ads", SLOTS, "node3")


def test_compact_has_a_line_for_each_machine_and_totals_for_each_slot(listed):
    rows = listed(status, "-ads", SLOTS, "-compact")

    assert [row[:4] + row[5:7] for row in rows[1:3]] == [
        ["node2.lab", "x64/Debian12", "1", "8", "5", "5.00"],
        ["node10.lab", "x64/Debian12", "2", "4", "2", "2.00"],
    ]
    assert rows[-1][:5] == ["Total", "4", "0", "2", "2"]
