"""The calls on a connection to the queue, with which clients submit and edit.

A call is one message, and so is its answer: a result, and an errno if that is negative. Only the
answers to a new cluster and to a commit can hold words. So any other fault waits for the commit.
"""

import errno
from collections.abc import Callable

from kuntur.cedar import vetting, wire
from kuntur.cedar.ads import one_line, packed
from kuntur.cedar.transaction import Transaction
from kuntur.cedar.visit import Visit
from kuntur.cedar.wire import Incoming, Malformed
from kuntur.classad import ClassAd, unparse
from kuntur.errors import KunturError, PoolError
from kuntur.formats.submit.queue_statement import MAX_ITEM_FILE_BYTES
from kuntur.model.ids import JobId

_CLOSE = 10028
_UNANSWERED, _OWN_JOBS_ONLY = 2, 16  # flags
_IDLE_SECONDS = 3600.0  # a script may compute, or run a generator, inside its transaction
_ITEMS_NAME = "items"
_CAPABILITIES = ClassAd({"LateMaterialize": True, "LateMaterializeVersion": 2, "UseJobsets": False})


def serve(visit: Visit, *, may_write: bool) -> None:
    """What is not committed when the connection ends was never sent to the server."""
    calls = _Calls(visit)
    table = calls.reading() | (calls.writing() if may_write else {})
    visit.channel.patience = _IDLE_SECONDS
    usual_bytes = visit.channel.most_bytes
    try:
        while True:
            # Item data follows the cluster's id, and nothing else is as large.
            visit.channel.most_bytes = MAX_ITEM_FILE_BYTES if calls.may_get_items() else usual_bytes
            call = visit.channel.receive()
            if (number := call.integer()) == _CLOSE:
                return
            if number not in table:
                calls.fail(errno.ENOSYS)
                raise Malformed(f"queue call {number} is not supported")
            table[number](call)
    finally:
        calls.abort()


class _Calls:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._send = visit.channel.send
        self._transaction = Transaction(visit)

    def reading(self) -> dict[int, Callable[[Incoming], None]]:
        return {
            10007: self._commit,
            10031: self._commit,
            10009: self._get_integer,
            10010: self._get_string,
            10011: self._get_expression,
            10018: self._get_ad,
            10023: lambda _: self._succeed(),  # begin, which a connection has always done
            10024: self._abort,
            10026: self._get_ads,
            10030: self._become,
            10035: lambda _: self._succeed(),  # protected attributes go by the user's rights
            10036: lambda _: self._send(packed(_CAPABILITIES)),
        }

    def writing(self) -> dict[int, Callable[[Incoming], None]]:
        return {
            10002: self._new_cluster,
            10003: self._new_proc,
            10004: self._destroy_cluster,
            10006: lambda call: self._set(call, has_flags=False),
            10027: lambda call: self._set(call, has_flags=True),
            10021: lambda call: self._set_where(call, has_flags=False),
            10032: lambda call: self._set_where(call, has_flags=True),
            10017: self._spool_file,
            10029: self._spool_file,
            10037: self._set_factory,
            10039: self._take_items,
            10040: lambda _: self._succeed(),  # a job set; its name is in the jobs' ads too
        }

    def may_get_items(self) -> bool:
        return self._transaction.has_clusters()

    def abort(self) -> None:
        self._transaction.forget()
        self._transaction = Transaction(self._visit)

    def fail(self, number: int, error: KunturError | None = None) -> None:
        words = error and ClassAd({"ErrorReason": one_line(error), "ErrorCode": number})
        self._send(wire.integer(-1), wire.integer(number), packed(words) if words else b"")

    def _succeed(self, result: int = 0, *more: bytes) -> None:
        self._send(wire.integer(result), *more)

    def _abort(self, _: Incoming) -> None:
        self.abort()
        self._succeed()

    def _commit(self, _: Incoming) -> None:
        try:
            warnings = self._transaction.commit()
        except KunturError as error:
            self.fail(errno.EINVAL, error)
        else:
            words = ClassAd({"WarningReason": "\n".join(warnings)} if warnings else {})
            self._succeed(0, packed(words))
        self.abort()

    def _become(self, call: Incoming) -> None:
        identity = self._visit.identity
        if call.string() in ("", identity.name, identity.user):
            self._succeed()
        else:
            self.fail(errno.EACCES)

    def _new_cluster(self, _: Incoming) -> None:
        try:
            self._succeed(self._transaction.new_cluster())
        except KunturError as error:
            self.fail(errno.EINVAL, error)

    def _new_proc(self, call: Incoming) -> None:
        if (proc := self._transaction.new_proc(call.integer())) is None:
            self.fail(errno.EINVAL)
        else:
            self._succeed(proc)

    def _destroy_cluster(self, call: Incoming) -> None:
        if self._transaction.drop_cluster(call.integer()):
            self._succeed()
        else:
            self.fail(errno.ENOENT)

    def _set(self, call: Incoming, *, has_flags: bool) -> None:
        job, text, name = _job_in(call), call.string(), call.string()
        flags = call.byte() if has_flags else 0
        self._transaction.set(job, name, text)
        if not flags & _UNANSWERED:
            self._succeed()

    def _set_where(self, call: Incoming, *, has_flags: bool) -> None:
        constraint, text, name = call.string(), call.string(), call.string()
        only_own = bool(has_flags and call.byte() & _OWN_JOBS_ONLY)
        count = self._transaction.set_where(constraint, name, text, only_own=only_own)
        if count is None:
            self.fail(errno.ENOENT)
        else:
            self._succeed(count)

    def _spool_file(self, _: Incoming) -> None:
        self._transaction.spoil(vetting.unsupported(*vetting.SPOOLING))
        self.fail(errno.ENOSYS)

    def _take_items(self, call: Incoming) -> None:
        cluster, _ = call.integer(), call.integer()
        rows = call.rest().decode(errors="surrogateescape").split("\n")[:-1]
        self._transaction.set_items(cluster, rows)
        self._send(wire.string(_ITEMS_NAME), wire.integer(len(rows)), wire.integer(0))

    def _set_factory(self, call: Incoming) -> None:
        cluster, limit, file, digest = call.integer(), call.integer(), call.string(), call.string()
        if file and not digest:
            self._transaction.spoil(
                PoolError(
                    "Kuntur does not read a submit digest from a file", remedy="Send its text."
                )
            )
        self._transaction.set_factory(cluster, limit, digest)
        self._succeed()

    def _get_integer(self, call: Incoming) -> None:
        ad, name = self._find(call), call.string()
        self._give(None if (number := ad.integer(name, None)) is None else wire.integer(number))

    def _get_string(self, call: Incoming) -> None:
        ad, name = self._find(call), call.string()
        self._give(None if (text := ad.string(name, None)) is None else wire.string(text))

    def _get_expression(self, call: Incoming) -> None:
        ad, name = self._find(call), call.string()
        self._give(wire.string(unparse(ad[name], old=True)) if name in ad else None)

    def _get_ad(self, call: Incoming) -> None:
        self._give(packed(ad) if (ad := self._find(call)) else None)

    def _get_ads(self, call: Incoming) -> None:
        constraint, names = call.string(), call.string().replace(",", " ").split()
        for ad in self._transaction.query(constraint, names or None):
            self._visit.channel.write(wire.integer(0), packed(ad))
        self.fail(errno.ENOENT)

    def _find(self, call: Incoming) -> ClassAd:
        return self._transaction.find(_job_in(call))

    def _give(self, found: bytes | None) -> None:
        if found is None:
            self.fail(errno.ENOENT)
        else:
            self._succeed(0, found)


def _job_in(call: Incoming) -> JobId:
    """Proc -1 is the cluster."""
    return JobId(call.integer(), call.integer())
