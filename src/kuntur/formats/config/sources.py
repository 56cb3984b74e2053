"""Read the sources of configuration, each overriding those before it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from kuntur.errors import ConfigError, KunturError
from kuntur.formats.config import knobs
from kuntur.formats.config.config import Config, typed_value
from kuntur.formats.config.defaults import Defaults
from kuntur.formats.config.templates import find_template
from kuntur.formats.macros import MacroTable, Reader, Statement, values
from kuntur.formats.macros.template import is_name

CONFIG_FOLDER = "config.d"
SAVED_FILE = "zz-kuntur-up.conf"
ENVIRONMENT_PREFIX = "_condor_"
_MAX_LOCAL_FILES = 1000
_STRICT_READER = partial(Reader, templates=find_template)


def load_config(
    home: Path,
    *,
    subsystem: str | Sequence[str] = "TOOL",
    environ: Mapping[str, str] = os.environ,
) -> Config:
    """With several subsystems, the first one's prefix wins. Knobs are checked as they are read."""
    sources = Sources(home, subsystem, environ)
    sources.read_all()
    return sources.config()


class Sources:
    def __init__(
        self,
        home: Path,
        subsystem: str | Sequence[str],
        environ: Mapping[str, str],
        reader: Callable[[MacroTable], Reader] = _STRICT_READER,
    ) -> None:
        subsystems = [subsystem] if isinstance(subsystem, str) else subsystem
        self._folder = home / CONFIG_FOLDER
        self._environ = environ
        self._table = Defaults(home, subsystems, environ).table
        self._reader = reader(self._table)
        self._folders_read = {os.path.realpath(self._folder)}  # it has a turn of its own
        self._files_read: set[str] = set()

    def config(self) -> Config:
        return Config(self._table, self._reader.sources, self._reader.warnings)

    def read_all(self) -> None:
        self.read_files()
        if (saved := self._folder / SAVED_FILE).is_file():
            self.read_file(saved)
        self.read_environment()
        self.warn_of_late_sources()

    def read_files(self) -> None:
        """All but the saved settings, which come last whatever the other files are called."""
        main = self._environ.get("KUNTUR_CONFIG", "").strip()
        if main and main != "ONLY_ENV":
            self._read_source(main, "KUNTUR_CONFIG")
            self._read_local_sources()
        self._read_folder(str(self._folder), but=SAVED_FILE)
        self._read_local_sources()

    def read_site(self, parts: Sequence[tuple[str, str | None]]) -> None:
        """Files with their text and folders with None, and the local sources that they name."""
        self._folders_read.clear()
        for name, text in parts:
            if text is None:
                self._read_folder_once(name)
            else:
                self.read_text(text, name)
            self._read_local_folders()
        self._read_local_sources()

    def read_file(self, path: str | Path, where: str | None = None) -> None:
        self._finish(self._reader.read_file(path, where))

    def read_text(self, text: str, name: str, *, numbered: bool = True) -> None:
        self._finish(self._reader.read_text(text, name, numbered=numbered))

    def read_environment(self) -> None:
        for variable in self._environ:
            prefix, name = variable[: len(ENVIRONMENT_PREFIX)], variable[len(ENVIRONMENT_PREFIX) :]
            if prefix.lower() == ENVIRONMENT_PREFIX and is_name(name):
                value = self._environ[variable].strip()
                self._table.define(name, value, f"environment variable {variable}")

    def warn_of_late_sources(self) -> None:
        """The saved settings and the environment come after all files, so cannot name more."""
        for knob in (knobs.LOCAL_CONFIG_FILE, knobs.LOCAL_CONFIG_DIR):
            found = self._table.definition(knob.name)
            if found and found.value and re.search(f"^environment |{SAVED_FILE}:", found.where):
                self._reader.warnings.append(
                    f"{found.where}: {knob.name} comes too late to be followed. "
                    f"Set it in a file of {self._folder}."
                )

    def _read_source(self, source: str, where: str) -> None:
        if source.endswith("|"):
            try:
                output = self._reader.run(source.rstrip("| "), where)
            except KunturError as error:
                self._reader.fault(error)
            else:
                self.read_text(output, source)
        else:
            self.read_file(source, where)

    def _read_local_sources(self) -> None:
        self._read_local_folders()
        self._read_local_files()
        self._read_local_folders()  # a local file may have named more

    def _read_local_folders(self) -> None:
        for folder in typed_value(self._table, knobs.LOCAL_CONFIG_DIR):
            self._read_folder_once(self._beside_main_file(folder))

    def _read_folder_once(self, folder: str) -> None:
        if os.path.realpath(folder) not in self._folders_read:
            self._folders_read.add(os.path.realpath(folder))
            self._read_folder(folder)

    def _read_local_files(self) -> None:
        """A file may set LOCAL_CONFIG_FILE again. The new list takes over, less what was read."""
        done = self._files_read
        while definition := self._table.definition(knobs.LOCAL_CONFIG_FILE.name):
            listed = typed_value(self._table, knobs.LOCAL_CONFIG_FILE)
            is_command = listed.endswith("|")
            sources = [listed] if is_command else values.split_words(listed)
            source = next((source for source in sources if source not in done), None)
            if source is None:
                return
            done.add(source)
            if len(done) > _MAX_LOCAL_FILES:
                raise ConfigError(
                    f"LOCAL_CONFIG_FILE leads to more than {_MAX_LOCAL_FILES} files",
                    where=definition.where,
                    remedy="Look for a file that keeps adding to it.",
                )
            source = source if is_command else self._beside_main_file(source)
            required = typed_value(self._table, knobs.REQUIRE_LOCAL_CONFIG_FILE)
            if is_command or required or os.path.exists(source):
                self._read_source(source, definition.where)

    def _beside_main_file(self, name: str) -> str:
        return os.path.join(self._table.get("CONFIG_ROOT") or "", name)

    def _read_folder(self, folder: str, but: str = "") -> None:
        try:
            names = sorted(os.listdir(folder), key=os.fsencode)
        except FileNotFoundError:
            return
        except OSError as failure:
            raise ConfigError(
                f"cannot list {folder}: {failure.strerror}",
                remedy="It must be a folder of configuration files that you can read.",
            ) from None
        for name in names:
            path = os.path.join(folder, name)
            if name != but and os.path.isfile(path) and not self._is_excluded(name):
                self.read_file(path)

    def _is_excluded(self, name: str) -> bool:
        knob = knobs.LOCAL_CONFIG_DIR_EXCLUDE_REGEXP
        pattern = typed_value(self._table, knob)
        try:
            return bool(pattern and re.search(pattern, name))
        except re.error as problem:
            raise ConfigError(
                f"{knob.name} is not a regular expression: {problem}",
                where=self.config().origin(knob.name),
                remedy="Correct it, or remove it to skip the usual backup files.",
            ) from None

    def _finish(self, statements: Iterable[Statement]) -> None:
        try:
            for statement in statements:
                if not (statement.text.startswith("[") and statement.text.endswith("]")):
                    self._reader.fault(_not_understood(statement))
        except KunturError as error:
            self._reader.fault(error)


def _not_understood(statement: Statement) -> ConfigError:
    return ConfigError(
        f"cannot understand {statement.text[:80]!r}",
        where=statement.where,
        remedy="Write a setting as NAME = value, and begin a comment with #.",
    )
