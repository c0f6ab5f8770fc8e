"""The Linux system calls that Python 3.8 does not wrap. Each raises OSError."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from functools import lru_cache
from typing import Any, NamedTuple

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_UNBINDABLE, MS_PRIVATE = 0x1000, 0x4000, 0x20000, 0x40000
_MNT_DETACH, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY, _PR_SET_NO_NEW_PRIVS = 2, -100, 0x8000, 1, 38
# Calls that were added since 2019 have the same number on every architecture.
_MOUNT_SETATTR, _LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 442, 444, 445, 446
_LANDLOCK_ASK_VERSION = _LANDLOCK_RULE_PATH_BENEATH = 1


class Mount(NamedTuple):
    kind: str
    is_read_only: bool


@lru_cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: str | bytes | int | None) -> int:
    def converted(value: str | bytes | int | None) -> Any:
        return (
            os.fsencode(value) if isinstance(value, str) else ctypes.c_long(value) if isinstance(value, int) else value
        )

    if (result := int(getattr(_libc(), function)(*map(converted, arguments)))) < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def unshare(flags: int) -> None:
    _call("unshare", flags)


def mount(source: str | None, target: str, kind: str | None = None, flags: int = 0, options: str | None = None) -> None:
    _call("mount", source, target, kind, flags, options)


def detach(target: str) -> None:
    _call("umount2", target, _MNT_DETACH)


def make_read_only(target: str) -> None:
    """With every mount below it."""
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, target, _AT_RECURSIVE, attributes, len(attributes))


def mounts() -> dict[str, Mount]:
    """By mount point. Of several at one point, it has the last, which hides the others."""
    found = {}
    with open("/proc/self/mounts", "rb") as lines:
        for _, point, kind, options, *_ in map(bytes.split, lines):
            path = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point))
            found[path] = Mount(kind.decode(), b"ro" in options.split(b","))
    return found


def landlock_version() -> int:
    return _call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, _LANDLOCK_ASK_VERSION)


def landlock(handled: int, allowed: dict[str, int]) -> None:
    """For good, deny the `handled` kinds of access everywhere but at and below the `allowed` paths."""
    rules = _call("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    for path, access in allowed.items():
        opened = os.open(path, os.O_PATH)
        _call("syscall", _LANDLOCK_ADD_RULE, rules, _LANDLOCK_RULE_PATH_BENEATH, struct.pack("=Qi", access, opened), 0)
        os.close(opened)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, rules, 0)
    os.close(rules)
