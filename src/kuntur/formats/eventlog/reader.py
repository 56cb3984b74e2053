"""Follow a job event log as it grows, whether Kuntur or HTCondor writes it, in any style.

An event is given once its last line is complete. Skipped without a word are text between events, an
event that another one interrupts, and one that is malformed or longer than LONGEST_EVENT.
Commands that must start fast use this module, so it imports little.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from kuntur.model.ids import JobId

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

LONGEST_EVENT = 16 * 1024 * 1024

# Every style indents what is inside an event, so its first and last lines can be told at a glance.
_BOUNDARY = re.compile(
    rb"^(?:\xef\xbb\xbf)?(?P<first>\d{3} \(-?\d{1,10}\.-?\d{1,10}\.-?\d{1,10}\) |(?:<c>|\{)\r?$)"
    rb"|^(?P<last>\.\.\.|</c>|\})\r?\n",
    re.MULTILINE,
)

_HEADER = re.compile(r"(\d+) \((-?\d+)\.(-?\d+)\.(-?\d+)\) (\d[-/\d]+)[ T](\d[:.\dZ]+) ?")
_EXIT_STATUS = (
    r".*\n\t\((?:1\) Normal termination \(return value (?P<ReturnValue>-?\d+)"
    r"|0\) Abnormal termination \(signal (?P<TerminatedBySignal>\d+))\)\n"
)
_REASON = r".*\n(?:\t(?P<Reason>.+))?"
_SUBMISSION = r".*?host: (?P<SubmitHost>.*)\n(?:    (?P<LogNotes>.*)\n(?:    (?P<UserNotes>.*))?)?"
_PLACEMENT = r".*?host: (?P<ExecuteHost>.*)\n(?:\tSlotName: (?P<SlotName>.*))?"
_CLASSIC_FIELDS = {
    0: _SUBMISSION,
    1: _PLACEMENT,
    5: _EXIT_STATUS,
    8: r"(?P<Info>.*)",
    9: _REASON,
    12: r".*\n\t(?:Reason unspecified|(?P<HoldReason>.*))\n"
    r"(?:\tCode (?P<HoldReasonCode>-?\d+) Subcode (?P<HoldReasonSubCode>-?\d+))?",
    13: _REASON,
    14: _PLACEMENT,
    15: _EXIT_STATUS,
    16: _EXIT_STATUS + r"(?:    DAG Node: (?P<DAGNodeName>.*))?",
    35: _SUBMISSION,
}
_INTEGER_FIELDS = {"ReturnValue", "TerminatedBySignal", "HoldReasonCode", "HoldReasonSubCode"}


class LogEntry(NamedTuple):
    """An event found in a log. `job.proc` is -1 if it is about a whole cluster.

    `attributes` has the names that HTCondor's `JobEventLog` uses. An XML or JSON log gives them
    all. A classic log gives EventTime, Subproc and those that say where a job ran, how it ended
    and why it was held, released or removed; the rest is in `text`.
    """

    number: int
    job: JobId
    attributes: dict[str, Any]
    text: str


class LogReader:
    """Takes a log's bytes in pieces of any size, and keeps only those of an unfinished event."""

    def __init__(self) -> None:
        self._event: bytearray | None = None  # the whole lines of an event that has not ended
        self._line = bytearray()  # a line that has not ended

    def feed(self, data: bytes) -> list[LogEntry]:
        """The events that these bytes complete."""
        head, newline, tail = data.rpartition(b"\n")
        entries = []
        if newline:
            entries = self._read_lines(b"".join((self._line, head, newline)))
            self._line.clear()
        self._line += tail
        if len(self._line) + len(self._event or b"") > LONGEST_EVENT:
            self._event = None
            # What is left of the line must not pass for the start of one.
            self._line = bytearray(b" " if self._line else b"")
        return entries

    def _read_lines(self, lines: bytes) -> list[LogEntry]:
        entries = []
        start = 0
        for boundary in _BOUNDARY.finditer(lines):
            if boundary["first"]:
                self._event, start = bytearray(), boundary.start("first")
            elif self._event is not None:
                self._event += lines[start : boundary.end()]
                if entry := _read_event(self._event):
                    entries.append(entry)
                self._event = None
        if self._event is not None:
            self._event += lines[start:]
        return entries


def _read_event(data: bytearray) -> LogEntry | None:
    if len(data) > LONGEST_EVENT:
        return None
    text = data.decode(errors="surrogateescape").replace("\r\n", "\n")
    read = {"<": _read_xml, "{": _read_json}.get(text[0], _read_classic)
    try:
        attributes = read(text)
    except (ValueError, SyntaxError, RecursionError):
        return None
    match attributes.get("EventTypeNumber"), attributes.get("Cluster"), attributes.get("Proc", -1):
        case int(number), int(cluster), int(proc):
            return LogEntry(number, JobId(cluster, proc), attributes, text)
    return None


def _read_classic(text: str) -> dict[str, Any]:
    header = _HEADER.match(text)
    if not header or not text.endswith("...\n"):
        raise ValueError("not an event")
    number, cluster, proc, subproc = map(int, header.groups()[:4])
    attributes: dict[str, Any] = {
        "EventTypeNumber": number,
        "EventTime": f"{header[5]}T{header[6]}",
        "Cluster": cluster,
        "Proc": proc,
        "Subproc": subproc,
    }
    if proc < 0:
        del attributes["Proc"]
    if fields := re.match(_CLASSIC_FIELDS.get(number, ""), text[header.end() :]):
        for name, value in fields.groupdict().items():
            if value:
                attributes[name] = int(value) if name in _INTEGER_FIELDS else value
        if "ReturnValue" in fields.re.groupindex:
            attributes["TerminatedNormally"] = "ReturnValue" in attributes
    return attributes


def _read_json(text: str) -> dict[str, Any]:
    import json

    attributes: dict[str, Any] = json.loads(text, strict=False)
    return attributes


def _read_xml(text: str) -> dict[str, Any]:
    from xml.etree.ElementTree import fromstring

    return _xml_ad(fromstring(text))


def _xml_ad(ad: Element) -> dict[str, Any]:
    return {field.get("n", ""): _xml_value(value) for field in ad for value in field}


def _xml_value(value: Element) -> object:
    text = value.text or ""
    match value.tag:
        case "s" if "\\" in text:
            from kuntur.classad.literals import unescape

            return unescape(text)
        case "i":
            return int(text)
        case "r":
            return float(text)
        case "b":
            return value.get("v") == "t"
        case "c":
            return _xml_ad(value)
        case "l":
            return [_xml_value(member) for member in value]
        case "un":
            return None
        case _:
            return text
