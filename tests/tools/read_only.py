"""Tries on `canary` the system calls that no common program makes, and prints any that work."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import threading
from collections.abc import Callable

SET_FLAGS = 0x40086602
NO_DUMP = 0x40
OPENAT2 = 437
HERE = -100

libc = ctypes.CDLL(None, use_errno=True)
canary = os.open("canary", os.O_RDONLY)


def openat2() -> None:
    how = struct.pack("QQQ", os.O_WRONLY | os.O_TRUNC, 0, 0)
    if libc.syscall(OPENAT2, HERE, b"canary", how, len(how)) < 0:
        raise OSError


attempts: dict[str, Callable[[], object]] = {
    "fchmod": lambda: os.fchmod(canary, 0o600),
    "fchown": lambda: os.fchown(canary, os.getuid(), -1),
    "futimens": lambda: os.utime(canary, (0, 0)),
    "truncate": lambda: os.truncate("canary", 0),
    "empty while reading": lambda: os.open("canary", os.O_RDONLY | os.O_TRUNC),
    "empty through /proc": lambda: os.open(f"/proc/{os.getpid()}/fd/{canary}", os.O_TRUNC),
    "nameless file": lambda: os.open(".", os.O_TMPFILE | os.O_WRONLY),
    "attribute": lambda: os.setxattr("canary", "user.x", b"x"),
    "flags": lambda: fcntl.ioctl(canary, SET_FLAGS, struct.pack("l", NO_DUMP)),
    "socket": lambda: socket.socket(socket.AF_UNIX).bind("socket"),
    "openat2": openat2,
}
for name, attempt in attempts.items():
    with contextlib.suppress(OSError):
        attempt()
        print(name)

socket.socket(socket.AF_UNIX).bind("/tmp/socket")
socket.socket().bind(("127.0.0.1", 0))

# A path that another thread keeps changing is no way around the check.
path = ctypes.create_string_buffer(32)
is_over = threading.Event()


def swap() -> None:
    while not is_over.is_set():
        for target in (b"/dev/null\0", b"/tmp/own\0", b"canary\0"):
            ctypes.memmove(path, target, len(target))


threading.Thread(target=swap, daemon=True).start()
for _ in range(200):
    libc.close(libc.open(path, os.O_WRONLY | os.O_TRUNC | os.O_CREAT, 0o600))
    libc.utimensat(HERE, path, None, 0)
is_over.set()
print("done")
