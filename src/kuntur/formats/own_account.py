"""The name of the account that runs this process, on which commands and server must agree."""

import os
import pwd


def own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in a container that was given a bare uid
        return os.environ.get("USER") or f"uid{os.geteuid()}"
