"""Keep the link to the starter up, and take leave of it at the end."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from kuntur.errors import PoolError
from kuntur.host import logs
from kuntur.host.home import Home
from kuntur.protocol import starter
from kuntur.protocol.codec import Decoder, encode
from kuntur.worker.dialling import dial_starter

PARTING_SECONDS = 2

_decode = Decoder[starter.FromStarter](starter.FromStarter)


class StarterLink:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._writer: asyncio.StreamWriter | None = None

    @property
    def is_up(self) -> bool:
        return self._writer is not None

    async def visit(
        self,
        meet: Callable[[starter.Holdings], None],
        hear: Callable[[starter.FromStarter], None],
    ) -> None:
        """Wait for a starter, and pass on what it says until it is lost."""
        reader, writer = await dial_starter(self._home)
        with contextlib.suppress(ConnectionError):
            async for line in reader:
                if not line.endswith(b"\n"):
                    break
                message = _decode(line)
                logs.trace("from the starter", (message,))
                if isinstance(message, starter.Holdings):
                    _check_version(message)
                    self._writer = writer
                    meet(message)
                else:
                    hear(message)
        logging.info("lost the starter")
        writer.close()
        self._writer = None

    def tell(self, messages: list[starter.ToStarter]) -> bool:
        """False if there is no starter. The next one's holdings show what it has missed."""
        if self._writer is None or self._writer.is_closing():
            return False
        self._writer.write(b"".join([encode(message) + b"\n" for message in messages]))
        logs.trace("to the starter", messages)
        return True

    async def leave(self, *, ending_it: bool) -> None:
        if ending_it:
            self.tell([starter.Quit()])
        with contextlib.suppress(OSError):
            async with asyncio.timeout(PARTING_SECONDS):
                if (writer := self._writer) is not None:
                    writer.close()
                    await writer.wait_closed()
                while ending_it and self._home.pid("starter"):  # or the next would count on it
                    await asyncio.sleep(0.01)


def _check_version(holdings: starter.Holdings) -> None:
    if holdings.version != starter.VERSION:
        raise PoolError(
            f"the starter speaks version {holdings.version}, and this worker {starter.VERSION}",
            remedy="Let its jobs end under a worker of its own version, or stop it.",
        )
