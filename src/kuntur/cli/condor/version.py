"""`condor_version`. Clients parse its first line to choose which of HTCondor's features to use."""

from kuntur.cli.condor.flags import WORD, Flag, Syntax
from kuntur.formats.config.detected import detect
from kuntur.formats.version import CONDOR_VERSION, condor_platform

SYNTAX = Syntax(
    "condor_version",
    "",
    "Print the release of HTCondor whose behaviour Kuntur follows, and the platform.",
    [
        Flag("arch", 1, "", "print only the architecture"),
        Flag("opsys", 1, "", "print only the operating system"),
    ],
    missing="syscall",
    examples=["", "-arch"],
)


def main(words: list[str]) -> int:
    arguments = SYNTAX.parse(words)
    if WORD in arguments:
        raise SYNTAX.misuse(f"unrecognized argument {arguments.values(WORD)[0]}")
    platform = condor_platform(detect("detected_arch") or "")
    arch, _, opsys = platform.split()[1].partition("-")
    parts = [text for flag, text in (("arch", arch), ("opsys", opsys)) if flag in arguments]
    print(*parts or (CONDOR_VERSION, platform), sep="\n")
    return 0
