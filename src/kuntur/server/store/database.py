"""What the store needs of a database, and how any is brought to this version's schema."""

import contextlib
import logging
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import (
    Column,
    Connection,
    Dialect,
    Executable,
    MetaData,
    String,
    Table,
    inspect,
    text,
)
from sqlalchemy.exc import DBAPIError

from kuntur.errors import PoolError
from kuntur.server.store.reserve import Reserve
from kuntur.server.store.schema import REVISION, metadata

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")

_VERSIONS = Table(
    "alembic_version", MetaData(), Column("version_num", String(32), primary_key=True)
)

Step = tuple[str, Sequence[tuple[Any, ...]]]  # a compiled statement, and the rows to run it on


class Away(PoolError):
    """The database cannot be reached for now, so the same request may work later."""

    def __init__(self, cause: str, *, remedy: str, is_pending: bool = False) -> None:
        super().__init__(cause, remedy=remedy)
        self.is_pending = is_pending  # the request was taken, and waits to be stored


class Database(ABC):
    """One connection, which has no transaction open between calls. They raise DBAPIError."""

    name: str  # for people, and without a password
    spool: Path
    dialect: Dialect
    reserve: Reserve | None = None
    epoch: int | None = None  # of the store that has opened it

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def reading(self, *, is_long: bool = False) -> contextlib.AbstractContextManager[Connection]:
        """A transaction. Unless it `is_long`, a database that does not answer is given up on."""

    @abstractmethod
    def write(self, work: Callable[[Connection], T]) -> T:
        """In one transaction. If it fails it may still have been committed."""

    @abstractmethod
    def run(self, steps: Sequence[Step]) -> None:
        """As `write`, straight on the driver."""

    @abstractmethod
    def insert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """One that can say what to do on a conflict."""

    @abstractmethod
    def copier(self) -> Callable[[Path], None]:
        """What a thread can call to copy the database, as it is at one moment, to a SQLite file."""

    @abstractmethod
    def remedy(self, error: DBAPIError) -> str: ...

    def absence(self) -> Away | None:
        return None

    def rows(self, query: Executable) -> Sequence[Any]:
        """Raises PoolError."""
        with self.explained("read"), self.reading() as connection:
            return connection.execute(query).all()

    def change(self, statement: Executable) -> None:
        self.write(lambda connection: connection.execute(statement))

    @contextlib.contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self.absence() or PoolError(
                f"cannot {verb} the queue in {self.name}: {error.orig}", remedy=self.remedy(error)
            ) from None


def bring_up_to_date(connection: Connection, name: str, scratch: Path) -> None:
    """Within a transaction."""
    if connection.dialect.name == "sqlite" and not inspect(connection).get_table_names():
        metadata.create_all(connection)  # a new user's first command need not wait for Alembic
        _VERSIONS.create(connection)
        connection.execute(_VERSIONS.insert().values(version_num=REVISION))
    elif _revision(connection) != REVISION:
        migrate(connection, name, scratch)


def migrate(connection: Connection, name: str, scratch: Path) -> None:
    # Imported only here, since Alembic would add a third of a second to every start.
    logging.getLogger("alembic").setLevel(logging.WARNING)
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    try:
        with _migrations(scratch) as folder:
            config.set_main_option("script_location", str(folder).replace("%", "%%"))
            command.upgrade(config, REVISION)
    except CommandError:
        raise PoolError(
            f"the queue in {name} has format {_revision(connection)}, from a later Kuntur",
            remedy="Upgrade Kuntur, or choose another KUNTUR_HOME.",
        ) from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


@contextlib.contextmanager
def _migrations(scratch: Path) -> Iterator[Path]:
    """A server that has given up root may reach its code only through /proc/self/fd, and Alembic
    would resolve that to the real path."""
    folder = Path(__file__).with_name("migrations")
    if not folder.is_relative_to("/proc"):
        yield folder
        return
    with tempfile.TemporaryDirectory(dir=scratch) as copy:
        yield shutil.copytree(folder, Path(copy, "migrations"))
