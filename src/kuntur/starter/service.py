"""The starter's socket. One worker is connected at a time, and jobs run on between workers."""

import logging
import math
import os
import signal
import socket
from typing import assert_never

from msgspec.structs import replace

from kuntur.files import kernel
from kuntur.host import logs
from kuntur.host.daemon import Daemon, boot_clock
from kuntur.host.home import Home
from kuntur.protocol import starter as messages
from kuntur.protocol.codec import Decoder
from kuntur.starter import causes
from kuntur.starter.cgroups.base import Groups
from kuntur.starter.cgroups.setup import pool_groups
from kuntur.starter.chirp_port import ChirpPort
from kuntur.starter.journal import Journal
from kuntur.starter.loop import Loop, receive
from kuntur.starter.outbox import Outbox
from kuntur.starter.supervisor import Supervisor

_BUSY_TICK_SECONDS = 0.25
_IDLE_TICK_SECONDS = 5.0

_decode = Decoder[messages.ToStarter](messages.ToStarter)


def serve(daemon: Daemon) -> None:
    daemon.log_to(daemon.home.path / "log")
    kernel.adopt_orphans()
    with pool_groups(daemon.home) as groups:
        logging.info("limits are enforced by %s", groups.name)
        _Service(daemon, groups).run()


def _serves_strangers_as_root(home: Home) -> bool:
    outer = Home(home.path.parent)
    is_companion = outer.companion().path == home.path and outer.is_shared()
    return os.geteuid() == 0 and (home.is_joined() or is_companion)


class _Service:
    def __init__(self, daemon: Daemon, groups: Groups) -> None:
        self._daemon = daemon
        self._loop = Loop()
        self._worker: socket.socket | None = None
        self._received = b""
        self._unsent = bytearray()
        self._is_writing = False
        self._outbox = Outbox()
        self._tick_at = -math.inf
        self._quitting = False
        journal = Journal(daemon.home.run / "starter.journal")
        self._supervisor = Supervisor(self._loop, journal, groups, self._tell)
        self._loop.on_signal(signal.SIGCHLD, self._supervisor.reap)
        for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGINT, signal.SIGHUP):
            self._loop.on_signal(number, self._quit)
        self._chirp = ChirpPort(daemon.home, self._loop)
        self._supervisor.shells.listen(daemon.home.listen("shell"))
        self._listener = daemon.home.listen("starter")
        self._loop.watch(self._listener, self._accept)

    def run(self) -> None:
        self._loop.run(self._drive)
        self._supervisor.delete_spares(math.inf)

    def _drive(self) -> None:
        supervisor, outbox = self._supervisor, self._outbox
        while not self._quitting or supervisor.is_busy():
            rest = _BUSY_TICK_SECONDS if supervisor.needs_ticks() else _IDLE_TICK_SECONDS
            self._loop.run_once(max(min(rest, outbox.due_at - boot_clock()), 0))
            if (now := boot_clock()) >= self._tick_at:
                self._tick_at = now + _BUSY_TICK_SECONDS
                supervisor.tick()
                if self._daemon.is_abandoned():
                    self._quit()
            if now >= outbox.due_at or self._quitting:
                self._unsent += outbox.take(now)
            if self._unsent:
                self._send()

    def _quit(self) -> None:
        self._quitting = True
        self._supervisor.kill_all(causes.SHUT_DOWN)

    def _accept(self) -> None:
        self._hang_up()
        self._worker, _ = self._listener.accept()
        self._worker.setblocking(False)
        self._loop.watch(self._worker, self._receive)
        self._supervisor.needs_accounts |= _serves_strangers_as_root(self._daemon.home)
        self._tell(replace(self._supervisor.holdings(), has_chirp_port=self._chirp.is_open))

    def _hang_up(self) -> None:
        if self._worker is not None:
            self._loop.forget(self._worker)
            self._worker.close()
        self._worker, self._received, self._unsent = None, b"", bytearray()
        self._is_writing = False
        self._outbox.clear()

    def _tell(self, message: messages.FromStarter) -> None:
        if self._worker is not None:
            logs.trace("to the worker", (message,))
            self._outbox.add(message)

    def _send(self) -> None:
        assert self._worker is not None
        try:
            del self._unsent[: self._worker.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._hang_up()
            return
        if self._is_writing != bool(self._unsent):
            self._is_writing = bool(self._unsent)
            self._loop.watch(self._worker, self._receive, writing=self._is_writing)

    def _receive(self) -> None:
        if (data := receive(self._worker)) is None:
            return
        if not data:
            self._hang_up()
            return
        *lines, self._received = (self._received + data).split(b"\n")
        for line in lines:
            try:
                self._handle(_decode(line))
            except Exception:
                # The worker reconciles when it connects again; the jobs must not die with us.
                logging.exception("cannot handle a message from the worker")
                self._hang_up()
                return

    def _set_logging(self, order: messages.SetLogging) -> None:
        try:
            self._daemon.configure_logging(
                order.folder, order.level, order.max_bytes, order.backups
            )
        except OSError as error:
            logging.warning("cannot move the log to %s: %s", order.folder, error.strerror)

    def _handle(self, message: messages.ToStarter) -> None:
        logs.trace("from the worker", (message,))
        match message:
            case messages.Launch():
                self._supervisor.launch(self._chirp.furnish(message))
            case messages.Relaunch():
                self._supervisor.relaunch(message.key)
            case messages.Pause():
                self._supervisor.pause(message.key, message.paused, message.note)
            case messages.SetLogging():
                self._set_logging(message)
            case messages.Stop():
                self._supervisor.stop(message)
            case messages.Renew():
                self._supervisor.renew(message.lessor, message.since)
            case messages.Release():
                self._supervisor.release(message.key, message.sandbox)
            case messages.Quit():
                self._quit()
            case _:
                assert_never(message)
        if self._quitting:
            self._quit()  # again, for a launch that came too late
