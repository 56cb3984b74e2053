"""Submit a DAG: check it, deal with what its last run left, and queue the job that runs it."""

import contextlib
import fcntl
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kuntur.classad import unparse
from kuntur.errors import KunturError, SubmitError
from kuntur.formats.config import Config, load_config
from kuntur.formats.dag import Dag, DagOptions, NodeKind, read_dag
from kuntur.formats.dag.jobs import NodeReader
from kuntur.formats.dag.node_checks import node_warnings
from kuntur.formats.dag.runner_job import runner_description, with_earlier_limits
from kuntur.formats.macros import MacroTable, Reader, values
from kuntur.formats.submit import SubmitText, read_submit
from kuntur.formats.text import read_text

if TYPE_CHECKING:
    from kuntur.client.pool import Pool, Submission

RUNNER = Path(__file__).with_name("condor_dagman")

_OF_THE_JOB = (".condor.sub", ".lib.out", ".lib.err", ".dagman.log")
_OF_THE_RUN = (".dagman.journal",)


class FilesExist(SubmitError):
    """The DAG has been submitted from here before."""

    def __init__(self, files: list[str]) -> None:
        remedy = "To run the DAG again from the start, submit it with `--force`."
        super().__init__(f"an earlier run left {', '.join(files)}", remedy=remedy)
        self.files = files


@dataclass(frozen=True, slots=True)
class Prepared:
    submit_file: Path
    dag: Dag
    rescue_number: int  # of the rescue file that the run will start from, or 0
    warnings: list[str]


def prepare_dag(
    options: DagOptions,
    config: Config,
    *,
    cwd: str | os.PathLike[str],
    environ: Mapping[str, str],
    home: Path | None = None,
) -> Prepared:
    """Write FILE.condor.sub, for the pool in `home`. If the DAG is refused, no file is changed."""
    if home is None:
        from kuntur.client.locating import locate

        home = locate().home.path
    plan = _Plan(options, config, Path(cwd).absolute(), environ, home)
    plan.write()
    return plan.prepared


def submit_dag(
    pool: "Pool",
    options: DagOptions,
    *,
    cwd: str | os.PathLike[str] | None = None,
    environ: Mapping[str, str] = os.environ,
    before_sending: Callable[[], None] | None = None,
) -> tuple[Prepared, "Submission"]:
    """The warnings about the DAG are in the first result, and those about its job in the second."""
    from kuntur.client.pool import submit_description
    from kuntur.client.workflow_checks import check_pool

    check_pool(pool)
    folder, home = Path(cwd or ".").absolute(), pool._transport.home.path
    config = load_config(home)
    plan = _Plan(options, config, folder, environ, home)
    text = SubmitText(plan.text, options.beside(".condor.sub"))
    description = read_submit(text, config, cwd=folder, environ=environ)
    _refuse_if_queued(pool, options, folder)
    is_new = not plan.prepared.submit_file.exists()
    plan.write()
    try:
        return plan.prepared, submit_description(pool, description, before_sending=before_sending)
    except KunturError:
        if is_new:  # or the next attempt would be refused for it
            plan.prepared.submit_file.unlink(missing_ok=True)
        raise


class _Plan:
    """Making one checks everything and changes nothing."""

    def __init__(
        self, options: DagOptions, config: Config, cwd: Path, environ: Mapping[str, str], home: Path
    ) -> None:
        self._options, self._config, self._cwd = options, config, cwd
        self._environ, self._home = environ, home
        self._dag = dag = read_dag(options, cwd=cwd)
        self._own_knobs = _read_knobs(dag, cwd, environ)
        rescue_number = self._rescue_number()
        self._check_files(resumes=bool(rescue_number or options.rescue_file or options.load_save))
        submit_file = cwd / options.beside(".condor.sub")
        if options.update_submit and not options.force and submit_file.exists():
            options = with_earlier_limits(options, read_text(submit_file, error=SubmitError))
        inserted = options.insert_sub_file or self._knob("DAGMAN_INSERT_SUB_FILE")
        self.text = runner_description(
            dag,
            options,
            executable=options.dagman or os.fspath(RUNNER),
            variables=self._variables(),
            knob=self._knob,
            inserted=read_text(cwd / inserted, error=SubmitError) if inserted else "",
        )
        append_vars = self._is_on("DAGMAN_DEFAULT_APPEND_VARS", default=False)
        reader = NodeReader(config, cwd=cwd, environ=environ, append_vars=append_vars)
        warnings = [*dag.warnings, *node_warnings(dag, reader)]
        if not dag.nodes:
            warnings.append(f"{options.files[0]}: the DAG has no nodes.")
        self.prepared = Prepared(submit_file, dag, rescue_number, warnings)

    def write(self) -> None:
        for plan in [*self._inner_plans(), self] if self._options.recurse else [self]:
            try:
                plan._write_own()
            except OSError as error:
                raise SubmitError(
                    f"cannot write {error.filename or plan.prepared.submit_file}: {error.strerror}",
                    remedy="A DAG keeps its logs beside its file, so put it where you can write.",
                ) from None

    def _write_own(self) -> None:
        options = self._options
        (self._cwd / options.beside(".halt")).unlink(missing_ok=True)
        if options.force:
            for name in (*map(options.beside, _OF_THE_JOB + _OF_THE_RUN), options.lock_path):
                (self._cwd / name).unlink(missing_ok=True)
            for number, file in self._rescue_files().items():
                if not 0 < number <= options.rescue_from:
                    file.replace(f"{file}.old")
        self.prepared.submit_file.write_bytes(self.text.encode("utf-8", "surrogateescape"))

    def _inner_plans(self) -> list["_Plan"]:
        plans, seen = [self], {self.prepared.submit_file.resolve()}
        for outer in plans:  # grows as it goes
            for node in outer._dag.nodes:
                folder = outer._cwd / node.directory
                options = replace(outer._options.for_subdag(node.file), force=self._options.force)
                submit_file = (folder / options.beside(".condor.sub")).resolve()
                if node.kind is NodeKind.SUBDAG and submit_file not in seen:
                    seen.add(submit_file)
                    try:
                        plans.append(
                            _Plan(options, self._config, folder, self._environ, self._home)
                        )
                    except SubmitError as error:
                        error.where = error.where or node.where
                        raise
        return plans[1:]

    def _rescue_files(self) -> dict[int, Path]:
        multi = "_multi" if len(self._options.files) > 1 else ""
        stem = self._cwd / self._options.beside(f"{multi}.rescue")
        pattern = re.compile(re.escape(stem.name) + "([0-9]{3})")
        with contextlib.suppress(OSError):
            matches = filter(None, map(pattern.fullmatch, os.listdir(stem.parent)))
            return {int(match[1]): stem.with_name(match[0]) for match in matches}
        return {}

    def _rescue_number(self) -> int:
        options, numbers = self._options, self._rescue_files()
        if options.rescue_from:
            if options.rescue_from not in numbers:
                name = options.beside(f".rescue{options.rescue_from:03}")
                raise SubmitError(
                    f"-dorescuefrom {options.rescue_from} specified, but rescue DAG file {name} "
                    "does not exist!",
                    remedy=f"The last is number {max(numbers)}." if numbers else "There is none.",
                )
            return options.rescue_from
        is_automatic = options.auto_rescue
        if is_automatic is None:
            is_automatic = self._is_on("DAGMAN_AUTO_RESCUE", default=True)
        if options.force or options.rescue_file or options.load_save or not is_automatic:
            return 0
        return max(numbers, default=0)

    def _check_files(self, *, resumes: bool) -> None:
        options, cwd = self._options, self._cwd
        if not (resumes or options.force or options.update_submit):
            if left := [name for name in map(options.beside, _OF_THE_JOB) if (cwd / name).exists()]:
                raise FilesExist(left)
        if _is_locked(cwd / options.lock_path):
            remedy = "Wait for it to end, or remove its job, which `kuntur q` shows."
            raise SubmitError("this DAG is running", where=options.files[0], remedy=remedy)
        for flag, name in self._needed():
            if not (cwd / name).exists():
                raise SubmitError(f"{name} does not exist", where=flag, remedy="Check the name.")

    def _needed(self) -> Iterator[tuple[str, str]]:
        options = self._options
        if options.rescue_file:
            yield "-RescueFile", options.rescue_file
        if options.outfile_dir:
            yield "-outfile_dir", options.outfile_dir
        if save := options.load_save:
            folder = os.path.join(os.path.dirname(options.files[0]), "save_files")
            yield "-load_save", save if os.path.dirname(save) else os.path.join(folder, save)

    def _variables(self) -> dict[str, str]:
        variables = {"KUNTUR_HOME": os.fspath(self._home), "KUNTUR_PYTHON": sys.executable}
        if main := self._environ.get("KUNTUR_CONFIG", "").strip():
            is_file = main != "ONLY_ENV" and not main.endswith("|")
            variables["KUNTUR_CONFIG"] = os.path.abspath(main) if is_file else main
        return variables

    def _knob(self, name: str) -> str | None:
        return (self._own_knobs.get(name) or "").strip() or self._config.text(name)

    def _is_on(self, name: str, *, default: bool) -> bool:
        return values.BOOLEAN_WORDS.get((self._knob(name) or "").lower(), default)


def _read_knobs(dag: Dag, cwd: Path, environ: Mapping[str, str]) -> MacroTable:
    table = MacroTable(error=SubmitError, environ=environ, cwd=cwd)
    if dag.config_file:
        for statement in Reader(table).read_file(dag.config_file, dag.config_where):
            remedy = "Write `NAME = VALUE`."
            raise SubmitError("this line sets no knob", where=statement.where, remedy=remedy)
    return table


def _is_locked(lock: Path) -> bool:
    try:
        with open(lock, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _refuse_if_queued(pool: "Pool", options: DagOptions, cwd: Path) -> None:
    """A runner that is idle or held has no lock."""
    if not (cwd / options.beside(".condor.sub")).exists():
        return
    log = unparse(os.path.normpath(cwd / options.beside(".dagman.log")))
    same = f"JobUniverse == 7 && UserLog =?= {log} && JobStatus != 3 && JobStatus != 4"
    for job in pool.query(constraint=same, attributes=["ClusterId"], limit=1):
        cluster = job["ClusterId"]
        raise SubmitError(
            f"this DAG is in the queue already, as job {cluster}",
            where=options.files[0],
            remedy=f"Wait for it to end, or remove it with `kuntur rm {cluster}`.",
        )
