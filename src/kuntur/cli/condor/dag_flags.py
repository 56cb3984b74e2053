"""The flags that `condor_submit_dag` and `condor_dagman` share. Their letter case is free."""

from collections import deque
from collections.abc import Iterator, Sequence

from kuntur.cli.condor.flags import WORD, Arguments, Flag, Given, Syntax
from kuntur.formats.dag.options import DagOptions

FLAGS = (
    Flag("force", 1, "", "start afresh: replace the last run's files, and retire rescue files"),
    Flag("verbose", 1, "", "say what the DAG holds"),
    Flag("maxidle", 4, "N", "submit no more while N jobs are idle"),
    Flag("maxjobs", 4, "N", "have at most N nodes in the queue"),
    Flag("maxpre", 5, "N", "run at most N PRE scripts at once"),
    Flag("maxpost", 5, "N", "run at most N POST scripts at once"),
    Flag("maxhold", 4, "N", "run at most N HOLD scripts at once"),
    Flag("priority", 1, "N", "add N to the priority of every node"),
    Flag("batch-name", 2, "NAME", "the name under which the jobs are listed"),
    Flag("config", 1, "FILE", "DAGMAN_* knobs for this DAG"),
    Flag("usedagdir", 2, "", "start relative paths from each DAG file's folder"),
    Flag("update_submit", 2, "", "rewrite FILE.condor.sub, and keep its limits"),
    Flag("autorescue", 2, "0|1", "whether to go on from the last rescue file"),
    Flag("dorescuefrom", 5, "N", "go on from rescue file N"),
    Flag("dorecovery", 5, "", "go on from the record of a run that was cut off"),
    Flag("rescuefile", 3, "FILE", "go on from this rescue file"),
    Flag("load_save", 3, "FILE", "go on from this SAVE_POINT_FILE"),
    Flag("alwaysrunpost", 3, "", "run POST scripts even after a PRE script fails"),
    Flag("dontalwaysrunpost", 5, "", "do not (the default)"),
    Flag("notification", 3, "WHEN", "mail about the DAG: always, complete, error or never"),
    Flag("suppress_notification", 3, "", "send no mail about the nodes' jobs"),
    Flag("dont_suppress_notification", 5, "", "leave that to their submit files"),
    Flag("import_env", 2, "", "give the runner and its scripts all of the environment"),
    Flag("include_env", 3, "NAME,NAME", "give them these variables too"),
    Flag("insert_env", 8, "A=1;B=2", "set these variables for them"),
    Flag("outfile_dir", 1, "FOLDER", "write FILE.dagman.out there"),
    Flag("lockfile", 3, "FILE", "in place of FILE.lock"),
    Flag("debug", 2, "LEVEL", "accepted; FILE.dagman.out has one level of detail"),
    Flag("dagman", 3, "PROGRAM", "run this in place of condor_dagman"),
    Flag("allowversionmismatch", 6, "", "accepted; versions are not compared"),
    Flag("submitmethod", 3, "0|1", "accepted; nodes are always submitted directly"),
)
_NOTIFICATIONS = ("always", "complete", "error", "never")


def parse_in_any_case(syntax: Syntax, words: Sequence[str]) -> Arguments:
    def scan(rest: deque[str]) -> Iterator[Given]:
        items = syntax.scan(rest)
        while rest:
            if rest[0].startswith("-"):
                rest[0] = rest[0].lower()
            yield next(items)

    return Arguments(scan(deque(words)))


def options_from(syntax: Syntax, arguments: Arguments) -> DagOptions:
    def text(name: str) -> str | None:
        given = arguments.last(name)
        return given.value if given else None

    def count(name: str, most: int = 2**31 - 1) -> int | None:
        if (number := arguments.integer(name)) is not None and not 0 <= number <= most:
            raise syntax.misuse(f"-{name} must be between 0 and {most}, not {number}")
        return number

    def either(yes: str, no: str) -> bool | None:
        if yes in arguments and no in arguments:
            raise syntax.misuse(f"-{yes} and -{no} contradict each other")
        return True if yes in arguments else False if no in arguments else None

    files = tuple(given.value for given in arguments.each(WORD, "dag"))
    if not files:
        raise syntax.misuse("no DAG file specified")
    if (text("notification") or "never").lower() not in _NOTIFICATIONS:
        raise syntax.misuse(f"-notification must be one of {', '.join(_NOTIFICATIONS)}")
    starts = [name for name in ("rescuefile", "load_save") if name in arguments]
    if len(starts := starts + ["dorescuefrom"] * bool(count("dorescuefrom"))) > 1:
        raise syntax.misuse(f"-{starts[0]} and -{starts[1]} contradict each other")
    count("submitmethod", 1)
    auto_rescue = count("autorescue", 1)
    return DagOptions(
        files,
        max_jobs=count("maxjobs"),
        max_idle=count("maxidle"),
        max_pre=count("maxpre"),
        max_post=count("maxpost"),
        max_hold=count("maxhold"),
        priority=arguments.integer("priority"),
        always_run_post=either("alwaysrunpost", "dontalwaysrunpost"),
        suppress_notification=either("suppress_notification", "dont_suppress_notification"),
        auto_rescue=None if auto_rescue is None else bool(auto_rescue),
        rescue_from=count("dorescuefrom", 999) or 0,
        rescue_file=text("rescuefile"),
        load_save=text("load_save"),
        recover="dorecovery" in arguments,
        use_dag_dir="usedagdir" in arguments,
        batch_name=name.strip('"') if (name := text("batch-name")) else None,
        config_file=text("config"),
        lock_file=text("lockfile"),
        outfile_dir=text("outfile_dir"),
        debug_level=count("debug", 7),
        force="force" in arguments,
        update_submit="update_submit" in arguments,
        verbose="verbose" in arguments,
        recurse=bool(either("do_recurse", "no_recurse")),
        notification=text("notification"),
        dagman=text("dagman"),
        import_env="import_env" in arguments,
        include_env=tuple(arguments.values("include_env")),
        insert_env=tuple(arguments.values("insert_env")),
        insert_sub_file=text("insert_sub_file"),
        append=tuple(arguments.values("append")),
    )


DAGMAN = Syntax(
    "condor_dagman",
    "-Dag FILE...",
    "Run a DAG. This is the program of the job that condor_submit_dag queues.",
    (
        Flag("p", 1, "PORT", "accepted, as are -f and -l, which HTCondor's daemons take"),
        Flag("f", 1, "", "accepted"),
        Flag("l", 1, "FOLDER", "accepted"),
        Flag("dag", 3, "FILE", "a DAG file"),
        Flag("csdversion", 2, "TEXT", "accepted; versions are not compared"),
        *FLAGS,
    ),
    "dot dryrun dumprescue waitfordebug",
    ("-Dag diamond.dag",),
)


def dagman_options(words: Sequence[str]) -> DagOptions:
    """The inverse of `DagOptions.arguments`."""
    return options_from(DAGMAN, parse_in_any_case(DAGMAN, words))
