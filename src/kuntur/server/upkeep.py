"""Keep the queue in order: the site's policy, room on the disk, backups and the history's size."""

import asyncio
import contextlib
import logging
import time

from aiohttp import web
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.formats.config import knobs
from kuntur.formats.config.site_rules import site_rules
from kuntur.protocol import api, backups
from kuntur.scheduler.policies.rulings import Step
from kuntur.scheduler.policies.site_policy import Rule, SitePolicy
from kuntur.server.backups import Backups
from kuntur.server.coordinator import Coordinator
from kuntur.server.part import Part
from kuntur.server.store import retention

_REST = 10  # after a sweep of the history, this many times as long as it took


class Upkeep(Part):
    def __init__(self, coordinator: Coordinator) -> None:
        super().__init__(coordinator)
        self._backups = Backups(coordinator)
        self._limits = retention.Limits(None, None)
        self._sweep: asyncio.Task[None] | None = None
        self._has_reserve = True

    def routes(self) -> list[web.RouteDef]:
        return [web.get(api.PREFIX + backups.ROUTE, self._backups.send, allow_head=False)]

    def configure(self) -> None:
        config, queue = self._coordinator.config.current, self._coordinator.scheduler.queue
        site = SitePolicy(
            Rule(rule.knob, Step[rule.verb], rule.condition, rule.reason, rule.subcode)
            for rule in site_rules(config)
        )
        if site.rules != queue.site.rules:
            queue.site = site
        self._limits = retention.Limits(
            config[knobs.MAX_HISTORY_DAYS], config[knobs.MAX_HISTORY_JOBS]
        )
        if self._sweep is not None:
            self._sweep.cancel()  # the limits may have been raised
        self._keep_reserve()

    def tick(self) -> None:
        self._keep_reserve()
        if self._limits != (None, None) and (self._sweep is None or self._sweep.done()):
            self._sweep = self._coordinator.background.start(self._sweep_history())

    def _keep_reserve(self) -> None:
        database = self._coordinator.store.database
        if database.reserve is None:
            return
        had, self._has_reserve = self._has_reserve, database.reserve.fill()
        if had and not self._has_reserve:
            logging.warning(
                "the disk of %s is full, and new jobs are refused until it has room", database.name
            )
        elif self._has_reserve and not had:
            logging.info("the disk of %s has room again", database.name)

    async def _sweep_history(self) -> None:
        coordinator, spent = self._coordinator, 0.0
        if coordinator.is_behind:
            return
        began = time.perf_counter()
        steps = retention.sweep(
            coordinator.store, self._limits, time.time(), coordinator.files.spool.has
        )
        with contextlib.suppress(DBAPIError, PoolError):  # commits fail too, and say why
            for _ in steps:
                spent += (step := time.perf_counter() - began)
                await asyncio.sleep(step)
                began = time.perf_counter()
        await asyncio.sleep(min(_REST * spent, 60))
