"""Evaluates references in another interpreter, for when NumPy itself is under test.

A broken `numpy.sort` would otherwise agree with a reference that sorts.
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

from .binding import bind, bind_line
from .checks import as_sequence


def evaluate(reference: Any, parameters: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    call = (
        bind_line(reference, np, {}, arrays)
        if isinstance(reference, str)
        else bind(reference, {**parameters, **arrays})
    )
    return [np.asarray(output) for output in as_sequence(call())]


def is_available() -> bool:
    return bool(os.environ.get("OPWATCH_REFEREE"))


def evaluate_elsewhere(
    operator: type, parameters: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    referee = _referee()
    assert referee.stdin is not None and referee.stdout is not None
    _send(referee.stdin, (operator.__module__, operator.__name__, dict(parameters), _packed(arrays)))
    error, outputs = pickle.load(referee.stdout)
    if error:
        raise RuntimeError(f"the reference failed: {error}")
    return list(_unpacked(outputs).values())


@cache
def _referee() -> "subprocess.Popen[bytes]":
    root = Path(sys.modules[__name__.partition(".")[0]].__path__[0])
    environ = {**os.environ, "OPWATCH_DESCRIBE_ONLY": "1", "PYTHONPATH": str(root.parent)}
    command = [os.environ["OPWATCH_REFEREE"], "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def serve() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        module, name, parameters, arrays = pickle.load(sys.stdin.buffer)
        try:
            reference = getattr(importlib.import_module(module), name).reference
            outputs = evaluate(reference, parameters, _unpacked(arrays))
            _send(replies, (None, _packed({f"output_{number}": one for number, one in enumerate(outputs)})))
        except Exception as error:
            _send(replies, (repr(error), b""))


def _send(stream: IO[bytes], message: Any) -> None:
    pickle.dump(message, stream, protocol=4)
    stream.flush()


def _packed(arrays: Mapping[str, Any]) -> bytes:
    """NumPy's file format, because its pickles don't load in every other version."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _unpacked(data: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(data)))
