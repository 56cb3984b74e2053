"""Where a job's ad says that its files should go. A fetch writes nowhere else."""

import posixpath

from kuntur.classad import ClassAd
from kuntur.formats import transfer_plan as plan
from kuntur.formats.transfer_lists import parse_remaps, split_file_list, url_scheme
from kuntur.protocol.spooling import Declared

BASE_ATTRIBUTE = "SpoolBase"


def declared_by(job: ClassAd) -> Declared:
    """May raise EvaluationLimit."""
    folder, listed = job.string("Iwd", "/"), job.string("TransferOutput", None)
    preserve = job.boolean("PreserveRelativePaths", False)
    names = [
        *(job.string(stream, "") for stream in ("Out", "Err") if plan.travels(job, stream)),
        *(plan.sandbox_name(name, preserve) for name in split_file_list(listed or "")),
        *parse_remaps(job.string("TransferOutputRemaps", "")).values(),
    ]
    return Declared(
        _paths(folder, names),
        folder if listed is None else "",
        _paths(folder, plan.event_logs(job)),
    )


def streamed_by(job: ClassAd) -> dict[str, str]:
    """The files that are to grow while the job runs, by `Out` or `Err`. Each comes once."""
    targets = plan.OutputTargets(job)
    wanted = [name for name in ("Err", "Out") if job.boolean(f"Stream{name}", False)]
    paths = {targets(plan.stream_name(job, a)): a for a in wanted if plan.travels(job, a)}
    return {name: path for path, name in paths.items() if _is_file(path)}


def _paths(folder: str, names: list[str]) -> tuple[str, ...]:
    paths = (posixpath.join(folder, name) for name in names if url_scheme(name) is None)
    return tuple(dict.fromkeys(filter(_is_file, paths)))


def _is_file(path: str) -> bool:
    return path.startswith("/") and path != plan.NO_FILE
