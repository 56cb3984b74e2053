# ruff: noqa: E501, W291
"""Our text equals what a pool of HTCondor 23.9.6 wrote. Only addresses and paths were shortened."""

from datetime import UTC, datetime

from kuntur.formats.eventlog import LogReader, Style, format_event, job_ad_information
from kuntur.model import events
from kuntur.model.events import Resource, TransferStage, Usage
from kuntur.model.ids import JobId

HOST = "<127.0.0.1:9618>"

CLASSIC = """\
035 (041.-01.000) 2026-12-25 06:20:44 Cluster submitted from host: <127.0.0.1:9618>
...
000 (033.000.000) 2026-12-25 06:20:43 Job submitted from host: <127.0.0.1:9618>
    n1
    n2
...
040 (041.000.000) 2026-12-25 06:20:46 Started transferring input files
\tTransferring to host: <127.0.0.1:9618>
...
001 (041.000.000) 2026-12-25 06:20:47 Job executing on host: <127.0.0.1:9618>
\tSlotName: slot1_20@localhost
\tCondorScratchDir = "/var/lib/condor/execute/dir_1035"
\tCpus = 1
\tDisk = 21504
\tGPUs = 0
\tMemory = 128
...
006 (041.000.000) 2026-12-25 06:20:47 Image size of job updated: 23700
\t0  -  MemoryUsage of job (MB)
\t0  -  ResidentSetSize of job (KB)
...
010 (111.000.000) 2026-12-25 06:20:55 Job was suspended.
\tNumber of processes actually suspended: 2
...
004 (110.000.000) 2026-12-25 06:20:55 Job was evicted.
\t(0) CPU times
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t0  -  Run Bytes Sent By Job
\t43  -  Run Bytes Received By Job
\tPartitionable Resources :    Usage  Request Allocated 
\t   Cpus                 :     0.02        1         1 
\t   Disk (KB)            :    14       20000     21504 
\t   GPUs                 :                           0 
\t   Memory (MB)          :     2           1       128 
\t   TimeExecute (s)      :     2                       
\t   TimeSlotBusy (s)     :     3                       
...
012 (110.000.000) 2026-12-25 06:20:55 Job was held.
\tvia condor_hold (by user tester)
\tCode 1 Subcode 0
...
013 (110.000.000) 2026-12-25 06:21:00 Job was released.
\tvia condor_release (by user tester)
...
009 (110.000.000) 2026-12-25 06:21:16 Job was aborted.
\tbye (by user tester)
...
004 (106.000.000) 2026-12-25 06:20:53 Job was evicted.
\t(0) Job terminated and was requeued
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t4  -  Run Bytes Sent By Job
\t31  -  Run Bytes Received By Job
\t(0) Abnormal termination (signal 9)
\t(0) No core file
\tThe job attribute OnExitRemove expression 'NumJobCompletions > JobMaxRetries || ExitCode =?= 0' evaluated to FALSE
...
005 (116.000.000) 2026-12-25 06:20:53 Job terminated.
\t(0) Abnormal termination (signal 11)
\t(0) No core file
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Remote Usage
\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage
\t0  -  Run Bytes Sent By Job
\t24  -  Run Bytes Received By Job
\t0  -  Total Bytes Sent By Job
\t24  -  Total Bytes Received By Job
\tPartitionable Resources :    Usage  Request Allocated 
\t   Cpus                 :        0        1         1 
\t   Disk (KB)            :       14    20000     21504 
\t   GPUs                 :                           0 
\t   Memory (MB)          :        5        1       128 
\t   TimeExecute (s)      :        0                    
\t   TimeSlotBusy (s)     :        1                    

\tJob terminated of its own accord at 2026-12-25T06:20:53Z with signal 11.
...
021 (042.000.000) 2026-12-25 06:20:47 Error from starter on slot1_21@localhost:
\tFailed to execute '/no/such' with arguments a b: (errno=2: 'No such file or directory')
\tCode 6 Subcode 2
...
037 (040.-01.000) 2026-12-25 06:20:50 Job Materialization Paused
\tvia condor_hold (by user tester)
\tPauseCode 1
\tHoldCode 1
...
038 (040.-01.000) 2026-12-25 06:20:53 Job Materialization Resumed
\tvia condor_release (by user tester)
...
036 (041.-01.000) 2026-12-25 06:20:50 Cluster removed
\tMaterialized 2 jobs from 0 items.\tComplete
...
028 (033.000.000) 2026-12-25 06:20:43 Job ad information event triggered.
Cluster = 33
EventTime = "2026-12-25T06:20:43.917"
EventTypeNumber = 28
Ex = 2
Foo = "a b"
JobStatus = 1
LogNotes = "n1"
MyType = "SubmitEvent"
Proc = 0
SubmitHost = "<127.0.0.1:9618>"
Subproc = 0
TriggerEventTypeName = "ULOG_SUBMIT"
TriggerEventTypeNumber = 0
UserNotes = "n2"
...
"""

XML = """\
<c>
    <a n="Proc"><i>0</i></a>
    <a n="MyType"><s>SubmitEvent</s></a>
    <a n="Cluster"><i>122</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="EventTime"><s>2026-12-25T06:20:53.729</s></a>
    <a n="SubmitHost"><s>&lt;127.0.0.1:9618&gt;</s></a>
    <a n="EventTypeNumber"><i>0</i></a>
</c>
<c>
    <a n="ToE"><c>
        <a n="How"><s>OF_ITS_OWN_ACCORD</s></a>
        <a n="Who"><s>itself</s></a>
        <a n="When"><i>1798179654</i></a>
        <a n="HowCode"><i>0</i></a>
        <a n="ExitCode"><i>0</i></a>
        <a n="ExitBySignal"><b v="f"/></a>
    </c></a>
    <a n="Cpus"><i>1</i></a>
    <a n="Disk"><i>21504</i></a>
    <a n="GPUs"><i>0</i></a>
    <a n="Proc"><i>0</i></a>
    <a n="Memory"><i>128</i></a>
    <a n="MyType"><s>JobTerminatedEvent</s></a>
    <a n="Cluster"><i>122</i></a>
    <a n="Subproc"><i>0</i></a>
    <a n="CpusUsage"><r>0.0</r></a>
    <a n="DiskUsage"><i>14</i></a>
    <a n="EventTime"><s>2026-12-25T06:20:54.958</s></a>
    <a n="SentBytes"><r>0.0</r></a>
    <a n="MemoryUsage"><i>5</i></a>
    <a n="RequestCpus"><i>1</i></a>
    <a n="RequestDisk"><i>20000</i></a>
    <a n="ReturnValue"><i>0</i></a>
    <a n="ReceivedBytes"><r>1.500000000000000E+01</r></a>
    <a n="RequestMemory"><i>1</i></a>
    <a n="RunLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="RunRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TotalSentBytes"><r>0.0</r></a>
    <a n="EventTypeNumber"><i>5</i></a>
    <a n="TotalLocalUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeExecuteUsage"><i>0</i></a>
    <a n="TotalRemoteUsage"><s>Usr 0 00:00:00, Sys 0 00:00:00</s></a>
    <a n="TimeSlotBusyUsage"><i>1</i></a>
    <a n="TerminatedNormally"><b v="t"/></a>
    <a n="TotalReceivedBytes"><r>1.500000000000000E+01</r></a>
</c>
"""


def at(second, zone=None):
    return datetime(2026, 12, 25, 6, 20, tzinfo=zone).timestamp() + second


def resources(cpus, disk, memory, executing, busy):
    return (
        Resource("Memory", memory, 1, 128),
        Resource("Cpus", cpus, 1, 1),
        Resource("Disk", disk, 20000, 21504),
        Resource("GPUs", allocated=0),
        Resource("TimeExecute", executing),
        Resource("TimeSlotBusy", busy),
    )


def classic_story():
    submitted = events.Submitted(JobId(33, 0), at(43.917), HOST, "n1", "n2")
    slot = {"Memory": "128", "Cpus": "1", "Disk": "21504", "GPUs": "0"}
    slot["CondorScratchDir"] = '"/var/lib/condor/execute/dir_1035"'
    retry = "The job attribute OnExitRemove expression 'NumJobCompletions > JobMaxRetries || ExitCode =?= 0' evaluated to FALSE"
    no_program = (
        "Failed to execute '/no/such' with arguments a b: (errno=2: 'No such file or directory')"
    )
    usage = Usage(bytes_received=24)
    return [
        events.ClusterSubmitted(JobId(41, -1), at(44), HOST),
        submitted,
        events.FileTransfer(JobId(41, 0), at(46), TransferStage.INPUT_STARTED, HOST),
        events.Executing(JobId(41, 0), at(47), HOST, "slot1_20@localhost", slot),
        events.ImageSize(JobId(41, 0), at(47), 23700, 0, 0),
        events.Suspended(JobId(111, 0), at(55), 2),
        events.Evicted(
            JobId(110, 0),
            at(55),
            usage=Usage(bytes_received=43),
            resources=resources(0.0198, 14, 2, 2, 3),
        ),
        events.Held(JobId(110, 0), at(55), "via condor_hold (by user tester)", 1),
        events.Released(JobId(110, 0), at(60), "via condor_release (by user tester)"),
        events.Aborted(JobId(110, 0), at(76), "bye (by user tester)"),
        events.Evicted(
            JobId(106, 0), at(53), retry, usage=Usage(0, 0, 4, 31), requeued=True, signal=9
        ),
        events.Terminated(
            JobId(116, 0),
            at(53),
            signal=11,
            usage=usage,
            total_usage=usage,
            resources=resources(0, 14, 5, 0, 1),
            exited_at=at(53, UTC),
        ),
        events.RemoteError(
            JobId(42, 0), at(47), "slot1_21@localhost", no_program, code=6, subcode=2
        ),
        events.ClusterPaused(JobId(40, -1), at(50), "via condor_hold (by user tester)", 1, 1),
        events.ClusterResumed(JobId(40, -1), at(53), "via condor_release (by user tester)"),
        events.ClusterRemoved(JobId(41, -1), at(50), jobs=2),
        job_ad_information(submitted, {"Foo": "a b", "JobStatus": 1, "Ex": 2}),
    ]


def test_classic_text_is_the_same():
    assert "".join(map(format_event, classic_story())) == CLASSIC


def test_xml_text_is_the_same():
    job, usage = JobId(122, 0), Usage(bytes_received=15)
    story = [
        events.Submitted(job, at(53.729), HOST),
        events.Terminated(
            job,
            at(54.958),
            usage=usage,
            total_usage=usage,
            resources=resources(0, 14, 5, 0, 1),
            exited_at=at(54, UTC),
        ),
    ]

    ours = "".join(format_event(event, Style.XML) for event in story)

    # We write any whole amount of a resource as an integer.
    assert ours == XML.replace('"CpusUsage"><r>0.0</r>', '"CpusUsage"><i>0</i>')


def test_reader_finds_every_event():
    entries = LogReader().feed((CLASSIC + XML).encode())
    expected = [(event.number, event.job) for event in classic_story()]

    assert [entry[:2] for entry in entries] == [*expected, (0, (122, 0)), (5, (122, 0))]
    assert entries[-1].attributes["ToE"]["ExitCode"] == 0
