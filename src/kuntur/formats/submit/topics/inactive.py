"""Commands that Kuntur accepts, and warns about, but does not act on.

Those in TOPIC still give HTCondor's attributes. The rest belong to universes that Kuntur refuses.
"""

import os

from kuntur.formats.submit import values
from kuntur.formats.submit.declare import NO_EFFECT, Command, Kind, Topic
from kuntur.formats.submit.draft import JobDraft
from kuntur.formats.transfer_lists import split_file_list

TOPIC = Topic("Accepted, but not acted on")

_NO_CREDENTIALS = "has no effect, because Kuntur gives jobs no credentials"
_NO_ENCRYPTION = "is not offered by Kuntur's machines, so the job may wait for ever"
_NO_CRON = "is not supported: the job waits until its DeferralTime is set"


def _add(
    name: str,
    help_line: str,
    attribute: str = "",
    kind: Kind | None = Kind.TEXT,
    limitation: str = NO_EFFECT,
    *,
    aliases: str = "",
    harmless: str = "false",
) -> Command:
    kind = kind if attribute else None
    return TOPIC.add(
        name, help_line, attribute, kind, aliases=aliases, limitation=limitation, harmless=harmless
    )


for _field in ("minute", "hour", "day_of_month", "month", "day_of_week"):
    _attribute = "Cron" + _field.title().replace("_", "")
    _add(f"cron_{_field}", "Part of a repeating schedule.", _attribute, Kind.TEXT, _NO_CRON)

for _name in ("encrypt_input", "encrypt_output", "dont_encrypt_input", "dont_encrypt_output"):
    _attribute = _name.title().replace("_", "") + "Files"
    _add(f"{_name}_files", "Encryption, file by file.", _attribute, Kind.TEXT, _NO_ENCRYPTION)
_add(
    "encrypt_execute_directory",
    "Encrypt the sandbox.",
    "EncryptExecuteDirectory",
    Kind.BOOLEAN,
    _NO_ENCRYPTION,
)


def _credential(name: str, help_line: str, attribute: str = "", aliases: str = "") -> Command:
    return _add(name, help_line, attribute, Kind.TEXT, _NO_CREDENTIALS, aliases=aliases)


PROXY = _credential("x509userproxy", "An X.509 proxy for the job.")
USE_PROXY = _credential("use_x509userproxy", "Use your default proxy.")
_add(
    "delegate_job_GSI_credentials_lifetime",
    "Seconds that the delegated proxy lasts.",
    "DelegateJobGSICredentialsLifetime",
    Kind.INTEGER,
    _NO_CREDENTIALS,
)
TOKEN_FILE = _credential("scitokens_file", "A SciToken for the job.", aliases="ScitokensFile")
USE_TOKEN = _credential("use_scitokens", "Use your default SciToken.", aliases="use_scitoken")
OAUTH = _credential("use_oauth_services", "OAuth tokens for the job.", aliases="UseOAuthServices")
_credential("aws_region", "The region for `s3://` URLs.", "AWSRegion")
_credential(
    "aws_access_key_id_file",
    "The key's id for `s3://` and `gs://` URLs.",
    "EC2AccessKeyId",
    "s3_access_key_id_file gs_access_key_id_file",
)
_credential(
    "aws_secret_access_key_file",
    "The secret key for them.",
    "EC2SecretAccessKey",
    "s3_secret_access_key_file gs_secret_access_key_file",
)
_add(
    "docker_send_credentials",
    "Send your registry login.",
    "DockerSendCredentials",
    Kind.BOOLEAN,
    _NO_CREDENTIALS,
)

_add("output_directory", "A folder for all outputs.", "OutputDirectory", Kind.PATH)
_add("checkpoint_destination", "A URL for checkpoints.", "CheckpointDestination")
PUBLIC_FILES = _add("public_input_files", "Inputs served over HTTP.", "PublicInputFiles", None)
_add("skip_if_dataflow", "Skip a job whose outputs are current.", "SkipIfDataflow", Kind.BOOLEAN)
_add(
    "erase_output_and_error_on_restart",
    "False to keep both across a checkpoint.",
    "EraseOutputAndErrorOnRestart",
    Kind.BOOLEAN,
    harmless="true",
)
_add("manifest", "Record the sandbox and environment.", "ManifestDesired", Kind.BOOLEAN)
_add("manifest_dir", "Where to record them.", "ManifestDir")
_add("mount_under_scratch", "Folders to make private.", "MountUnderScratch", Kind.LABEL)
_add(
    "want_job_networking",
    "False to cut the job off.",
    "WantJobNetworking",
    Kind.BOOLEAN,
    harmless="true",
)
_add("primary_unix_group", "The group that the job runs in.", "PrimaryUnixGroup")
_add("load_profile", "Load your Windows profile.", "LoadProfile", Kind.BOOLEAN)
_add("core_size", "The largest core file, in bytes.", "CoreSize", Kind.INTEGER)
_add("stack_size", "The largest stack, in bytes.", "StackSize", Kind.EXPRESSION)
_add("next_job_start_delay", "Seconds between starts.", "NextJobStartDelay", Kind.EXPRESSION)
_add("keep_claim_idle", "Seconds to keep an idle slot.", "KeepClaimIdle", Kind.EXPRESSION)
_add("match_list_length", "How many matches to record.", "LastMatchListLength", Kind.INTEGER)
_add("submit_event_notes_attrs", "Attributes for the submit event.", "SubmitEventNotesAttrs")
_add("jobset", "A named set for the jobs.", "JobSetName", Kind.LABEL)
_add("starter_debug", "Debug levels for the starter.", "JobStarterDebug", Kind.LABEL)
_add("starter_log", "A copy of the starter's log.", "JobStarterLog", Kind.PATH)
OBSOLETE = (
    _add("copy_to_spool", "Obsolete in HTCondor."),
    _add("rendezvousdir", "Obsolete in HTCondor."),
    _add("allow_arguments_v1", "Obsolete in HTCondor."),
    _add("allow_environment_v1", "Obsolete in HTCondor."),
)

OTHER_UNIVERSES = {
    "grid": (
        "grid_resource", "arc_", "azure_", "ec2_", "gce_", "cloud_label_", "wantnametag",
        "batch_extra_submit_args", "batch_project", "batch_queue", "batch_runtime",
    ),
    "java": ("jar_files", "java_vm_"),
    "vm": ("vm_", "xen_"),
}  # fmt: skip
"""How the commands of each universe that Kuntur refuses begin."""


def set_inactive(job: JobDraft) -> None:
    if files := job.text(PUBLIC_FILES):
        job.set("PublicInputFiles", ",".join(split_file_list(files)))
    if job.has("JobStarterLog") and not job.has("JobStarterDebug"):
        job.set("JobStarterDebug", True)
    for command in OBSOLETE:
        job.text(command)


def set_credentials(job: JobDraft) -> None:
    proxy = job.text(PROXY)
    if job.boolean(USE_PROXY, False):
        proxy = proxy or job.setting.environ.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.getuid()}"
    if proxy:
        job.set("x509userproxy", values.absolute(job.string("Iwd"), proxy))
    token, wanted = job.text(TOKEN_FILE), job.text(USE_TOKEN)
    if wanted is not None:
        is_wanted = wanted.strip().lower() == "auto" or job.boolean(USE_TOKEN, False)
        token = (token or job.setting.environ.get("BEARER_TOKEN_FILE")) if is_wanted else None
    if token:
        job.set("ScitokensFile", values.absolute(job.string("Iwd"), token))
    if services := job.text(OAUTH):
        job.set("OAuthServicesNeeded", ",".join(sorted(set(values.words(services)), key=str.lower)))
