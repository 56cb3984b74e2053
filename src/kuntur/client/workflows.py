"""Submit a DAG: check it, deal with what its last run left, and queue the job that runs it."""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kuntur.classad import unparse
from kuntur.errors import KunturError, SubmitError
from kuntur.formats.config import Config, knobs, load_config
from kuntur.formats.dag import Dag, DagOptions, NodeKind, read_dag, rescue
from kuntur.formats.dag.jobs import NodeReader
from kuntur.formats.dag.node_checks import node_warnings
from kuntur.formats.dag.own_knobs import DagKnobs
from kuntur.formats.dag.runner_job import runner_description, with_earlier_limits
from kuntur.formats.submit import SubmitText, read_submit
from kuntur.formats.text import read_text

if TYPE_CHECKING:
    from kuntur.client.pool import Pool, Submission

RUNNER = Path(__file__).with_name("condor_dagman")

_OF_THE_JOB = (".condor.sub", ".lib.out", ".lib.err", ".dagman.log")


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
    before_sending: Callable[[], None] | None = None,
) -> tuple[Prepared, "Submission"]:
    """The warnings about the DAG are in the first result, and those about its job in the second."""
    from kuntur.client.pool import submit_description
    from kuntur.client.workflow_checks import check_pool

    check_pool(pool)
    folder, environ, home = Path.cwd(), os.environ, pool._transport.home.path
    config = load_config(home)
    plan = _Plan(options, config, folder, environ, home)
    text = SubmitText(plan.text, options.beside(".condor.sub"))
    description = read_submit(text, config, cwd=folder, environ=environ)
    refuse_if_queued(pool, options, folder)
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
        own = DagKnobs(dag, config, cwd, environ)
        rescue_number = rescue.rescue_number(options, cwd, automatic=own[knobs.DAGMAN_AUTO_RESCUE])
        was_cut_off = (cwd / options.journal_path).exists()
        if options.recover and not was_cut_off:
            raise SubmitError(
                f"no run was cut off: there is no {options.journal_path}",
                where="-DoRecovery",
                remedy="Without the flag, the DAG goes on from its last rescue file.",
            )
        self._check_files(resumes=bool(rescue_number or rescue.named_start(options) or was_cut_off))
        submit_file = cwd / options.beside(".condor.sub")
        if options.update_submit and not options.force and submit_file.exists():
            options = with_earlier_limits(options, read_text(submit_file, error=SubmitError))
        inserted = options.insert_sub_file or own[knobs.DAGMAN_INSERT_SUB_FILE]
        self.text = runner_description(
            dag,
            options,
            executable=options.dagman or os.fspath(RUNNER),
            variables=self._variables(),
            own=own,
            inserted=read_text(cwd / inserted, error=SubmitError) if inserted else "",
        )
        append_vars = own[knobs.DAGMAN_DEFAULT_APPEND_VARS]
        reader = NodeReader(config, cwd=cwd, environ=environ, append_vars=append_vars)
        warnings = [*dag.warnings, *own.warnings(), *node_warnings(dag, reader)]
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
            for name in (
                *map(options.beside, _OF_THE_JOB),
                options.journal_path,
                options.lock_path,
            ):
                (self._cwd / name).unlink(missing_ok=True)
            rescue.retire_rescue_files(options, self._cwd)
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

    def _check_files(self, *, resumes: bool) -> None:
        options, cwd = self._options, self._cwd
        left = [name for name in map(options.beside, _OF_THE_JOB) if (cwd / name).exists()]
        if left and not (resumes or options.force or options.update_submit):
            raise FilesExist(left)
        if _is_locked(cwd / options.lock_path):
            remedy = "Wait for it to end, or remove its job, which `kuntur q` shows."
            raise SubmitError("this DAG is running", where=options.files[0], remedy=remedy)
        for flag, name in self._needed():
            if not (cwd / name).exists():
                raise SubmitError(f"{name} does not exist", where=flag, remedy="Check the name.")

    def _needed(self) -> Iterator[tuple[str, str]]:
        options = self._options
        if start := rescue.named_start(options):
            yield "-load_save" if options.load_save else "-RescueFile", start
        if options.outfile_dir:
            yield "-outfile_dir", options.outfile_dir

    def _variables(self) -> dict[str, str]:
        variables = {"KUNTUR_HOME": os.fspath(self._home), "KUNTUR_PYTHON": sys.executable}
        if main := self._environ.get("KUNTUR_CONFIG", "").strip():
            is_file = main != "ONLY_ENV" and not main.endswith("|")
            variables["KUNTUR_CONFIG"] = os.path.abspath(main) if is_file else main
        return variables


def _is_locked(lock: Path) -> bool:
    try:
        with open(lock, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def refuse_if_queued(pool: "Pool", options: DagOptions, cwd: Path) -> None:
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
