"""`kuntur shims`: write the `condor_*` commands into a folder."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

import click

import kuntur
from kuntur.cli.condor import COMMANDS
from kuntur.errors import KunturError

_MARK = b"# Written by `kuntur shims`, which may rewrite it.\n"
# No PYTHON* variables, no modules from the shim's folder or the current one, UTF-8 in any locale.
_PYTHON_OPTIONS = "-EPXutf8"
_MAX_SHEBANG_BYTES = 127


@click.command("shims")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write HTCondor's commands (condor_submit, condor_q...) into DIR.

    With DIR first on your PATH, scripts that were written for HTCondor use Kuntur. The commands
    are bound to this installation and need no virtual environment. Run this again after an
    upgrade. It never overwrites a file that it did not write.

    \b
    Examples:
      kuntur shims ~/.local/bin
      kuntur shims ./bin && PATH=$PWD/bin:$PATH ./my-pipeline.sh
    """
    folder = Path(os.path.abspath(folder))
    try:
        _refuse_strangers(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name in COMMANDS:
            _replace(folder / name, _script(name))
    except OSError as error:
        raise KunturError(
            f"cannot write the commands into {folder}: {error.strerror}",
            remedy="Name a folder that you can write to, such as ~/.local/bin.",
        ) from None
    click.echo(os.fsencode(f"Wrote {len(COMMANDS)} condor_* commands into {folder}."))
    if str(folder) not in map(os.path.abspath, os.get_exec_path()):
        click.echo(os.fsencode(f'To use them: export PATH={shlex.quote(str(folder))}:"$PATH"'))


def _refuse_strangers(folder: Path) -> None:
    paths = [folder / name for name in COMMANDS]
    if strangers := [path.name for path in paths if os.path.lexists(path) and not _is_shim(path)]:
        raise KunturError(
            f"{folder} already has {', '.join(strangers)}, which Kuntur did not write",
            remedy="Nothing was written. Choose another folder, and put it first on your PATH.",
        )


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_MAX_SHEBANG_BYTES + 1 + len(_MARK)).partition(b"\n")[2].startswith(_MARK)


def _script(name: str) -> bytes:
    # For an installation that Python found only through PYTHONPATH or the user's own site folder.
    installed_in = str(Path(kuntur.__file__).parent.parent)
    code = (
        f"import sys\nsys.path.append({installed_in!a})\n"
        f"from kuntur.cli.condor.launch import launch\nlaunch({name!r})\n"
    )
    shebang = f"#!{sys.executable} {_PYTHON_OPTIONS}"
    # A shell would drop oddly named variables that `getenv` should see, so it is the last resort.
    if shebang.isascii() and len(shebang) <= _MAX_SHEBANG_BYTES and len(shebang.split()) == 2:
        return f"{shebang}\n".encode() + _MARK + code.encode()
    python = shlex.join([sys.executable, _PYTHON_OPTIONS, "-c", code])
    return b"#!/bin/sh\n" + _MARK + os.fsencode(f'exec {python} "$@"\n')


def _replace(path: Path, script: bytes) -> None:
    """A script that is running the command just now sees the old file or the new, never half."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".kuntur-") as staging:
        draft = Path(staging, path.name)
        draft.write_bytes(script)
        draft.chmod(0o755)
        draft.replace(path)
