"""How a DAG is to be run: what `condor_submit_dag` is told, and passes on to `condor_dagman`."""

import os
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class DagOptions:
    """None leaves a choice to the DAGMAN_* knobs. A limit of 0 is no limit."""

    files: tuple[str, ...]
    max_jobs: int | None = None
    max_idle: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    priority: int | None = None
    always_run_post: bool | None = None
    suppress_notification: bool | None = None
    auto_rescue: bool | None = None
    rescue_from: int = 0
    rescue_file: str | None = None
    load_save: str | None = None
    recover: bool = False
    use_dag_dir: bool = False
    batch_name: str | None = None
    config_file: str | None = None
    lock_file: str | None = None
    outfile_dir: str | None = None
    debug_level: int | None = None
    # The rest shape the runner's own job, and so those of its sub-DAGs.
    force: bool = False
    update_submit: bool = False
    verbose: bool = False
    recurse: bool = False
    notification: str | None = None
    dagman: str | None = None
    import_env: bool = False
    include_env: tuple[str, ...] = ()
    insert_env: tuple[str, ...] = ()
    insert_sub_file: str | None = None
    append: tuple[str, ...] = ()

    def beside(self, suffix: str) -> str:
        """The name of a file that the DAG makes, such as `.nodes.log` or `.condor.sub`."""
        return self.files[0] + suffix

    def save_path(self, name: str) -> str:
        """A save file that is named without a folder lies in `save_files`, beside the DAG."""
        if os.path.dirname(name):
            return name
        return os.path.join(os.path.dirname(self.files[0]), "save_files", name)

    @property
    def lock_path(self) -> str:
        return self.lock_file or self.beside(".lock")

    @property
    def journal_path(self) -> str:
        return self.beside(".dagman.journal")

    @property
    def debug_log(self) -> str:
        name = self.beside(".dagman.out")
        return os.path.join(self.outfile_dir, os.path.basename(name)) if self.outfile_dir else name

    def for_subdag(self, file: str) -> "DagOptions":
        """What a sub-DAG inherits. Limits and the choice of a rescue file stay with this DAG."""
        inherited = {name: getattr(self, name) for name in _INHERITED}
        return replace(DagOptions((file,), update_submit=True), **inherited)

    def arguments(self) -> list[str]:
        """The command line of `condor_dagman`."""
        words = ["-p", "0", "-f", "-l", ".", "-Lockfile", self.lock_path]
        for flag, name in (("-Dag", "files"), *_REPEATED):
            words += [word for value in getattr(self, name) for word in (flag, value)]
        for flag, name in _VALUED:
            if (value := getattr(self, name)) is not None:
                words += [flag, str(int(value) if isinstance(value, bool) else value)]
        for name, if_true, if_false in _SWITCHES:
            if (value := getattr(self, name)) is not None:
                words += filter(None, [if_true if value else if_false])
        return words


_INHERITED = (
    "auto_rescue",
    "batch_name",
    "dagman",
    "import_env",
    "include_env",
    "insert_env",
    "notification",
    "outfile_dir",
    "suppress_notification",
    "use_dag_dir",
    "verbose",
)
_REPEATED = (("-include_env", "include_env"), ("-insert_env", "insert_env"))
_VALUED = (
    ("-MaxIdle", "max_idle"),
    ("-MaxJobs", "max_jobs"),
    ("-MaxPre", "max_pre"),
    ("-MaxPost", "max_post"),
    ("-MaxHold", "max_hold"),
    ("-Priority", "priority"),
    ("-AutoRescue", "auto_rescue"),
    ("-DoRescueFrom", "rescue_from"),
    ("-RescueFile", "rescue_file"),
    ("-load_save", "load_save"),
    ("-Batch-Name", "batch_name"),
    ("-Config", "config_file"),
    ("-outfile_dir", "outfile_dir"),
    ("-Debug", "debug_level"),
    ("-notification", "notification"),
    ("-dagman", "dagman"),
)
_SWITCHES = (
    ("always_run_post", "-AlwaysRunPost", "-DontAlwaysRunPost"),
    ("suppress_notification", "-Suppress_notification", "-Dont_Suppress_notification"),
    ("recover", "-DoRecovery", ""),
    ("use_dag_dir", "-UseDagDir", ""),
    ("force", "-Force", ""),
    ("verbose", "-Verbose", ""),
    ("import_env", "-import_env", ""),
)
