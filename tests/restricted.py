"""Takes system calls away from a process, as a container's seccomp profile does."""

import ctypes
import errno
import platform
import struct

NAMESPACES = [{"x86_64": 272, "aarch64": 97}[platform.machine()]]
LANDLOCK = [444]


def without(calls):
    """Returns a function for the new process to run before it starts."""
    load_number, if_equal, answer, refuse, allow = 0x20, 0x15, 0x06, 0x50000 | errno.EPERM, 0x7FFF0000
    steps = [(load_number, 0, 0, 0)]
    for call in calls:
        steps += [(if_equal, 0, 1, call), (answer, 0, 0, refuse)]
    program = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *one) for one in [*steps, (answer, 0, 0, allow)])
    )
    libc = ctypes.CDLL(None)

    def restrict():
        no_new_privileges, set_seccomp, with_filter = 38, 22, 2
        assert libc.prctl(no_new_privileges, 1, 0, 0, 0) == 0
        assert libc.prctl(set_seccomp, with_filter, struct.pack("HP", len(steps) + 1, ctypes.addressof(program))) == 0

    return restrict
