"""Which files travel between the submit folder and the job's sandbox, and when."""

from kuntur.formats.config import knobs
from kuntur.formats.submit import values
from kuntur.formats.submit.declare import Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.submit.topics.containers import CONTAINER_IMAGE, image_to_transfer
from kuntur.formats.submit.topics.program import TRANSFER_EXECUTABLE, UNIVERSE, universe
from kuntur.formats.submit.topics.streams import check_input
from kuntur.formats.transfer_lists import parse_plugins, split_file_list, url_scheme
from kuntur.formats.transfer_plan import MAY_HOLD_URLS
from kuntur.model.jobs import Universe

TOPIC = Topic("File transfer")
add = TOPIC.add

SHOULD_TRANSFER = add("should_transfer_files", "YES, NO or IF_NEEDED.", "ShouldTransferFiles")
WHEN_TO_TRANSFER = add(
    "when_to_transfer_output", "ON_EXIT, ON_EXIT_OR_EVICT or ON_SUCCESS.", "WhenToTransferOutput"
)
INPUT_FILES = add(
    "transfer_input_files",
    "Files, folders and URLs to send, with commas between. `folder/` sends what is in it.",
    aliases="TransferInputFiles",
)
OUTPUT_FILES = add(
    "transfer_output_files",
    'What to bring back, in place of every new file. `""` brings back nothing.',
    aliases="TransferOutputFiles",
)
OUTPUT_REMAPS = add(
    "transfer_output_remaps",
    'New names or URLs for outputs: `"name = path; name = path"`.',
    "TransferOutputRemaps",
    Kind.LABEL,
)
OUTPUT_DESTINATION = add(
    "output_destination", "A URL under which to put all outputs.", "OutputDestination", Kind.TEXT
)
PLUGINS = add(
    "transfer_plugins",
    "The job's own programs for URLs: `scheme, scheme = program; ...`.",
    "TransferPlugins",
    Kind.TEXT,
)
add("preserve_relative_paths", "Keep the folders in names.", "PreserveRelativePaths", Kind.BOOLEAN)
add("transfer_checkpoint_files", "What makes up a checkpoint.", "TransferCheckpoint", Kind.TEXT)
add("max_transfer_input_mb", "Hold a job with more input.", "MaxTransferInputMB", Kind.EXPRESSION)
add("max_transfer_output_mb", "Hold one with more output.", "MaxTransferOutputMB", Kind.EXPRESSION)
DISK_USAGE = add("disk_usage", "An estimate of the sandbox's size, in KiB if bare.", "DiskUsage")
SKIP_FILECHECKS = add(
    "skip_filechecks", "True: check no inputs or outputs. False: refuse bad ones. Or `warn`."
)

SHARED_FILES_ADVICE = (
    "on a machine that shares your files, as a personal pool's does, because nothing is "
    "transferred there. Add `should_transfer_files = YES`."
)


def _by_spelling(**others: str) -> dict[str, str]:
    return {word: name for name, words in others.items() for word in (name, *words.split())}


_SHOULD = _by_spelling(YES="TRUE ALWAYS", NO="FALSE NEVER", IF_NEEDED="AUTO")
_WHEN = _by_spelling(
    ON_EXIT="ONEXIT NEVER NO FALSE",  # they mean "not on eviction"
    ON_EXIT_OR_EVICT="ALWAYS YES TRUE",
    ON_SUCCESS="ONSUCCESS",
    NONE="NULL",
)


def set_file_checks(job: JobDraft) -> None:
    text = job.text(SKIP_FILECHECKS)
    job.files.only_warns = text is not None and text.strip().lower() == "warn"
    if text is None or job.files.only_warns:
        job.files.skipped = False
        job.files.strict = text is None and not job.config[knobs.SUBMIT_SKIP_FILECHECKS]
    else:
        job.files.skipped = job.boolean(SKIP_FILECHECKS, False)
        job.files.strict = not job.files.skipped


def set_transfer_mode(job: JobDraft) -> None:
    should = job.choice(SHOULD_TRANSFER, _SHOULD)
    when = job.choice(WHEN_TO_TRANSFER, _WHEN)
    if should is None:
        default = job.config[knobs.SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES] or "IF_NEEDED"
        should = _SHOULD.get(default.upper(), "IF_NEEDED")
        if should == "IF_NEEDED" and when == "ON_EXIT_OR_EVICT":
            should = "YES"
    if when is not None and (
        (should == "NO") != (when == "NONE") or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT")
    ):
        written = job.text(WHEN_TO_TRANSFER)
        raise job.error(
            WHEN_TO_TRANSFER,
            f"`when_to_transfer_output = {written}` contradicts `should_transfer_files = {should}`",
            f"Remove it, or set `should_transfer_files = {'NO' if when == 'NONE' else 'YES'}`.",
        )
    job.set("ShouldTransferFiles", should)
    if should != "NO":
        job.set("WhenToTransferOutput", when or "ON_EXIT")
    elif job.boolean(TRANSFER_EXECUTABLE, False):
        _require_transfer(job, TRANSFER_EXECUTABLE)
    if should != "YES" and not job.has("FileSystemDomain"):
        job.set("FileSystemDomain", job.config.text("FILESYSTEM_DOMAIN") or "")


def _require_transfer(job: JobDraft, command: Command) -> None:
    if job.get("ShouldTransferFiles") == "NO":
        raise job.error(
            command,
            f"`{command.name}` needs file transfer, but `should_transfer_files` is NO",
            "Remove it, or set `should_transfer_files = YES`.",
        )


def set_input_files(job: JobDraft) -> None:
    names = split_file_list(values.unquoted(job.text(INPUT_FILES) or ""))
    if names:
        _require_transfer(job, INPUT_FILES)
    for name in names:
        check_input(job, INPUT_FILES, name)
    if image := image_to_transfer(job):
        _require_transfer(job, CONTAINER_IMAGE)
        check_input(job, CONTAINER_IMAGE, image)
        names.append(image)
    if names:
        job.set("TransferInput", ",".join(names))


def set_output_files(job: JobDraft) -> None:
    if text := job.text(OUTPUT_FILES):
        _require_transfer(job, OUTPUT_FILES)
        job.set("TransferOutput", ",".join(split_file_list(values.unquoted(text))))


def check_urls(job: JobDraft) -> None:
    for program in dict.fromkeys(parse_plugins(job.string("TransferPlugins")).values()):
        check_input(job, PLUGINS, program)
    if job.string("TransferPlugins") and not parse_plugins(job.string("TransferPlugins")):
        job.warn(PLUGINS, "`transfer_plugins` names no plugin. Write `scheme = program`.")
    destination = job.string("OutputDestination")
    if destination and url_scheme(destination) is None:
        text = "`output_destination` has no effect, because it is not a URL such as file:///PATH."
        job.warn(OUTPUT_DESTINATION, text)
    elif destination and job.string("TransferOutputRemaps"):
        text = "`transfer_output_remaps` has no effect on what goes to `output_destination`."
        job.warn(OUTPUT_REMAPS, text)
    never = job.get("ShouldTransferFiles") == "NO"
    if (never or universe(job) in (Universe.LOCAL, Universe.SCHEDULER)) and _has_urls(job):
        why = "`should_transfer_files` is NO" if never else "it runs beside the server"
        command = OUTPUT_DESTINATION if destination else SHOULD_TRANSFER if never else UNIVERSE
        job.warn(command, f"the job's URLs are not transferred, because {why}.")


def _has_urls(job: JobDraft) -> bool:
    return any(job.aspect(name, values.holds_url) for name in MAY_HOLD_URLS)


def warn_of_needless_transfer(job: JobDraft) -> None:
    """Files written for a pool with no shared folders often leave IF_NEEDED to the default."""
    if (
        job.setting.dry_run
        or job.get("ShouldTransferFiles") != "IF_NEEDED"
        or job.text(SHOULD_TRANSFER)
        or _has_urls(job)
    ):
        return
    advice = SHARED_FILES_ADVICE
    if job.string("TransferOutputRemaps"):
        job.warn(OUTPUT_REMAPS, f"`transfer_output_remaps` has no effect {advice}")
    if job.get("PreserveRelativePaths") is not True:
        for name in split_file_list(values.unquoted(job.text(INPUT_FILES) or "")):
            if "/" in name.removeprefix("./") and url_scheme(name) is None:
                job.warn(INPUT_FILES, f"{name} is not copied into the job's folder {advice}")
                return


def set_disk_usage(job: JobDraft) -> None:
    if (estimate := job.size(DISK_USAGE, values.KIB)) is not None:
        job.set("DiskUsage", estimate)
        return
    names = split_file_list(job.string("TransferInput"))
    if job.has("StreamIn"):
        names.append(job.string("In"))
    folder, executable_kib = job.string("Iwd"), job.get("ExecutableSize")
    kib = executable_kib if isinstance(executable_kib, int) else 0
    for name in names:
        if url_scheme(name) is None:
            kib += max(map(job.files.size_kib, job.for_each_node(values.absolute(folder, name))))
    job.set("DiskUsage", kib)
    job.set("TransferInputSizeMB", -(-kib // 1024))
