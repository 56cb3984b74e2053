"""Tell the launcher's options, mpirun's options and the programs apart. Submit needs this too."""

from __future__ import annotations

from typing import NamedTuple

NAME = "kuntur-mpirun"

HELP = """\
usage: kuntur-mpirun [OPTIONS] [MPIRUN'S OPTIONS] [--] PROGRAM [ARGUMENTS]

Start an MPI program in all nodes of a parallel job. Every node must run this command.

  --ranks-per-node N    N ranks in each node, in place of one for each core
  --mpi WHICH           openmpi, mpich, or the path of an mpirun
                        (default: the one that PROGRAM was linked with)
  --wait SECONDS        how long a node waits for the others to run this command

In a submit file:
  universe      = parallel
  machine_count = 2
  request_cpus  = 4
  executable    = kuntur-mpirun
  arguments     = ./program its arguments
"""

_OWN = ("ranks-per-node", "mpi", "wait")
_FOLDER = ("wdir", "wd")
_TAKEN_OVER = """
    H host hosts hostlist hostfile machinefile default-hostfile f machine add-host add-hostfile
    launcher launcher-exec bootstrap bootstrap-exec app configfile
"""
_WITH_ONE_VALUE = """
    n np c N x npernode npersocket ppn map-by rank-by bind-to membind cpu-set cpu-list cpus-per-proc
    cpus-per-rank rf rankfile prefix path output output-filename output-directory stdin timeout tune
    am xml-file xterm report-pid report-uri report-events ompi-server launch-agent preload-files
    max-restarts max-vm-size personality display runtime-options spawn-timeout forward-signals ppr
    envlist genvlist envexcl genvexcl iface localhost demux rmk topolib nameserver usize pmi-port
    outfile-pattern errfile-pattern prepend-pattern outfile errfile ranks-per-proc gpus-per-proc
"""
_WITH_TWO_VALUES = "mca gmca omca gomca pmixmca gpmixmca prtemca env genv"
_VALUES = {
    **dict.fromkeys([*_OWN, *_FOLDER, *_WITH_ONE_VALUE.split()], 1),
    **dict.fromkeys(_WITH_TWO_VALUES.split(), 2),
}


class LaunchError(Exception):
    """Its text gives the cause and the remedy."""

    def __init__(self, text: str, status: int = 1) -> None:
        super().__init__(text)
        self.status = status


class Program(NamedTuple):
    options: list[str]
    """Those of mpirun that stand before it."""
    folder: str
    words: list[str]


class CommandLine(NamedTuple):
    programs: list[Program]
    """More than one if `:` separates them."""
    ranks_per_node: int | None
    mpi: str | None
    wait: int | None

    @property
    def options(self) -> list[str]:
        return [option for program in self.programs for option in program.options]


def read(arguments: list[str]) -> CommandLine:
    own: dict[str, str] = {}
    parts: list[list[str]] = [[]]
    for word in arguments:
        if word == ":":
            parts.append([])
        else:
            parts[-1].append(word)
    programs = [_program(part, own) for part in parts]
    return CommandLine(programs, _count(own, "ranks-per-node"), own.get("mpi"), _count(own, "wait"))


def _program(words: list[str], own: dict[str, str]) -> Program:
    options: list[str] = []
    folder, at = ".", 0
    end = words.index("--") if "--" in words else None
    is_unknown = False
    while at < len(words) and words[at] != "--":
        word = words[at]
        if not word.startswith("-"):
            if not is_unknown or end is None or _could_be_program(word):
                break
            options.append(word)
            at += 1
            continue
        name, equals, attached = word.lstrip("-").partition("=")
        if name in _TAKEN_OVER.split():
            raise _misuse(
                f"`{word}` cannot be used, since the job's nodes are the hosts", "Remove it"
            )
        is_unknown = name not in _VALUES
        wanted = max(_VALUES.get(name, 0) - bool(equals), 0)
        values = words[at + 1 : at + 1 + wanted]
        if len(values) < wanted:
            raise _misuse(f"`{word}` lacks a value", "Give it one, and then the program")
        if name in _OWN:
            own[name] = attached if equals else values[0]
        elif name in _FOLDER:
            folder = attached if equals else values[0]
        else:
            options += [word, *values]
        at += 1 + wanted
    rest = words[at + 1 :] if at == end else words[at:]
    if not rest:
        raise _misuse("no program is named", "Write it after the options, like `-n 4 ./program`")
    return Program(options, folder, rest)


def _could_be_program(word: str) -> bool:
    """After an option that we do not know, with a `--` to come that may be the program's own."""
    return "/" in word


def _count(own: dict[str, str], name: str) -> int | None:
    text = own.get(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise _misuse(f"`--{name}` cannot be `{text}`", "Write a whole number above zero")
    return int(text)


def _misuse(cause: str, remedy: str) -> LaunchError:
    return LaunchError(f"{cause}. {remedy}.", 2)
