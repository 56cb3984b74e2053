"""Run PRE, POST and HOLD scripts. Each has a thread that waits for it and tells the inbox."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple

from kuntur.dag.facts import ScriptEnded
from kuntur.dag.inbox import Inbox
from kuntur.formats.dag.model import Node, Script, ScriptKind

_OUTPUT_KEPT = 300


class Ended(NamedTuple):
    fact: ScriptEnded
    era: int


class Scripts:
    def __init__(self, inbox: Inbox) -> None:
        self.era = 0  # the ends of earlier eras are of scripts that were killed
        self._inbox = inbox
        self._running: dict[threading.Thread, subprocess.Popen[bytes]] = {}

    def start(self, node: Node, kind: ScriptKind, script: Script, command: list[str]) -> None:
        folder = Path(node.directory).absolute()
        program = folder / command[0]  # as in HTCondor, PATH is not searched
        streams = script.debug_streams if script.debug_file else "ALL"
        try:
            with contextlib.ExitStack() as cleanup:
                # Not a pipe, which a child left in the background would hold open.
                output = cleanup.enter_context(tempfile.TemporaryFile())
                process = subprocess.Popen(
                    command,
                    executable=program,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL if streams == "STDERR" else output,
                    stderr=subprocess.DEVNULL if streams == "STDOUT" else output,
                    process_group=0,
                )
                cleanup.pop_all()
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            problem = f"{script.where}: cannot run the {kind} script {program}: {cause}"
            self._inbox.put(Ended(ScriptEnded(node.name, kind, 1, time.time(), problem), self.era))
            return

        def wait(era: int) -> None:
            status, problem, last = process.wait(), "", ""
            with output:
                if script.debug_file:
                    banner = (
                        f"*** Node={node.name} Type={kind} Status={status} "
                        f"Completion={int(time.time())} Cmd='{shlex.join(command)}'\n"
                    )
                    problem = _append(folder / script.debug_file, banner, output)
                if status:
                    output.seek(max(os.fstat(output.fileno()).st_size - _OUTPUT_KEPT, 0))
                    last = output.read(_OUTPUT_KEPT).decode(errors="replace").strip()
            ended = ScriptEnded(node.name, kind, status, time.time(), problem, last)
            self._inbox.put(Ended(ended, era))
            del self._running[thread]

        thread = threading.Thread(target=wait, args=(self.era,), daemon=True)
        self._running[thread] = process
        thread.start()

    def kill_all(self) -> None:
        """When it returns, the inbox has the end of each."""
        self.era += 1
        running = self._running.copy()
        for process in running.values():
            if process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
        for thread in running:
            thread.join(timeout=1)


def _append(path: Path, banner: str, output: IO[bytes]) -> str:
    """In one write, since scripts may share the file. Returns what went wrong."""
    output.seek(0)
    try:
        with path.open("ab", buffering=0) as file:
            file.write(os.fsencode(banner) + output.read())
    except OSError as error:
        return f"cannot write the script's DEBUG file {path}: {error.strerror}"
    return ""
