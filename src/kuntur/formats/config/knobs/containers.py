"""Knobs for containers."""

from kuntur.formats.config.knob import expression, optional, text, words

SINGULARITY = text(
    "SINGULARITY",
    "apptainer, singularity",
    "Apptainer's or Singularity's command: a path, or names to seek in `PATH`. Empty: use neither.",
)
SINGULARITY_EXTRA_ARGUMENTS = text(
    "SINGULARITY_EXTRA_ARGUMENTS",
    "",
    "More options for `apptainer exec`: as they are, or an expression that gives a string.",
)
SINGULARITY_BIND_EXPR = expression(
    "SINGULARITY_BIND_EXPR",
    "SingularityBind",
    "What else to mount under Apptainer: a string that lists `SOURCE[:TARGET[:ro]]`.",
)
SINGULARITY_JOB = optional(
    expression("SINGULARITY_JOB", "", "Which jobs run under Apptainer though they do not ask to.")
)
SINGULARITY_IMAGE_EXPR = expression(
    "SINGULARITY_IMAGE_EXPR",
    "SingularityImage",
    "The image of a job that has no `container_image`.",
)
SINGULARITY_TARGET_DIR = text(
    "SINGULARITY_TARGET_DIR", "", "The default of `container_target_dir` under Apptainer."
)

DOCKER = text(
    "DOCKER",
    "docker, podman",
    "Docker's or Podman's command: a path, or names to seek in `PATH`. Empty: use neither.",
)
DOCKER_EXTRA_ARGUMENTS = text("DOCKER_EXTRA_ARGUMENTS", "", "More options for `docker run`.")
DOCKER_DROP_ALL_CAPABILITIES = expression(
    "DOCKER_DROP_ALL_CAPABILITIES", "true", "Which jobs get no capabilities under Docker or Podman."
)
DOCKER_NETWORKS = words("DOCKER_NETWORKS", "", "More networks that `docker_network_type` may name.")
DOCKER_VOLUMES = words(
    "DOCKER_VOLUMES",
    "",
    "Names of volumes, each a `DOCKER_VOLUME_DIR_name = SOURCE[:TARGET[:ro]]`.",
)
DOCKER_MOUNT_VOLUMES = words(
    "DOCKER_MOUNT_VOLUMES",
    "",
    "The volumes that every job gets. Others need a true `DOCKER_VOLUME_DIR_name_MOUNT_IF`.",
)
