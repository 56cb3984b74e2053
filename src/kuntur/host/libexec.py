"""Write the folder LIBEXEC: a copy of `kuntur.tools`, and a script that starts each program."""

import contextlib
import logging
import os
import shlex
import sys
from pathlib import Path

from kuntur import tools

_PACKAGE = "kuntur_tools"

# Apptainer shows a job its home, where the installation's Python may lie without its libraries.
_STARTER = """\
#!/bin/sh
own={python}
[ -z "$APPTAINER_CONTAINER$SINGULARITY_CONTAINER" ] || own=
for python in "$own" /usr/bin/python3 /usr/local/bin/python3 "$(command -v python3)"; do
    [ -x "$python" ] && exec "$python" -IS -c {code} "$@"
done
echo "{name}: found no python3 that this account can run. Install it here, or in the image." >&2
exit 127
"""


def write_tools(folder: Path) -> None:
    """Raises OSError. What is right already is left alone, as jobs may be running it."""
    for missing in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        _make_folder(missing)
    _make_folder(folder / _PACKAGE)
    source = Path(tools.__file__).parent
    for module in source.rglob("*.py"):
        copy = folder / _PACKAGE / module.relative_to(source)
        _make_folder(copy.parent)
        _put(copy, module.read_bytes(), 0o644)
    for script in source.glob("*.sh"):
        _put(folder / script.name, script.read_bytes(), 0o755)
    python = shlex.quote(os.path.realpath(sys.executable))
    for name, module_name in tools.PROGRAMS.items():
        code = (
            f"import sys; sys.path.append({str(folder)!a}); "
            f"sys.argv[0] = {str(folder / name)!a}; "
            f"from {_PACKAGE}.{module_name} import main; sys.exit(main(sys.argv[1:]))"
        )
        text = _STARTER.format(python=python, code=shlex.quote(code), name=name)
        _put(folder / name, os.fsencode(text), 0o755)


def offer_tools(folder: Path) -> None:
    """Most jobs need none of them, so a pool starts without."""
    try:
        write_tools(folder)
    except OSError as error:
        logging.warning(
            "cannot write the tools for jobs into %s: %s. Jobs that use Chirp or MPI will fail. "
            "Make room there, or set LIBEXEC to a folder that Kuntur can write to, and restart",
            folder,
            error.strerror,
        )


def _make_folder(folder: Path) -> None:
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask


def _put(path: Path, content: bytes, mode: int) -> None:
    with contextlib.suppress(OSError):
        if path.read_bytes() == content and path.stat().st_mode & 0o777 == mode:
            return
    fresh = path.with_name(f".{path.name}.{os.getpid()}")  # a server and a worker start together
    try:
        with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            os.fchmod(file.fileno(), mode)
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)
