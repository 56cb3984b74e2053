"""Run a command inside a running job, on this process's own standard streams."""

import contextlib
import http.client
import os
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator

from kuntur.client.transport import Transport
from kuntur.errors import PoolError
from kuntur.host.shell_channel import PIECE_BYTES, Channel, begin
from kuntur.model.ids import JobId
from kuntur.protocol import api, shell
from kuntur.protocol.codec import Decoder, MalformedMessage, encode
from kuntur.protocol.shell import Command, End, Kind, Opened, Window

BROKEN_STATUS = 255

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_FATAL = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_LONGEST_LINE = 2**17 - 1  # that Linux lets an argument be


class NotEntered(PoolError):
    """Nothing was run. `status` is HTTP's, and 409 means that it may work later."""

    def __init__(self, status: int, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy=remedy)
        self.status = status


def command_for(
    line: str | None, *, terminal: bool | None, shells: list[str] | None = None, login: bool = False
) -> Command:
    """As with ssh, there is by default a terminal if there is no command, and we are on one."""
    if line is not None and len(os.fsencode(line)) > _LONGEST_LINE:
        raise PoolError("the command is over 128 KiB long", remedy="Send it on standard input.")
    if terminal is None:
        terminal = line is None and os.isatty(_STDIN)
    if line is not None:
        shells = []  # so that a script means the same to everyone
    elif shells is None:
        shells = [os.environ.get("SHELL", "")]
    window, term = (_window(), os.environ.get("TERM", "")) if terminal else (None, "")
    return Command(line, [*shells[:31], "/bin/bash"], login and line is None, window, term)


def run(
    transport: Transport,
    job: JobId,
    node: int | str | None,
    command: Command,
    on_open: Callable[[Opened], None] = lambda _: None,
) -> End:
    """Returns how the command ended. Raises `NotEntered`, or a PoolError if it was cut off."""
    route = f"{api.PREFIX}{shell.ROUTE}?job={job}" + ("" if node is None else f"&node={node}")
    session = _Session(command, on_open)
    lost = "the server or the job's worker has stopped, or is out of reach"
    with transport.connected() as connection:
        try:
            with begin(connection, route, {}) as response:
                if response.status != http.client.OK:
                    refusal = transport.refusal(response)
                    raise NotEntered(response.status, refusal.cause, refusal.remedy)
                end = session.run(Channel(connection))
        except _CannotWrite as failure:
            raise failure.error from None
        except (OSError, http.client.HTTPException, MalformedMessage):
            end = End(problem=lost)
    if not end.problem:
        return end
    problem = "".join(each if each.isprintable() else " " for each in end.problem[:2000])
    if not session.is_open:
        raise NotEntered(409 if end.may_pass else 400, f"cannot enter job {job}: {problem}")
    remedy = "The job itself was not touched." if problem == lost else None
    raise PoolError(f"the shell in job {job} was closed: {problem}", remedy=remedy)


class _CannotWrite(Exception):
    """Our own stream's trouble, which must not be taken for the connection's."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class _Session:
    def __init__(self, command: Command, on_open: Callable[[Opened], None]) -> None:
        self._command, self._on_open = command, on_open
        self.is_open = False
        self._room = 0  # for input; none before the command runs, so that a retry loses none

    def run(self, channel: Channel) -> End:
        channel.send(Kind.OPEN, encode(self._command))
        with contextlib.ExitStack() as stack:
            resized = stack.enter_context(_resizes()) if self._command.window else None
            has_input = True
            while True:
                wanted = [resized] if resized is not None else []
                wanted += [_STDIN] if has_input and self._room > 0 else []
                ready = channel.wait(dict.fromkeys(wanted, select.POLLIN))
                if resized is not None and resized in ready:
                    os.read(resized, 4096)
                    channel.send(Kind.RESIZE, encode(_window()))
                if _STDIN in wanted and _STDIN in ready:
                    has_input = self._pass_input(channel)
                for kind, data in channel.receive():
                    if kind == Kind.END:
                        return Decoder[End](End)(data)
                    self._hear(kind, data, stack)

    def _pass_input(self, channel: Channel) -> bool:
        try:
            data = os.read(_STDIN, min(self._room, PIECE_BYTES))
        except BlockingIOError:
            return True
        except OSError:
            data = b""
        self._room -= len(data)
        channel.send(Kind.STDIN, data)
        return bool(data)

    def _hear(self, kind: int, data: bytes, stack: contextlib.ExitStack) -> None:
        if kind in (Kind.STDOUT, Kind.STDERR):
            _write(_STDOUT if kind == Kind.STDOUT else _STDERR, data)
        elif kind == Kind.TAKEN and data.isdigit() and len(data) < 10:
            self._room = min(self._room + int(data), shell.WINDOW_BYTES)
        elif kind == Kind.OPENED and not self.is_open:
            self.is_open, self._room = True, shell.WINDOW_BYTES
            self._on_open(Decoder[Opened](Opened)(data))
            if self._command.window and os.isatty(_STDIN):
                stack.enter_context(_raw_terminal())
        else:
            raise MalformedMessage(f"a frame of kind {kind} is out of turn")


def _write(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:  # as rsync leaves its pipes
            select.select([], [descriptor], [])
        except OSError as error:
            raise _CannotWrite(error) from None


def _window() -> Window:
    for descriptor in (_STDIN, _STDOUT, _STDERR):
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            return Window(rows, columns)
    return Window()


@contextlib.contextmanager
def _resizes() -> Iterator[int]:
    """A descriptor that turns readable when the window's size changes."""

    def note(*_: object) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(writer, b"\0")

    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    earlier = signal.signal(signal.SIGWINCH, note)
    try:
        yield reader
    finally:
        signal.signal(signal.SIGWINCH, earlier)
        os.close(reader)
        os.close(writer)


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    """A signal that would end us without a word still does, once the terminal is as it was."""

    def restore() -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(_STDIN, termios.TCSADRAIN, settings)

    def die(number: int, _frame: object) -> None:
        restore()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    settings = termios.tcgetattr(_STDIN)
    fatal = [number for number in _FATAL if signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, die)
        with contextlib.suppress(termios.error):
            tty.setraw(_STDIN, termios.TCSADRAIN)  # which keeps what was typed ahead
        yield
    finally:
        restore()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
