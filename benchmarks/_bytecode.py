"""Keeps compiled modules in a folder of the host's, for environments that have no bytecode and can't be given any.

Python still reads and writes `__pycache__` as usual, and this steps in only where it would compile. PYTHONPYCACHEPREFIX
would not do, since it hides the bytecode that is there. Importing this module turns it on. It runs on Python 3.8.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType
from typing import Any

FOLDER = os.environ.get("OPWATCH_BYTECODE")
_stock_get_code = SourceFileLoader.get_code


def _keep_bytecode_in(folder: str) -> None:
    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        # A subclass may compile the same source to other code.
        is_plain = type(loader) is SourceFileLoader
        return _stock_get_code(_KeepingLoader(loader, folder) if is_plain else loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


class _KeepingLoader(SourceFileLoader):
    def __init__(self, loader: SourceFileLoader, folder: str) -> None:
        super().__init__(loader.name, loader.path)
        self._folder = folder

    def source_to_code(self, data: Any, path: Any, *rest: Any, **options: Any) -> CodeType:  # type: ignore[override]
        # Named after the text, so an entry is never stale, and serves every build that has the same file.
        name = f"{source_hash(data).hex()}-{len(data)}.{sys.implementation.cache_tag}-{sys.flags.optimize}"
        entry = os.path.join(self._folder, name)
        with suppress(OSError, EOFError, ValueError):
            code: CodeType = marshal.loads(self.get_data(entry))
            # As Python does with the bytecode of a file that has moved.
            _imp._fix_co_filename(code, path)
            return code
        code = super().source_to_code(data, path, *rest, **options)
        # It writes the whole file or none, and ignores a failure.
        self.set_data(entry, marshal.dumps(code))
        return code


# A process may import this file under several names.
if FOLDER and "get_code" not in vars(SourceFileLoader):
    _keep_bytecode_in(FOLDER)
