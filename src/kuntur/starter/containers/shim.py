"""A static executable of some 350 bytes, which runs in any image and needs no compiler.

It has no logic of its own. It makes the system calls that its keeper asks for:

    peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)
    connect(peer, SOCKET)
    result = peer
    loop:
        write(peer, result)                   one 64-bit word
        if read(peer, request) != 56: exit(1) seven words: a call's number and arguments
        result = syscall(request)
"""

import os
import socket
import struct
from typing import NamedTuple

FOLDER = "/.kuntur"  # in the container
PATH = f"{FOLDER}/shim"
SOCKET = f"{FOLDER}/socket"
EXIT_CODE = 1

# Each line is machine code, then what it was assembled from. The socket's address follows the code.
_X86_64 = """
    bf01000000 be01000800 31d2 | mov edi, 1; mov esi, 0x80001; xor edx, edx
    b829000000 0f05 89c3       | mov eax, 41; syscall; mov ebx, eax
    89df 488d3550000000        | mov edi, ebx; lea rsi, [rip + address]
    ba6e000000 b82a000000 0f05 | mov edx, 110; mov eax, 42; syscall
    89d8                       | mov eax, ebx
    50 89df 4889e6             | again: push rax; mov edi, ebx; mov rsi, rsp
    ba08000000 b801000000 0f05 | mov edx, 8; mov eax, 1; syscall
    4883ec30 4889e6            | sub rsp, 48; mov rsi, rsp
    ba38000000 31c0 0f05       | mov edx, 56; xor eax, eax; syscall
    4883f838 750e              | cmp rax, 56; jne quit
    58 5f 5e 5a 415a 4158 4159 | pop rax; pop rdi; pop rsi; pop rdx; pop r10; pop r8; pop r9
    0f05 ebca                  | syscall; jmp again
    bf01000000 b8e7000000 0f05 | quit: mov edi, 1; mov eax, 231; syscall
"""
_AARCH64 = """
    200080d2 210080d2 0101a0f2          | mov x0, 1; mov x1, 1; movk x1, 8, lsl 16
    020080d2 c81880d2 010000d4 f30300aa | mov x2, 0; mov x8, 198; svc 0; mov x19, x0
    61030010 c20d80d2 681980d2 010000d4 | adr x1, address; mov x2, 110; mov x8, 203; svc 0
    ff0301d1 e00313aa                   | sub sp, sp, 64; mov x0, x19
    e00300f9 e00313aa e1030091          | again: str x0, [sp]; mov x0, x19; mov x1, sp
    020180d2 080880d2 010000d4          | mov x2, 8; mov x8, 64; svc 0
    e00313aa 020780d2 e80780d2 010000d4 | mov x0, x19; mov x2, 56; mov x8, 63; svc 0
    1fe000f1 e1000054                   | cmp x0, 56; b.ne quit
    e80340a9 e10b41a9                   | ldp x8, x0, [sp]; ldp x1, x2, [sp, 16]
    e31342a9 e51b40f9                   | ldp x3, x4, [sp, 32]; ldr x5, [sp, 48]
    010000d4 efffff17                   | svc 0; b again
    200080d2 c80b80d2 010000d4          | quit: mov x0, 1; mov x8, 94; svc 0
"""

# The number of each system call on x86_64, and on aarch64.
_CALLS = {
    "chdir": (80, 49),
    "clone": (56, 220),
    "close": (3, 57),
    "dup3": (292, 24),
    "execve": (59, 221),
    "faccessat": (269, 48),
    "mmap": (9, 222),
    "openat": (257, 56),
    "prlimit64": (302, 261),
    "read": (0, 63),
    "recvfrom": (45, 207),
    "recvmsg": (47, 212),
    "setpriority": (141, 140),
    "setsid": (112, 157),
    "umask": (95, 166),
    "wait4": (61, 260),
    "write": (1, 64),
}

_LOAD_ADDRESS = 0x400000
_ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")


class Architecture(NamedTuple):
    elf_machine: int
    listing: str
    calls: dict[str, int]

    def executable(self, socket_path: str = SOCKET) -> bytes:
        code = bytes.fromhex("".join(line.partition("|")[0] for line in self.listing.splitlines()))
        body = code + struct.pack("<H108s", socket.AF_UNIX, os.fsencode(socket_path))
        start = _ELF_HEADER.size + _SEGMENT.size
        size = start + len(body)
        identity = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
        is_executable, is_loaded, read_and_execute = 2, 1, 5
        header = _ELF_HEADER.pack(
            *(identity, is_executable, self.elf_machine, 1, _LOAD_ADDRESS + start),
            *(_ELF_HEADER.size, 0, 0, _ELF_HEADER.size, _SEGMENT.size, 1, 0, 0, 0),
        )
        segment = _SEGMENT.pack(
            is_loaded, read_and_execute, 0, _LOAD_ADDRESS, _LOAD_ADDRESS, size, size, 0x10000
        )
        return header + segment + body


ARCHITECTURES = {
    "x86_64": Architecture(62, _X86_64, {name: pair[0] for name, pair in _CALLS.items()}),
    "aarch64": Architecture(183, _AARCH64, {name: pair[1] for name, pair in _CALLS.items()}),
}


def native() -> Architecture:
    return ARCHITECTURES[os.uname().machine]


def write(path: str) -> None:
    with open(path, "wb") as file:
        file.write(native().executable())
    os.chmod(path, 0o755)
