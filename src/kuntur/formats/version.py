"""The HTCondor release whose behaviour Kuntur follows, as files and ads can test for it."""

HTCONDOR_VERSION = (25, 14, 1)
CONDOR_VERSION = f"$CondorVersion: {'.'.join(map(str, HTCONDOR_VERSION))} Kuntur $"


def condor_platform(arch: str) -> str:
    return f"$CondorPlatform: {arch}-Linux $"
