"""The reader follows a log that is growing, torn or untidy."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.formats.eventlog import LogReader, Style, format_event
from kuntur.formats.eventlog.reader import LONGEST_EVENT
from kuntur.model import events
from kuntur.model.ids import JobId

JOB = JobId(1234, 5)
NOW = 1_750_000_000
STORY = [
    events.ClusterSubmitted(JobId(1234, -1), NOW, "<10.0.0.1:9618>"),
    events.Submitted(JOB, NOW, "<10.0.0.1:9618>", "DAG Node: café"),
    events.Executing(JOB, NOW, "<10.0.0.2:9618>", "slot1_1@b", {"Cpus": "1"}),
    events.Held(JOB, NOW, "no room", 12, 28),
    events.Released(JOB, NOW, "try again"),
    events.Terminated(JOB, NOW, signal=9),
    events.Terminated(JOB, NOW, exit_code=0),
    events.PostScriptTerminated(JOB, NOW, exit_code=2, dag_node="café"),
]

every_style = pytest.mark.parametrize("style", Style, ids=lambda style: style.name)


def log_of(written, style=Style.CLASSIC):
    return "".join(format_event(event, style) for event in written).encode()


def numbers(entries):
    return [entry.number for entry in entries]


@every_style
def test_every_style_gives_what_a_workflow_needs(style):
    entries = LogReader().feed(log_of(STORY, style))
    _, submitted, executing, held, released, killed, exited, post = (e.attributes for e in entries)

    assert [(entry.number, entry.job) for entry in entries] == [(e.number, e.job) for e in STORY]
    assert submitted["LogNotes"] == "DAG Node: café"
    assert (executing["ExecuteHost"], executing["SlotName"]) == ("<10.0.0.2:9618>", "slot1_1@b")
    assert held["HoldReason"] == "no room"
    assert (held["HoldReasonCode"], held["HoldReasonSubCode"]) == (12, 28)
    assert released["Reason"] == "try again"
    assert (killed["TerminatedNormally"], killed["TerminatedBySignal"]) == (False, 9)
    assert (exited["TerminatedNormally"], exited["ReturnValue"]) == (True, 0)
    assert (post["ReturnValue"], post["DAGNodeName"]) == (2, "café")


@every_style
def test_event_is_given_with_its_last_byte_and_not_before(style):
    reader = LogReader()
    for event in STORY:
        *early, last = (reader.feed(bytes([byte])) for byte in log_of([event], style))

        assert not any(early)
        assert numbers(last) == [event.number]


@every_style
@given(size=st.integers(1, 700), newline=st.sampled_from([b"\n", b"\r\n"]))
def test_neither_the_size_of_pieces_nor_line_endings_matter(style, size, newline):
    log = b"\xef\xbb\xbf" + log_of(STORY, style).replace(b"\n", newline)
    reader = LogReader()

    entries = [entry for at in range(0, len(log), size) for entry in reader.feed(log[at:][:size])]

    assert entries == LogReader().feed(log_of(STORY, style))


@given(st.lists(st.binary() | st.sampled_from([b"...", b"{", b"}", b"<c>", b"</c>", b"\0" * 9])))
def test_junk_between_events_of_mixed_styles_is_skipped(lines):
    junk = b"\n".join(lines) + b"\n"

    entries = LogReader().feed(b"".join(junk + log_of(STORY, style) for style in Style))

    assert numbers(entries) == [event.number for event in STORY] * len(Style)


@every_style
def test_event_that_its_writer_never_finished_is_dropped(style):
    torn = log_of([events.Terminated(JOB, NOW)], style).splitlines(keepends=True)[:3]

    entries = LogReader().feed(b"".join(torn) + log_of([events.Aborted(JOB, NOW)], style))

    assert numbers(entries) == [events.Aborted.number]


@pytest.mark.parametrize(
    "malformed",
    [
        b"005 (001.000.000) yesterday Job terminated.\n...\n",
        b'{\n  "EventTypeNumber": 5,\n}\n',
        b'{\n  "EventTypeNumber": "5", "Cluster": 1\n}\n',
        b'{\n  "a": ' + b"[" * 100_000 + b"\n}\n",
        b'<c>\n    <a n="EventTypeNumber"><i>five</i></a>\n</c>\n',
        b'<c>\n    <a n="Reason"><s>caf\xe9 & </s></a>\n</c>\n',
    ],
    ids=["date", "comma", "type", "nesting", "integer", "entity"],
)
def test_malformed_event_hides_no_other(malformed):
    assert numbers(LogReader().feed(malformed + log_of(STORY[:1]))) == [STORY[0].number]


@pytest.mark.parametrize(
    "filler", [b"x" * 2**20, b"\t" + b"x" * 2**20 + b"\n"], ids=["line", "lines"]
)
def test_endless_event_is_given_up(filler):
    reader = LogReader()
    reader.feed(b"008 (001.000.000) 2025-06-15 15:06:40 ")
    for _ in range(LONGEST_EVENT // len(filler) + 1):
        reader.feed(filler)

    assert numbers(reader.feed(b"\n...\n" + log_of(STORY[:1]))) == [STORY[0].number]


@pytest.mark.parametrize("when", ["06/15 15:06:40", "2025-06-15 15:06:40.123Z"])
def test_other_forms_of_time_and_unknown_kinds_are_read(when):
    (entry,) = LogReader().feed(f"047 (001.002.003) {when} Something new\n\tmore\n...\n".encode())

    assert (entry.number, entry.job, entry.attributes["Subproc"]) == (47, (1, 2), 3)


def test_reading_loads_nothing_heavy():
    script = "import sys; from kuntur.formats.eventlog import LogReader; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"msgspec", "kuntur.classad", "json", "xml"} & set(loaded)
