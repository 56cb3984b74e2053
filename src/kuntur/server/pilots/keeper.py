"""The routes of `kuntur pilots`, and the round that sends for them."""

import asyncio
import contextlib
import logging
import os
import pwd

from aiohttp import web

from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.formats.own_account import own_name
from kuntur.host.home import Home
from kuntur.model.rights import Right
from kuntur.protocol import api, pilots
from kuntur.protocol.addresses import parse_address
from kuntur.protocol.link import DrainPace
from kuntur.scheduler.workers.roster import Worker
from kuntur.server.access.callers import Refused, caller_of, needs
from kuntur.server.access.gate import Gate
from kuntur.server.access.listening import Listeners
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.pilots import demand
from kuntur.server.pilots.book import Book, Standing
from kuntur.server.pilots.door import Door
from kuntur.server.pilots.squadron import LANDMARK, SYSTEMS, Squadron
from kuntur.server.web import answer, read_body
from kuntur.server.worker_links import WorkerLinks

_MOST_RECIPES = 50


class Pilots(Part):
    def __init__(
        self,
        coordinator: Coordinator,
        workers: WorkerLinks,
        home: Home,
        gate: Gate,
        listeners: Listeners,
    ) -> None:
        super().__init__(coordinator)
        self._home, self._book = home, Book(coordinator)
        self._door = Door(coordinator, home, gate, listeners)
        self._folder = coordinator.config.at_start[knobs.SPOOL] / "pilots"
        self._squadrons = {name: self._squadron(name) for name in self._book.standings.all}
        self._is_planning = self._has_complained = False
        workers.on_joined, workers.on_left = self._joined, self._left
        self._renew_tokens()  # before any of them connects

    @property
    def are_out(self) -> bool:
        return bool(self._book.pilots.all)

    def routes(self) -> list[web.RouteDef]:
        route = api.PREFIX + pilots.ROUTE
        return [
            web.get(route, self._list),
            web.post(route, self._add),
            web.delete(f"{route}/{{name}}", self._remove),
        ]

    def tick(self) -> None:
        if not self._squadrons:
            return
        self._renew_tokens()
        if not self._is_planning and not self._coordinator.is_behind and self._keep_door():
            self._is_planning = True
            self._coordinator.background.start(self._plan())

    async def finish(self) -> None:
        """A restart leaves them be. `kuntur down` stops all that the pool runs."""
        if not self._coordinator.is_shared and self._home.down_marker.exists():
            await asyncio.gather(*(each.cancel_all() for each in self._squadrons.values()))
            self._coordinator.try_commit()

    @needs(Right.READ)
    async def _list(self, request: web.Request) -> web.Response:
        return answer([each.listed() for each in self._squadrons.values()])

    @needs(Right.ADMINISTRATOR)
    async def _add(self, request: web.Request) -> web.Response:
        caller, recipe = caller_of(request), await read_body(request, pilots.Recipe)
        if not (caller.is_local and Right.DAEMON in caller.rights):
            raise Refused(
                403,
                "pilots run commands as the server's account",
                "Add them on the server's machine, as root or as whoever started the server.",
            )
        self._check(recipe)
        _check_account()
        self._coordinator.check_database()
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            (self._folder / LANDMARK).touch()
        except OSError as error:
            raise PoolError(f"cannot write in {self._folder}: {error.strerror}") from None
        self._door.open([*self._recipes(), recipe], may_move=not self.are_out)
        self._book.standings.put(recipe.name, Standing(recipe))
        self._squadrons[recipe.name] = self._squadron(recipe.name)
        await self._coordinator.committed()
        warning = (
            f"every user's jobs will run in these pilots as the server's account, {own_name()}, "
            "and can read whatever that can. Use them only among users who trust each other."
        )
        return answer(pilots.Added([warning] * self._coordinator.is_shared))

    @needs(Right.ADMINISTRATOR)
    async def _remove(self, request: web.Request) -> web.Response:
        if (squadron := self._squadrons.get(request.match_info["name"])) is None:
            raise Refused(404, "no pilots have that name", "See `kuntur pilots list`.")
        self._coordinator.check_database()
        squadron.remove(DrainPace.PEACEFUL if "peaceful" in request.query else DrainPace.FAST)
        listed = squadron.listed()
        self._drop_finished()
        await self._coordinator.committed()
        return answer(listed)

    def _check(self, recipe: pilots.Recipe) -> None:
        if earlier := self._squadrons.get(recipe.name):
            state = "are still leaving" if earlier.standing.removal else "exist"
            raise PoolError(
                f"pilots named {recipe.name} {state}",
                remedy="Give another name with --name, or see `kuntur pilots list`.",
            )
        if len(self._squadrons) >= _MOST_RECIPES:
            raise PoolError(f"a pool may have {_MOST_RECIPES} kinds of pilot", remedy="Remove one.")
        if recipe.address is not None and parse_address(recipe.address).is_wildcard():
            raise PoolError(f"nobody can dial {recipe.address}", remedy="Write HOST or HOST:PORT.")
        for option in recipe.options:
            if objection := SYSTEMS[recipe.system].objection(option):
                raise PoolError(
                    f"cannot pass on {option!r}: {objection}",
                    remedy="See `kuntur pilots add --help`.",
                )

    def _squadron(self, name: str) -> Squadron:
        return Squadron(self._coordinator, self._door, self._folder, name, self._book)

    def _recipes(self) -> list[pilots.Recipe]:
        return [each.recipe for each in self._squadrons.values()]

    def _renew_tokens(self) -> None:
        for pilot in self._book.pilots.all.values():
            self._door.renew(pilot.token)

    def _keep_door(self) -> bool:
        """Without it no pilot is sent for, but those that are out must still be followed."""
        try:
            self._door.open(self._recipes(), may_move=not self.are_out)
        except PoolError as error:
            if not self._has_complained:
                logging.warning("pilots cannot reach the pool: %s", error.cause)
            self._has_complained = True
            return self.are_out
        self._has_complained = False
        return True

    async def _plan(self) -> None:
        coordinator, squadrons = self._coordinator, list(self._squadrons.values())
        prospects = {each: each.prospect for each in squadrons}
        room = {prospects[each]: 0 if self._has_complained else each.room() for each in squadrons}
        wanted = await coordinator.drive(demand.wanted(coordinator.scheduler, room))
        self._is_planning = False
        self._drop_finished()
        for squadron in squadrons:
            if not squadron.is_busy and squadron in self._squadrons.values():
                squadron.is_busy = True
                coordinator.background.start(self._round(squadron, wanted[prospects[squadron]]))

    async def _round(self, squadron: Squadron, wanted: int) -> None:
        with contextlib.suppress(PoolError):  # commits fail too, and say so
            await squadron.round(wanted)
        squadron.is_busy = False
        self._drop_finished()

    def _drop_finished(self) -> None:
        for name, squadron in list(self._squadrons.items()):
            if squadron.standing.removal and not (squadron.pilots or squadron.is_busy):
                del self._squadrons[name]
                self._book.standings.drop(name)
        if not self._squadrons:
            self._door.close()

    def _joined(self, worker: Worker, token: str | None) -> None:
        for label, pilot in self._book.pilots.all.items():
            if pilot.token == token and pilot.recipe in self._squadrons:
                self._squadrons[pilot.recipe].joined(label, worker)
                return

    def _left(self, worker: Worker) -> None:
        for pilot in self._book.pilots.all.values():
            if pilot.worker == worker.name and pilot.recipe in self._squadrons:
                self._squadrons[pilot.recipe].stir()


def _check_account() -> None:
    """Slurm takes the job of a bare uid, and then neither runs it nor lists it."""
    try:
        pwd.getpwuid(os.geteuid())
    except KeyError:
        raise PoolError(
            f"pilots are submitted as the server's account, and uid {os.geteuid()} has no name",
            remedy="Make an account `kuntur` that may submit to the cluster, or name another's ids "
            "in CONDOR_IDS. Then start the server again.",
        ) from None
