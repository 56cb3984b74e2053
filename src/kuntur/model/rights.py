"""What a caller of the server may do."""

from enum import StrEnum


class Right(StrEnum):
    """HTCondor's authorization levels."""

    READ = "READ"
    WRITE = "WRITE"
    DAEMON = "DAEMON"
    ADMINISTRATOR = "ADMINISTRATOR"
