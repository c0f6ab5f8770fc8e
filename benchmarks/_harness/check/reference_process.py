"""Evaluates references in a separate process with the host's NumPy, for when NumPy itself is under test.

Otherwise a broken `numpy.sort` would pass its check, because the reference would call the same broken function.
OPWATCH_REFEREE is the path of the Python to use.
"""

import importlib
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._contract import envvars
from ..declare.cases import Case
from ..declare.declaration import Declaration
from ..suite import SUITE
from .reference import evaluate_reference


def is_available() -> bool:
    return bool(os.environ.get(envvars.REFEREE))


def evaluate(operator: type[Declaration], case: Case, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    # The case goes by its position, because its parameters may be functions, which can't be pickled.
    position = operator.all_cases().index(case)
    process = _process()
    assert process.stdin is not None and process.stdout is not None
    _send(process.stdin, (operator.__module__, operator.__name__, position, _packed(arrays)))
    error, outputs = pickle.load(process.stdout)
    if error:
        raise RuntimeError(f"the reference failed: {error}")
    return list(_unpacked(outputs).values())


@cache
def _process() -> "subprocess.Popen[bytes]":
    root = Path(sys.modules[SUITE].__path__[0])
    environ = {**os.environ, envvars.DESCRIBE_ONLY: "1", "PYTHONPATH": str(root.parent)}
    command = [os.environ[envvars.REFEREE], "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def serve() -> None:
    """The reference process's main loop: answer pickled requests until stdin closes."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        module, name, position, arrays = pickle.load(sys.stdin.buffer)
        try:
            operator = getattr(importlib.import_module(module), name)
            parameters = {**operator.all_cases()[position].values, **operator.checked_with}
            outputs = evaluate_reference(operator.reference, parameters, _unpacked(arrays))
            _send(replies, (None, _packed({f"output_{number}": one for number, one in enumerate(outputs)})))
        except Exception as error:
            _send(replies, (repr(error), b""))


def _send(stream: IO[bytes], message: Any) -> None:
    pickle.dump(message, stream, protocol=4)
    stream.flush()


def _packed(arrays: Mapping[str, Any]) -> bytes:
    """Serialise arrays as .npz, because pickled arrays don't load across all NumPy versions."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _unpacked(data: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(data)))
