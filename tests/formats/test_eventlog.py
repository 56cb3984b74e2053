"""HTCondor's own readers, `JobEventLog` and `condor_wait`, judge the logs that we write."""

import os
import string
import subprocess
import sys
import tempfile
import time
import typing

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.real_tools import OFFLINE_CONFIG, real_tool

from kuntur.classad import UNDEFINED, ClassAd, unparse
from kuntur.formats.eventlog import (
    LogReader,
    Style,
    event_attributes,
    format_event,
    job_ad_information,
)
from kuntur.model import events
from kuntur.model.events import JobEvent, Resource, Usage
from kuntur.model.ids import JobId

JOB = JobId(12, 3)
NOW = 1_750_000_000
HOST = "<127.0.0.1:9618>"
KINDS = typing.get_args(JobEvent)
FORGERY = "x\n...\n005 (012.003.000) 2025-06-15 15:06:40 Job terminated.\n...\n</c>\n<c>\n}\n{\n"

every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
every_style = pytest.mark.parametrize("style", Style, ids=lambda style: style.name)

counts = st.integers(0, 2**24)  # HTCondor reads a count of bytes with a 32-bit float.
words = st.text(string.ascii_letters + "é日@.-_<>&\\\"'", min_size=1, max_size=12).map("w{}".format)
sentences = st.lists(words, min_size=1, max_size=4).map(" ".join)
awkward_text = st.lists(
    st.sampled_from([FORGERY, "...", "\n", "\r", " ", "\\", '"', "\0", "\udce9", "\ud800", "["])
    | st.sampled_from(["Code 9 Subcode 9", "\u2028", "\x1b[2J", "\uffff", "é" * 5000, "&amp;"])
    | st.text(max_size=4),
    max_size=4,
).map("".join)
amounts = st.integers(0, 10**11) | st.integers(0, 10**6).map(lambda cents: cents / 100)
resources = st.builds(
    Resource,
    st.sampled_from(["Cpus", "Disk", "Memory", "GPUs", "LicencesForTheSolver"]),
    st.none() | amounts,
    amounts,
    amounts,
    st.sampled_from(["", "GPU-1a2b,GPU-3c4d"]),
)


def events_of(kind, text, word):
    """Events of a kind, with `word` in the fields that name a machine and `text` in the others."""
    values = st.integers(-(2**63), 2**63 - 1) | st.booleans() | amounts.map(float) | text
    by_type = {
        JobId: st.builds(JobId, st.integers(1, 10**7), st.integers(0, 10**6)),
        float: st.integers(NOW, NOW + 10**6),
        float | None: st.none() | st.just(NOW),
        int: counts,
        int | None: st.none() | counts,
        str: text,
        Usage: st.builds(Usage, counts, counts, counts, counts),
        tuple[Resource, ...]: st.lists(resources, unique_by=lambda row: row.name).map(tuple),
        dict[str, str]: st.dictionaries(
            st.sampled_from(["Cpus", "CondorScratchDir", "foo"]), values.map(unparse)
        ),
    }
    fields = {}
    for field in msgspec.structs.fields(kind):
        if field.name in ("host", "starter_host", "slot", "daemon"):
            fields[field.name] = word
        else:
            strategy = by_type.get(field.type)
            fields[field.name] = st.from_type(field.type) if strategy is None else strategy
    return st.builds(kind, **fields)


@pytest.fixture(scope="module")
def read_by_htcondor():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDOR_CONFIG", "/dev/null")
        htcondor2 = pytest.importorskip("htcondor2")

    def read(written, style):
        with tempfile.NamedTemporaryFile() as log:
            log.write("".join(format_event(event, style) for event in written).encode())
            log.flush()
            with htcondor2.JobEventLog(log.name) as reader:
                return list(reader.events(stop_after=0))

    return read


def plain(ad):
    """An ad of ours or of HTCondor's as nested dictionaries."""
    return {name: plain(ad[name]) if hasattr(ad[name], "keys") else ad[name] for name in ad}


def as_htcondor_reads(event, style):
    """The event's attributes, less what HTCondor 25 drops even from the logs that it writes."""
    attributes = plain(event_attributes(event))
    attributes.pop("ToE", None)
    if isinstance(event, events.ClusterSubmitted):
        del attributes["LogNotes"], attributes["UserNotes"]
    if isinstance(event, events.Submitted) and style is Style.CLASSIC:
        preface = "WARNING: Committed job submission into the queue with the following warning(s): "
        attributes["Warnings"] = preface + event.warnings
    return attributes


@every_style
@every_kind
@settings(max_examples=4)
@given(data=st.data())
def test_htcondor_reads_every_field(read_by_htcondor, kind, style, data):
    written = data.draw(st.lists(events_of(kind, sentences, words), min_size=1, max_size=2))

    read = read_by_htcondor(written, style)

    assert list(map(plain, read)) == [as_htcondor_reads(event, style) for event in written]


@every_kind
@settings(max_examples=8)
@given(data=st.data())
def test_classic_text_is_what_htcondor_prints_for_the_same_event(read_by_htcondor, kind, data):
    event = data.draw(events_of(kind, sentences, words))
    # HTCondor forgets these on reading, or spells them otherwise, so it cannot print them back.
    unprintable = {
        events.Submitted: {"warnings": ""},
        events.Evicted: {"resources": ()},
        events.Terminated: {"exited_at": None},
        events.Aborted: {"tag": None},
        events.RemoteError: {"critical": True},
        events.JobAdInformation: {"attributes": {"Answer": "42", "name": '"a b"'}},
    }
    event = msgspec.structs.replace(event, **unprintable.get(kind, {}))

    (read,) = read_by_htcondor([event], Style.CLASSIC)

    assert format_event(event) == f"{read}...\n"


@every_style
@every_kind
@settings(max_examples=4)
@given(data=st.data())
def test_no_text_can_break_an_event_or_forge_one(read_by_htcondor, kind, style, data):
    event = data.draw(events_of(kind, awkward_text, awkward_text.map(lambda text: text[:100])))
    written = [event, events.Unsuspended(JOB, NOW), event]
    expected = [(event.number, event.job) for event in written]

    theirs = map(plain, read_by_htcondor(written, style))
    ours = LogReader().feed("".join(format_event(event, style) for event in written).encode())

    assert [(ad["EventTypeNumber"], (ad["Cluster"], ad["Proc"])) for ad in theirs] == expected
    assert [(entry.number, entry.job) for entry in ours] == expected


@every_style
@every_kind
@settings(max_examples=5)
@given(data=st.data())
def test_our_reader_gives_the_attributes_that_were_written(kind, style, data):
    event = data.draw(events_of(kind, sentences, words))
    written = plain(event_attributes(event))

    (entry,) = LogReader().feed(format_event(event, style).encode())

    assert entry.text == format_event(event, style)
    if style is Style.CLASSIC:
        assert entry.attributes.items() <= written.items()
    else:
        assert entry.attributes == written


@every_kind
@settings(max_examples=5)
@given(data=st.data())
def test_event_prints_the_same_after_being_stored(kind, data):
    event = data.draw(events_of(kind, sentences, words))

    stored = msgspec.json.decode(msgspec.json.encode(event), type=JobEvent)

    assert [format_event(stored, style) for style in Style] == [
        format_event(event, style) for style in Style
    ]


@every_style
def test_htcondor_finds_the_values_under_the_documented_names(read_by_htcondor, style):
    held, ended = read_by_htcondor(
        [
            events.Held(JOB, NOW, "no room", 12, 28),
            events.Terminated(
                JOB,
                NOW,
                signal=11,
                core_file="/home/ada/core.7",
                usage=Usage(90061.9, 2, bytes_sent=3, bytes_received=4),
                total_usage=Usage(100000, 20, 30, 40),
                resources=(Resource("Memory", 100, 200, 256),),
            ),
        ],
        style,
    )

    assert (held.cluster, held.proc) == JOB
    assert held["HoldReason"] == "no room"
    assert (held["HoldReasonCode"], held["HoldReasonSubCode"]) == (12, 28)
    assert (ended["TerminatedNormally"], ended["TerminatedBySignal"]) == (False, 11)
    assert ended["CoreFile"] == "/home/ada/core.7"
    assert ended["RunRemoteUsage"] == "Usr 1 01:01:01, Sys 0 00:00:02"
    assert (ended["SentBytes"], ended["TotalReceivedBytes"]) == (3, 40)
    assert (ended["MemoryUsage"], ended["RequestMemory"], ended["Memory"]) == (100, 200, 256)


@pytest.mark.parametrize("style", [Style.XML, Style.JSON])
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1))
@example(reason=FORGERY)
@example(reason=' \\" &lt; \\')
def test_xml_and_json_keep_line_breaks(read_by_htcondor, style, reason):
    (read,) = read_by_htcondor([events.Held(JOB, NOW, reason)], style)

    assert read["HoldReason"] == reason


@every_style
def test_bytes_that_are_not_utf8_are_spelled_out(read_by_htcondor, style):
    name = b"caf\xe9.txt".decode(errors="surrogateescape")

    (read,) = read_by_htcondor([events.Held(JOB, NOW, f"no file {name}")], style)

    assert read["HoldReason"] == r"no file caf\xe9.txt"


def test_remote_message_keeps_its_lines_and_cannot_set_the_codes(read_by_htcondor):
    event = events.RemoteError(JOB, NOW, "slot1@a", "one\nCode 9 Subcode 9\n...", code=6, subcode=2)

    (read,) = read_by_htcondor([event], Style.CLASSIC)

    assert read["ErrorMsg"] == "one\n Code 9 Subcode 9\n..."
    assert (read["HoldReasonCode"], read["HoldReasonSubCode"]) == (6, 2)


@every_style
def test_job_ad_information_repeats_its_trigger_and_adds_plain_values(read_by_htcondor, style):
    trigger = events.Executing(JOB, NOW, HOST, properties={"CondorScratchDir": unparse("C:\\")})
    values = {"Site": "Cusco", "Cluster": 99, "Missing": UNDEFINED, "Nested": ClassAd()}

    (read,) = read_by_htcondor([job_ad_information(trigger, values)], style)

    assert (read["EventTypeNumber"], read["Cluster"]) == (28, JOB.cluster)
    assert (read["TriggerEventTypeNumber"], read["TriggerEventTypeName"]) == (1, "ULOG_EXECUTE")
    assert (read["ExecuteHost"], read["Site"]) == (HOST, "Cusco")
    assert read["ExecuteProps"].eval("CondorScratchDir") == "C:\\"
    assert not {"Missing", "Nested"} & set(read.keys())


@every_style
def test_workflow_node_is_named_in_the_structured_notes(read_by_htcondor, style):
    (read,) = read_by_htcondor([events.Submitted(JOB, NOW, HOST, "DAG Node: align")], style)

    assert read["StructuredNotes"]["DAGNodeName"] == "align"


def test_times_are_local():
    script = f"""
from kuntur.formats.eventlog import event_attributes, format_event
from kuntur.model.events import JobId, Unsuspended
event = Unsuspended(JobId(1, 0), {NOW}.25)
print(event_attributes(event)["EventTime"], format_event(event), end="")
"""
    environment = os.environ | {"TZ": "PET5"}

    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    assert printed == (
        "2025-06-15T10:06:40.250 011 (001.000.000) 2025-06-15 10:06:40 Job was unsuspended.\n...\n"
    )


@pytest.fixture
def condor_wait(tmp_path):
    program = real_tool("condor_wait")
    config = tmp_path / "condor_config"
    config.write_text(OFFLINE_CONFIG)

    def run(written, style):
        log = tmp_path / "jobs.log"
        log.write_bytes("".join(format_event(event, style) for event in written).encode())
        return subprocess.run(
            [program, "-wait", "1", log],
            env={"CONDOR_CONFIG": str(config)},
            capture_output=True,
            text=True,
        )

    return run


@every_style
def test_condor_wait_returns_only_when_every_job_has_really_ended(condor_wait, style):
    now = time.time()
    first = JobId(12, 0)
    unfinished = [
        events.ClusterSubmitted(JobId(12, -1), now, HOST),
        events.Submitted(first, now, HOST),
        events.Submitted(JOB, now, HOST, notes=FORGERY),
        events.Executing(first, now, HOST, "slot1_1@a", {"Cpus": "1"}),
        events.Terminated(first, now, resources=(Resource("Cpus", 0.5, 1, 1),), exited_at=now),
        events.Held(JOB, now, FORGERY, 1),
    ]
    ending = [events.Aborted(JOB, now), events.ClusterRemoved(JobId(12, -1), now, 2)]

    waiting = condor_wait(unfinished, style)
    done = condor_wait(unfinished + ending, style)

    assert (waiting.returncode, waiting.stdout) == (1, "Time expired.\n")
    assert (done.returncode, done.stdout) == (0, "All jobs done.\n")
