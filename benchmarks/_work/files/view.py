"""Mounts a copy-on-write view of the whole file system, in a mount namespace of this process's own.

The view starts as a read-only mirror, and overlays are then laid over its parts. So wherever an overlay can't be had,
a write is refused.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable
from pathlib import PurePath

from . import kernel
from .kernel import MS_BIND, MS_REC

# A device can be written on a read-only mount.
_KERNELS_OWN = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"
_MOST_LOOSE_BYTES = 1 << 20


class Namespace:
    """A process keeps it after a fork, and so can mount further views from inside one."""

    def __init__(self, private: str) -> None:
        user, group = os.getuid(), os.getgid()
        try:
            kernel.unshare(kernel.CLONE_NEWNS)
        except PermissionError:
            kernel.unshare(kernel.CLONE_NEWNS | kernel.CLONE_NEWUSER)
            ids = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
            for name, text in ids.items():
                with open(f"/proc/self/{name}", "w") as file:
                    file.write(text)
        # Otherwise our mounts would appear outside, and later ones from outside would be writable in here.
        kernel.mount(None, "/", flags=MS_REC | kernel.MS_PRIVATE)
        with open("/proc/self/uid_map") as file:
            self.is_privileged = file.read().split() == ["0", "0", "4294967295"]
        self.mounts = kernel.mounts()
        self._root = f"/proc/self/fd/{os.open('/', os.O_PATH)}"
        # What is mounted below this is left out when the root is mirrored.
        self.views = self.real(tempfile.mkdtemp(dir=private))
        kernel.mount("tmpfs", self.views, "tmpfs")
        kernel.mount(None, self.views, flags=kernel.MS_UNBINDABLE)

    def real(self, path: str) -> str:
        """A way to the user's own file from inside a view. The path must be absolute, and pass through no link."""
        return self._root + path

    def mounted_in(self, path: str) -> list[str]:
        """The nearest mount points below a folder."""
        below = [point for point in self.mounts if _is_below(point, path)]
        return [point for point in below if not any(_is_below(point, other) for other in below)]


class View:
    """`base` is an empty folder in the namespace's `views`. What is written goes to `store`, on a disk."""

    def __init__(self, namespace: Namespace, base: str, store: str, shared: str, usual: Iterable[str]) -> None:
        """`shared` stays the real folder. `usual` are the folders in which the code is likely to write."""
        self._namespace, self._usual = namespace, list(usual)
        self._disk, self._memory = store, base
        # A profile knows a view by this name, which comes first in the paths of the libraries that are loaded in it.
        self.root = os.path.join(base, "opwatch-view")
        # By the folder that an overlay covers: the folder that receives its changes.
        self.changes: dict[str, str] = {}
        kernel.mount("tmpfs", base, "tmpfs")
        os.mkdir(self.root)
        self._mirror("/")
        self._cover("/")
        for path in _KERNELS_OWN:
            self._mirror(path, is_writable=path == "/proc")
        self._overlay(os.path.realpath(_SHARED_MEMORY), stores=[base])
        self._mirror(shared, is_writable=True)
        # Through an overlay, nothing listens at a socket.
        for path in _sockets():
            with contextlib.suppress(OSError):
                self._mirror(path)

    def _mirror(self, path: str, is_writable: bool = False) -> None:
        kernel.mount(self._namespace.real(path), self.root + path, flags=MS_BIND | MS_REC)
        if not is_writable:
            try:
                kernel.make_read_only(self.root + path)
            except OSError:
                kernel.detach(self.root + path)
                raise

    def _cover(self, path: str) -> None:
        """The view has a read-only mirror at this path, which is made writable as far as possible."""
        namespace, mount = self._namespace, self._namespace.mounts.get(path)
        real, inner = namespace.real(path), namespace.mounted_in(path)
        if path in _KERNELS_OWN or not os.access(real, os.X_OK) or not os.path.isdir(real):
            return
        if mount and (mount.is_read_only or mount.kind == "autofs"):
            parts, are_hidden = inner, False
        elif (namespace.is_privileged or not inner) and self._overlay(path, self._stores_for(path)):
            parts, are_hidden = inner, True
        elif inner and os.access(real, os.R_OK):
            # Without privileges, an overlay may not cover a folder that has a mount in it, since it would show what
            # lies under that mount. Each of its entries is covered instead.
            are_hidden = os.access(real, os.W_OK)
            parts = (
                self._stand_in(path) if are_hidden else [one for one in _entries(real, path) if self._is_folder(one)]
            )
        else:
            parts, are_hidden = inner, False
        for part in parts:
            # A mount may be out of this user's reach, or may have gone meanwhile.
            with contextlib.suppress(OSError):
                if are_hidden and part not in _KERNELS_OWN:
                    self._mirror(part)
                self._cover(part)

    def _stores_for(self, path: str) -> list[str]:
        """Memory is quicker to set up, and does for the system's folders. It also serves if the disk can't."""
        mount = self._namespace.mounts.get(path)
        may_hold_data = mount.kind != "tmpfs" if mount else os.access(self._namespace.real(path), os.W_OK)
        is_usual = any(one == path or _is_below(one, path) for one in self._usual)
        return [self._disk, self._memory] if may_hold_data or is_usual else [self._memory]

    def _is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(os.lstat(self._namespace.real(path)).st_mode)

    def _overlay(self, path: str, stores: Iterable[str]) -> bool:
        """Returns False if the folder's file system can't lie under an overlay, or no store can hold one."""
        real = self._namespace.real(path)
        for store in stores:
            layer = tempfile.mkdtemp(dir=store)
            upper, work = os.path.join(layer, "upper"), os.path.join(layer, "work")
            with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
                os.mkdir(work)
                self._make_upper(path, upper)
                # The options have no way to quote a path.
                opened = [os.open(one, os.O_PATH) for one in (real, upper, work)]
                for one in opened:
                    stack.callback(os.close, one)
                layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*opened)
                more = "redirect_dir=on" if self._namespace.is_privileged else "userxattr"
                kernel.mount("overlay", self.root + path, "overlay", options=f"{layers},{more},metacopy=off")
                # The kernel makes this unreadable, and it could then not be removed.
                for folder, inner, _ in os.walk(work):
                    for name in inner:
                        os.chmod(os.path.join(folder, name), 0o700)
                self.changes[path] = upper
                return True
        return False

    def _make_upper(self, path: str, upper: str) -> None:
        """Without privileges, the kernel can't copy a folder of another user or group, so those are made here."""
        wanted = (one for one in self._usual if _is_below(one, path) and not self._namespace.is_privileged)
        inner = {str(step) for one in wanted for step in _way_to(PurePath(one).relative_to(path))}
        for name in sorted(inner | {"."}, key=lambda one: PurePath(one).parts):
            status = os.stat(self._namespace.real(os.path.join(path, name)))
            made = os.path.normpath(os.path.join(upper, name))
            os.mkdir(made)
            os.chmod(made, stat.S_IMODE(status.st_mode) | 0o700)

    def _stand_in(self, path: str) -> list[str]:
        """Replace a folder by a private one, with copies of its small files. Returns the entries to mount in it."""
        private, to_mount = tempfile.mkdtemp(dir=self._disk), []
        for entry in _entries(self._namespace.real(path), path):
            real, copy = self._namespace.real(entry), os.path.join(private, os.path.basename(entry))
            with contextlib.suppress(OSError):
                status = os.lstat(real)
                is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_LOOSE_BYTES
                if is_small or stat.S_ISLNK(status.st_mode):
                    shutil.copy2(real, copy, follow_symlinks=False)
                else:
                    os.mkdir(copy) if stat.S_ISDIR(status.st_mode) else os.mknod(copy)
                    to_mount.append(entry)
        kernel.mount(private, self.root + path, flags=MS_BIND)
        self.changes[path] = private
        return to_mount


def _entries(real: str, path: str) -> list[str]:
    return [os.path.join(path, name) for name in os.listdir(real)]


def _way_to(relative: PurePath) -> list[PurePath]:
    return [relative, *relative.parents]


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def _sockets() -> set[str]:
    with contextlib.suppress(FileNotFoundError), open("/proc/net/unix", "rb") as lines:
        names = {os.fsdecode(line.rstrip(b"\n").split(None, 7)[-1]) for line in lines}
        return {os.path.realpath(name) for name in names if name.startswith("/")}
    return set()
