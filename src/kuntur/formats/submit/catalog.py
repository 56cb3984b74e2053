"""Every submit command, and the order in which the steps build a job from them."""

from functools import partial

from kuntur.formats.submit.declare import Command
from kuntur.formats.submit.draft import JobDraft, Step
from kuntur.formats.submit.topics import (
    attributes,
    containers,
    growth,
    inactive,
    mail,
    parallel,
    policy,
    program,
    requirements,
    resources,
    scheduling,
    streams,
    transfer,
)

TOPICS = (
    program.TOPIC,
    streams.TOPIC,
    transfer.TOPIC,
    resources.TOPIC,
    requirements.TOPIC,
    policy.TOPIC,
    scheduling.TOPIC,
    containers.TOPIC,
    growth.TOPIC,
    mail.TOPIC,
    inactive.TOPIC,
)
COMMANDS: dict[str, Command] = {
    spelling.lower(): command
    for topic in TOPICS
    for command in topic.commands
    for spelling in command.spellings
}
"""By every spelling, in lower case."""


def steps_for(names: list[str]) -> list[Step]:
    """The steps for a description that defines these names. A step sees what earlier ones set."""
    known = (COMMANDS.get(name.lower()) for name in names)
    plain = dict.fromkeys(command for command in known if command and command.kind)
    return [
        attributes.set_fresh_job,
        transfer.set_file_checks,
        program.set_universe,
        program.set_parallel,
        containers.set_image,
        program.set_initial_folder,
        program.set_executable,
        program.set_arguments,
        program.set_environment,
        policy.set_status,
        policy.set_signals,
        streams.STDIN.set,
        streams.STDIN.set_transfer,
        streams.STDOUT.set,
        streams.STDOUT.set_transfer,
        streams.STDERR.set,
        streams.STDERR.set_transfer,
        requirements.set_rank,
        resources.set_cpus,
        resources.set_memory,
        resources.set_disk,
        resources.note_defaults,
        resources.set_gpus,
        *resources.custom_request_steps(names),
        scheduling.set_concurrency_limits,
        scheduling.set_accounting,
        scheduling.set_materialization,
        *(partial(JobDraft.copy_plain, command=command) for command in plain),
        policy.set_retries,
        policy.set_policy_defaults,
        scheduling.set_deferral,
        mail.set_notification,
        inactive.set_inactive,
        inactive.set_credentials,
        program.set_executable_size,
        resources.set_image_size,
        transfer.set_transfer_mode,
        transfer.set_input_files,
        transfer.set_output_files,
        transfer.check_urls,
        transfer.warn_of_needless_transfer,
        parallel.add_launched_programs,
        transfer.set_disk_usage,
        streams.check_stdin,
        streams.check_stdout,
        streams.check_stderr,
        streams.check_log,
        attributes.set_forced_pool_attributes,
        *attributes.forced_attribute_steps(names),
        resources.set_gpu_requirements,
        requirements.set_transfer_methods,
        requirements.set_requirements,
        parallel.check_gang,
    ]
