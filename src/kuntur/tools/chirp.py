"""`condor_chirp`. Scripts read its output, failures included, so that is HTCondor's."""

from __future__ import annotations

import errno
import os
import sys
import time
from typing import BinaryIO

from .chirp_client import CHUNK_BYTES, Connection

_FAILURE = 255
_USAGE = {
    "fetch": "remote_file local_file",
    "put": "[-mode mode] [-perm perm] local_file remote_file",
    "remove": "remote_file",
    "get_job_attr": "job_attribute",
    "get_job_attr_delayed": "job_attribute",
    "set_job_attr": "job_attribute attribute_value",
    "set_job_attr_delayed": "job_attribute attribute_value",
    "ulog": "text",
    "read": "[-offset offset] [-stride length skip] remote_file length",
    "write": "[-offset offset] [-stride length skip] remote_file local_file [length]",
    "rmdir": "[-r] remotepath",
    "getdir": "[-l] remotepath",
    "whoami": "",
    "whoareyou": "remotehost",
    "link": "[-s] oldpath newpath",
    "readlink": "remotepath [length]",
    "stat": "remotepath",
    "lstat": "remotepath",
    "statfs": "remotepath",
    "access": "remotepath mode(rwxf)",
    "chmod": "remotepath mode",
    "chown": "remotepath uid gid",
    "lchown": "remotepath uid gid",
    "truncate": "remotepath length",
    "utime": "remotepath actime mtime",
}
_STAT = "device inode mode nlink uid gid rdevice size blksize blocks atime mtime ctime"
_STATFS = "f_type f_bsize f_blocks f_bfree f_bavail f_files f_ffree"
_ACCESS = {"r": os.R_OK, "w": os.W_OK, "x": os.X_OK, "f": os.F_OK}


def main(arguments: list[str]) -> int:
    command = arguments[0] if arguments else ""
    if command not in _USAGE:
        wants_help = command in ("-h", "-help", "--help")
        if command and not wants_help:
            print(f"Unknown command {command}")
        print("Usage: condor_chirp COMMAND ...", *map(_usage, _USAGE), sep="\n")
        return 0 if wants_help else _FAILURE
    try:
        flags, words = _parse(command, arguments[1:])
        _run(Connection(), command, flags, words)
        sys.stdout.flush()
    except (ValueError, KeyError):
        print(_usage(command))
        return _FAILURE
    except OSError as error:
        return _fail(
            error,
            command,
            is_whole_file=command == "fetch" or (command == "put" and "-mode" not in arguments),
        )
    return 0


def _usage(command: str) -> str:
    return f"condor_chirp {command} {_USAGE[command]}".rstrip()


def _parse(command: str, words: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """By the command's line of usage. Raises ValueError if the words do not fit it."""
    *bracketed, last = _USAGE[command].replace(" [length]", "").split("]")
    takes = {each.split()[0][1:]: len(each.split()) - 1 for each in bracketed}
    flags = {}
    while words and words[0] in takes:
        count = takes[words[0]]
        flags[words[0]], words = words[1 : 1 + count], words[1 + count :]
    spare = len(words) - len(last.split())
    if spare != 0 and not (spare == 1 and _USAGE[command].endswith("[length]")):
        raise ValueError
    return flags, words


def _run(chirp: Connection, command: str, flags: dict[str, list[str]], words: list[str]) -> None:
    if command == "fetch":
        _fetch(chirp, *words)
    elif command == "put":
        letters, permissions = flags.get("-mode", ["wct"])[0], flags.get("-perm", ["777"])[0]
        with _source(words[0]) as source:
            _put(chirp, source, words[1], letters, int(permissions, 8))
    elif command in ("read", "write"):
        _read_or_write(chirp, command, flags, words)
    elif command == "get_job_attr_delayed":
        try:
            _show(chirp.ask_for_data(command, *words))
        except OSError as error:
            if error.errno != errno.ENOENT:
                raise
            print("(null)")
    elif command == "get_job_attr":
        _show(chirp.ask_for_data(command, *words))
    elif command in ("whoami", "whoareyou", "readlink"):
        _show(chirp.ask_for_data(command, *words[:1], int(words[1]) if words[1:] else 4096))
    elif command == "getdir" and flags:
        lines = chirp.ask_for_data("getlongdir", *words).splitlines()
        while lines[1:]:
            _show(lines.pop(0))
            _show_fields(_STAT, lines.pop(0), "\t")
    elif command == "getdir":
        sys.stdout.buffer.write(chirp.ask_for_data(command, *words))
    elif command in ("stat", "lstat", "statfs"):
        chirp.ask(command, *words)
        _show_fields(_STATFS if command == "statfs" else _STAT, chirp.line())
    elif command == "access":
        chirp.ask(command, words[0], sum(_ACCESS[letter] for letter in set(words[1])))
    elif command == "chmod":
        chirp.ask(command, words[0], int(words[1], 8))
    elif command in ("chown", "lchown", "truncate", "utime"):
        chirp.ask(command, words[0], *map(int, words[1:]))
    elif flags:
        chirp.ask({"rmdir": "rmall", "link": "symlink"}[command], *words)
    else:
        chirp.ask("unlink" if command == "remove" else command, *words)


def _fetch(chirp: Connection, remote: str, local: str) -> None:
    left = chirp.ask("getfile", remote)
    with open(1 if local == "-" else local, "wb", closefd=local != "-") as target:
        while left:
            left -= target.write(chirp.take(min(left, CHUNK_BYTES)))


def _source(local: str) -> BinaryIO:
    return open(0 if local == "-" else local, "rb")


def _put(chirp: Connection, source: BinaryIO, remote: str, letters: str, mode: int) -> None:
    if set(letters) - set("rwatcxb"):
        raise ValueError
    descriptor = chirp.open(remote, f"w{letters}", mode)
    for data in iter(lambda: source.read(CHUNK_BYTES), b""):
        chirp.ask("write", descriptor, len(data), data=data)
    chirp.ask("close", descriptor)


def _read_or_write(
    chirp: Connection, command: str, flags: dict[str, list[str]], words: list[str]
) -> None:
    offset = int(flags.get("-offset", ["0"])[0])
    piece, skip = map(int, flags.get("-stride", ["0", "0"]))
    step = max(CHUNK_BYTES // piece, 1) * piece if piece > 0 else CHUNK_BYTES
    advance = step // piece * skip if piece > 0 else step
    if command == "read":
        descriptor = chirp.open(words[0], "r")
        for left in range(int(words[1]), 0, -step):
            data = chirp.ask_for_data("sread", descriptor, min(left, step), offset, piece, skip)
            sys.stdout.buffer.write(data)
            offset += advance
            if len(data) < step:
                break
        _show(b"")
    else:
        with _source(words[1]) as source:
            descriptor = chirp.open(words[0], "w")
            for left in range(int(words[2]) if words[2:] else sys.maxsize, 0, -step):
                data = source.read(min(left, step))
                if not data:
                    break
                chirp.ask("swrite", descriptor, len(data), offset, piece, skip, data=data)
                offset += advance
    chirp.ask("close", descriptor)


def _show(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")


def _show_fields(names: str, numbers: bytes, indent: str = "") -> None:
    for index, name in enumerate(names.split()):
        number = int(numbers.split()[index])
        _show(f"{indent}{name}: {time.ctime(number) if name.endswith('time') else number}".encode())


def _fail(error: OSError, command: str, is_whole_file: bool) -> int:
    why = getattr(error, "why", "")
    if error.filename:
        why = f"Can't open local file {error.filename}"
    is_whole_file = is_whole_file and not why.startswith("Can't ")
    if is_whole_file:
        verb = "getfile" if command == "fetch" else "putfile"
        print(f"chirp: couldn't {verb}: {error.strerror}", file=sys.stderr)
    elif error.errno != errno.EPIPE:
        print(f"\tError: {error.errno} ({error.strerror})")
    if why:
        print(why, file=sys.stderr)
    return 1 if is_whole_file else _FAILURE
