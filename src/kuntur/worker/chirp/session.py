"""Answer the requests of one connection, once it has shown its cookie."""

import asyncio
from collections.abc import Callable

from kuntur.classad import EvaluationLimit, parse, parse_ads, unparse
from kuntur.errors import KunturError
from kuntur.formats.config import Config, knobs
from kuntur.protocol.chirp import ATTRIBUTE_VERBS, DELAYED_VERBS, Call, Error, Refusal
from kuntur.worker.chirp.descriptors import Descriptors, Gathered
from kuntur.worker.chirp.relay import Relay
from kuntur.worker.chirp.wire import Client, Hopeless, Request

_VERSION = 2
_LONGEST_AD = 2**18
_WRITES = ("write", "pwrite", "swrite")
_OUR_OWN = ("version", "kuntur_why", "kuntur_config", "kuntur_evaluate")
_WITH_LENGTH = ("get_job_attr", "get_job_attr_delayed", "getdir", "getlongdir")


class Session:
    """`setting` gives a knob's text, for the `condor_config_val` that jobs have."""

    def __init__(
        self,
        client: Client,
        relay: Relay,
        gathered: Gathered,
        config: Callable[[], Config],
        setting: Callable[[str], str | None],
    ) -> None:
        self.client = client
        self.is_unwatched = False  # it is storing data for a client that may not wait for that
        self._relay, self._config, self._setting = relay, config, setting
        self._files = Descriptors(client, relay, gathered)
        self._why = b""

    async def answer(self, request: Request) -> None:
        client, files, ask = self.client, self._files, self._relay.ask
        verb, words, numbers = request
        if verb not in _WRITES:  # whose data must be taken, and which need an `open` anyway
            self._check_enabled(verb)
            await files.flush()
        match verb:
            case "version":
                await client.say(_VERSION)
            case "kuntur_why":
                await self._say_data(self._why)
            case "kuntur_config":
                await self._say_data(self._look_up(words[0].decode(errors="replace")))
            case "kuntur_evaluate":
                if not 0 <= numbers[0] <= _LONGEST_AD:
                    raise Hopeless(Error.TOO_BIG, f"an ad may have {_LONGEST_AD} bytes")
                ad = await client.take(numbers[0])
                await self._say_data(await asyncio.to_thread(_evaluate, words[0], ad))
            case "open":
                await client.say(*await files.open(words[0], words[1], numbers[0]))
            case "close" | "fsync":
                await (files.close if verb == "close" else files.sync)(numbers[0])
                await client.say(0)
            case "lseek":
                await client.say(await files.seek(*numbers))
            case "read" | "pread" | "sread":
                await files.send_part(*numbers)
            case "write" | "pwrite" | "swrite":
                await files.write(*numbers)
                await client.say(numbers[1])
            case "getfile":
                await files.send_whole(words[0])
            case "putfile":
                self.is_unwatched = True  # HTCondor's client exits once it has sent the data
                try:
                    await files.take_whole(words[0], *numbers)
                finally:
                    self.is_unwatched = False
                await client.say(numbers[1])
            case "fstat" | "fstatfs" | "fchmod" | "fchown" | "ftruncate":
                call = Call(verb[1:], (files.path_of(numbers[0]),), numbers[1:])
                await client.say(0, (await ask(call)).data)
            case "readlink" | "whoami" | "whoareyou":
                await self._say_data((await ask(Call(verb, words))).data[: max(numbers[0], 0)])
            case _ if verb in _WITH_LENGTH:
                await self._say_data((await ask(Call(verb, words))).data)
            case _:
                answer = await ask(Call(verb, words, numbers))
                if verb == "rename":
                    files.renamed(*words)
                await client.say(0, answer.data)

    async def refuse(self, refusal: Refusal) -> None:
        self._why = refusal.answer.data
        await self.client.say(refusal.answer.result)

    async def finish(self) -> None:
        self.is_unwatched = True
        await self._files.close_all()

    def _check_enabled(self, verb: str) -> None:
        if verb == "cookie":
            raise Refusal(Error.INVALID, "the connection has shown its cookie already")
        knob = knobs.ENABLE_CHIRP_IO
        if verb in ATTRIBUTE_VERBS:
            knob = knobs.ENABLE_CHIRP_UPDATES
        elif verb in DELAYED_VERBS:
            knob = knobs.ENABLE_CHIRP_DELAYED
        if verb not in _OUR_OWN and not self._config()[knob]:
            raise Refusal(Error.INVALID, f"this machine has {knob.name} = False")

    async def _say_data(self, data: bytes) -> None:
        await self.client.say(len(data), data)

    def _look_up(self, name: str) -> bytes:
        try:
            text = self._setting(name)
        except KunturError as error:
            raise Refusal(Error.INVALID, error.cause) from None
        if text is None:
            raise Refusal(Error.DOES_NOT_EXIST, f"{name} is not defined")
        return text.encode(errors="surrogateescape")


def _evaluate(source: bytes, text: bytes) -> bytes:
    """As `condor_q -af` prints it, for the first ad in the text."""
    try:
        ad = next(parse_ads(text.decode(errors="surrogateescape")), None)
        value = parse(source.decode(errors="surrogateescape")).evaluate(ad)
    except (KunturError, EvaluationLimit) as error:
        raise Refusal(Error.INVALID, str(error)) from None
    return (value if isinstance(value, str) else unparse(value)).encode(errors="surrogateescape")
