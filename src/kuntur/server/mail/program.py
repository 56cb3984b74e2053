"""Run the site's mail program, as HTCondor does."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
from typing import NamedTuple

from kuntur.formats.config import Config, knobs
from kuntur.server.mail.text import Message

_LONGEST_COMPLAINT = 300


class MailProgram(NamedTuple):
    knob: str
    path: str
    sender: str
    timeout: float

    @classmethod
    def of(cls, config: Config) -> "MailProgram":
        knob = knobs.SENDMAIL if config[knobs.SENDMAIL] else knobs.MAIL
        return cls(knob.name, config[knob], config[knobs.MAIL_FROM], config[knobs.MAIL_TIMEOUT])

    def absence(self) -> str | None:
        """Why there is no program to run, if there is none."""
        if not self.path:
            return f"{self.knob} is not set"
        if shutil.which(self.path) is None:
            return f"{self.knob} = {self.path} is not a program that the server can run"
        return None

    def send(self, message: Message) -> str | None:
        """For a thread. Returns what went wrong, if anything did."""
        if self.knob == knobs.SENDMAIL.name:
            arguments, text = ["-t", "-i"], self._headers(message) + message.body
        else:
            sender = ["-r", self.sender] if self.sender else []
            arguments, text = ["-s", message.subject, *sender, *message.to], message.body
        try:
            return self._run(arguments, text.encode())
        except OSError as error:
            return f"{self.knob} = {self.path} cannot be run: {error.strerror}"

    def _headers(self, message: Message) -> str:
        sender = f"From: {self.sender}\n" if self.sender else ""
        return (
            f"{sender}Subject: {message.subject}\nTo: {', '.join(message.to)}\n"
            "Auto-Submitted: auto-generated\nMIME-Version: 1.0\n"
            "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n"
        )

    def _run(self, arguments: list[str], text: bytes) -> str | None:
        # Not pipes: the program gets the whole text though the server dies, and no disk is needed.
        with (
            open(os.memfd_create("mail"), "w+b") as mail,
            open(os.memfd_create("said"), "w+b") as said,
        ):
            mail.write(text)
            mail.seek(0)
            process = subprocess.Popen(
                [self.path, *arguments],
                stdin=mail,
                stdout=said,
                stderr=said,
                cwd="/",
                env=_environment(),
                start_new_session=True,
            )
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"{self.path} was killed after MAIL_TIMEOUT, {self.timeout:g} s"
            said.seek(0)
            complaint = said.read(_LONGEST_COMPLAINT).decode(errors="replace").strip()
        if not status:
            return None
        how = f"exited with code {status}" if status > 0 else f"was killed by signal {-status}"
        return f"{self.path} {how}" + f": {complaint}" * bool(complaint)


def _environment() -> dict[str, str]:
    """A server that has given up root still has root's."""
    environment = {"LANG": "C.UTF-8", **os.environ}
    environment.pop("KUNTUR_TOKEN", None)
    try:
        account = pwd.getpwuid(os.geteuid())
    except KeyError:
        return environment | {"HOME": "/", "USER": "kuntur", "LOGNAME": "kuntur"}
    return environment | {
        "HOME": account.pw_dir,
        "USER": account.pw_name,
        "LOGNAME": account.pw_name,
    }
