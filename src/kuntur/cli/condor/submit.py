"""`condor_submit`. The jobs of all its files are queued together, or none is."""

import io
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kuntur.classad import ClassAd, unparse
from kuntur.cli.condor.addressing import ADDRESS, POOL_FLAGS, check_pool
from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax, whole_number
from kuntur.cli.condor.launch import Failure, warn
from kuntur.cli.submit_input import DEFINITION, given_environment, standard_input
from kuntur.client.locating import locate
from kuntur.errors import KunturError, PoolError, SubmitError
from kuntur.formats.config import Config, knobs, load_config
from kuntur.formats.submit import ClusterPlan, Description, SubmitText, read_submit, write_dry_run
from kuntur.model.jobs import Universe
from kuntur.model.kinds import is_factory

SYNTAX = Syntax(
    "condor_submit",
    "[NAME=VALUE]... [FILE | -]...",
    "Queue the jobs of submit files, or of standard input. NAME=VALUE comes before the first line.",
    [
        Flag("terse", 3, "", "print only the range of ids"),
        Flag("verbose", 1, "", "print each job's ad, as `-` also does"),
        Flag("append", 1, "LINE", "add a line before each queue statement"),
        Flag("queue", 1, "WORD...", "the queue statement, for a file that has none"),
        Flag("batch-name", 1, "NAME", "set JobBatchName"),
        Flag("batch-id", 1, "ID", "set JobBatchId"),
        Flag("file", 2, "FILE", "a submit file, whatever its name looks like"),
        Flag("spool", 1, "", "send the inputs now; outputs wait for condor_transfer_data"),
        Flag("maxjobs", 3, "N", "refuse to queue more than N jobs"),
        Flag("single-cluster", 3, "", "refuse to make more than one cluster"),
        Flag("dry-run", 3, "FILE", "write the ads to FILE (or -); needs no pool", "full,cluster=N"),
        Flag("unused", 1, "", "do not warn of unused lines; if that is off already, do"),
        Flag("disable", 2, "", "do not check the job's files, as with skip_filechecks = true"),
        Flag("factory", 3, "", "make the jobs as with max_materialize, but with no limit"),
        *POOL_FLAGS,
        ADDRESS,
        Flag("remote", 1, "HOST", "the same as -name HOST -spool"),
    ],
    missing="""interactive debug digest dump capabilities allow-crlf-script generator iterate table
        force-mpi-universe""",
    examples=["sweep.sub", "-terse trials=500 sweep.sub", "-dry-run - job.sub -queue 3"],
)

_STANDARD_STREAM = "-"
_TOO_MANY = "Number of submitted jobs would exceed"
# HTCondor's, by which a completed job waits up to ten days for `condor_transfer_data`.
_UNTIL_TRANSFERRED = (
    "JobStatus == 4 && (time() - (CompletionDate ?: time())) < 864000"
    " && (StageOutFinish ?: 0) < EnteredCurrentStatus"
)
_IMPLIED = {
    "spool": ("leave_in_queue", _UNTIL_TRANSFERRED),
    "remote": ("leave_in_queue", _UNTIL_TRANSFERRED),
    "disable": ("skip_filechecks", "true"),
    "factory": ("max_materialize", str(2**31 - 1)),
}


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    files, macros = _operands(arguments)
    check_pool(arguments)
    dry_run = arguments.last("dry-run")
    if dry_run:
        _protect_submit_files(dry_run.value, files)
    style = arguments.last("terse", "verbose")
    terse = bool(style and style.name == "terse")
    verbose = not (terse or dry_run) and bool(style or _STANDARD_STREAM in files)
    postponed: list[str] = []  # Nextflow takes the first word of stdout and stderr for the id
    try:
        descriptions = _read(files, macros, arguments, postponed.extend if terse else warn)
        jobs = _Jobs(descriptions, arguments, keep_ads=verbose)
        if dry_run:
            _rehearse(jobs, dry_run, terse=terse)
            warnings = jobs.warnings
        else:
            sizes, warnings = _submit(jobs, spool=bool(arguments.last("spool", "remote")))
            if verbose:
                _print_ads(jobs.ads, "" if _STANDARD_STREAM in files else "Submitting job(s)")
            elif terse:
                sys.stdout.write(_ranges(jobs.counted(sizes)))
            else:
                print("Submitting job(s)" + jobs.dots(sizes))
                sys.stdout.write(_counts(jobs.counted(sizes), "submitted"))
    except SubmitError as error:
        error.remedy = f"No jobs were submitted. {error.remedy or ''}".rstrip()
        raise Failure(f"\nERROR: {error}") from None
    warn([*postponed, *warnings])
    return 0


class _Jobs:
    """Several descriptions that act as one, and note what the command will have to report."""

    def __init__(self, descriptions: list[Description], arguments: Arguments, *, keep_ads: bool):
        most = arguments.integer("maxjobs") or 0
        if 0 < most < sum(description.job_count for description in descriptions):
            raise SubmitError(f"{_TOO_MANY} -maxjobs ({most})")
        self._descriptions = descriptions
        self._single_cluster = "single-cluster" in arguments
        self._keep_ads = keep_ads
        self.ads: list[ClassAd] = []
        self._factories: set[int] = set()
        self._parallel: set[int] = set()

    def counted(self, sizes: dict[int, int]) -> dict[int, int]:
        """A parallel job is one job, however many `queue` statements describe its nodes."""
        return {key: 1 if key in self._parallel else size for key, size in sizes.items()}

    def dots(self, sizes: dict[int, int]) -> str:
        """One for each job, except in clusters that make their jobs later."""
        return "." * sum(size for key, size in sizes.items() if key not in self._factories)

    @property
    def warnings(self) -> list[str]:
        return [text for description in self._descriptions for text in description.warnings]

    def clusters(self, new_cluster: Callable[[], int]) -> Iterator[ClusterPlan]:
        plans = (plan for each in self._descriptions for plan in each.clusters(new_cluster))
        for number, plan in enumerate(plans):
            if number and self._single_cluster:
                raise SubmitError(
                    "Number of submitted clusters would exceed 1 and -single-cluster was specified"
                )
            if is_factory(plan.ad):
                self._factories.add(plan.id)
            if plan.ad.get("JobUniverse") == Universe.PARALLEL:
                self._parallel.add(plan.id)
            if self._keep_ads:
                self.ads += (ads := list(plan.procs))
                yield ClusterPlan(plan.id, plan.ad, iter(ads), plan.size)
            else:
                yield plan


def _operands(arguments: Arguments) -> tuple[list[str], dict[str, str]]:
    files, macros = [], {}
    for given in arguments.each(WORD, "file"):
        if given.name == WORD and (definition := DEFINITION.fullmatch(given.value)):
            macros[definition[1]] = definition[2]
        else:
            files.append(given.value)
    return files, macros


def _read(
    files: list[str],
    macros: dict[str, str],
    arguments: Arguments,
    note: Callable[[Iterable[str]], None],
) -> list[Description]:
    queues = [" ".join(given.values) for given in arguments.each("queue")]
    if len(queues) > 1:
        raise SYNTAX.misuse("only one -queue command allowed")
    append = arguments.values("append")
    for flag, attribute in (("batch-name", "JobBatchName"), ("batch-id", "JobBatchId")):
        if given := arguments.last(flag):
            quoted = given.value if given.value.startswith('"') else unparse(given.value, old=True)
            append.append(f"MY.{attribute} = {quoted}")
    config = _configuration(arguments)
    note(config.warnings())
    sources: list[Path | SubmitText] = list(map(_source, files))
    if not sources:
        sources = [SubmitText("", "command line") if queues and macros else standard_input()]
    macros = dict(_IMPLIED[given.name] for given in arguments.each(*_IMPLIED)) | macros
    return [
        read_submit(
            source,
            config,
            cwd=Path.cwd(),
            environ=given_environment(),
            macros=macros,
            append=append,
            queue=queues[0] if queues else None,
            dry_run="dry-run" in arguments,
        )
        for source in sources
    ]


def _configuration(arguments: Arguments) -> Config:
    home, warns = locate().home.path, knobs.WARN_ON_UNUSED_SUBMIT_FILE_MACROS
    config = load_config(home)
    if "unused" not in arguments:
        return config
    return load_config(home, environ=os.environ | {f"_CONDOR_{warns.name}": str(not config[warns])})


def _source(file: str) -> Path | SubmitText:
    if file == _STANDARD_STREAM:
        return standard_input()
    try:
        os.stat(file)
    except OSError as error:
        raise SubmitError(
            f"Failed to open command file ({file}) ({error.strerror})",
            remedy="Check the name and the folder.",
        ) from None
    return Path(file)


def _submit(jobs: _Jobs, *, spool: bool) -> tuple[dict[int, int], list[str]]:
    from kuntur.client.pool import connect, submit_description

    try:
        submission = submit_description(connect(), jobs, spool=spool)
    except PoolError as error:
        if not error.cause.startswith(_TOO_MANY):
            raise
        raise Failure(f"\nERROR: Failed to create proc\n{error}") from None
    return submission.clusters, submission.warnings


def _protect_submit_files(output: str, files: list[str]) -> None:
    """`-dry-run job.sub` is an easy slip, and would wipe the file."""
    same = output != _STANDARD_STREAM and os.path.realpath(output) in map(os.path.realpath, files)
    if same or not files:
        raise KunturError(
            f"-dry-run would write to {output!r}, and no other submit file was named",
            remedy="Name the output and then the submit file, as in `-dry-run ads.txt job.sub`. "
            "Either may be -, for the standard stream.",
        )


def _rehearse(jobs: _Jobs, flag: Given, *, terse: bool) -> None:
    full, first_cluster = False, 1
    for modifier in flag.modifiers.replace(",", " ").split():
        name, _, number = modifier.partition("=")
        if modifier == "full":
            full = True
        elif name == "cluster" and (given := whole_number(number)) is not None:
            first_cluster = max(given, 1)
        else:
            raise SYNTAX.misuse(f"-dry-run:{modifier} is not supported")
    plans = jobs.clusters(itertools.count(first_cluster).__next__)
    if flag.value == _STANDARD_STREAM:
        buffer = io.StringIO()
        sizes = write_dry_run(plans, buffer, full=full)
        ads = buffer.getvalue()
    else:
        with open(flag.value, "w", encoding="utf-8", errors="surrogateescape") as out:
            sizes, ads = write_dry_run(plans, out, full=full), ""

    # On stdout, HTCondor puts short ads among the dots, and full ones after the summary.
    ads = ads and f"\n{ads}"
    short_ads, full_ads = ("", ads) if full else (ads, "")
    if terse:
        sys.stdout.write(short_ads + _ranges(jobs.counted(sizes)) + full_ads)
    else:
        dotted = short_ads and short_ads.replace("\n\n", "\n.\n") + "."
        print("Dry-Run job(s)" + (dotted or jobs.dots(sizes)))
        sys.stdout.write(_counts(jobs.counted(sizes), "dry-run") + full_ads)


def _ranges(sizes: dict[int, int]) -> str:
    return "".join(f"{key}.0 - {key}.{size - 1}\n" for key, size in sizes.items())


def _counts(sizes: dict[int, int], verb: str) -> str:
    return "".join(f"{size} job(s) {verb} to cluster {key}.\n" for key, size in sizes.items())


def _print_ads(ads: list[ClassAd], heading: str) -> None:
    from kuntur.cli.condor.output import long_form, plain_id

    sys.stdout.write(heading)
    sys.stdout.writelines(f"\n** Proc {plain_id(ad)}:\n{long_form(ad)}" for ad in ads)
    print("\n" if heading else "")
