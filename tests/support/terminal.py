"""Run a command on a pseudo-terminal, to see what a person would."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time


class Terminal:
    def __init__(self, command, environ, columns=80):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
        ignored = ("COLUMNS", "LINES", "NO_COLOR")
        environ = {name: value for name, value in environ.items() if name not in ignored}
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=environ | {"TERM": "xterm"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self._seen = b""

    @property
    def text(self):
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.text:
            assert self._read() and time.monotonic() < deadline, self.text

    def finish(self):
        """Return the exit status."""
        while self._read():
            pass
        os.close(self.master)
        return self.process.wait()

    def _read(self):
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            if select.select([self.master], [], [], 60)[0]:
                self._seen += os.read(self.master, 65536)
                return True
        return False


def heed_ctrl_c():
    """For `preexec_fn`. A shell starts background commands, as tests may be, with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
