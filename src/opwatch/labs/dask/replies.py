"""A job's reply, as JSON. The job has run the code under test, so its reply is read as data and never unpickled.

Each object is written once and then referred to by its position, because thousands of cases share a few benchmarks.
"""

import base64
import dataclasses
import importlib
import json
import pkgutil
from collections.abc import Mapping
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from ... import contract, model
from ...contract import facts, messages
from ...system.errors import BuildError, OpwatchError
from ...system.text import one_line

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def reply_with(result: object) -> str:
    objects: list[Any] = []
    # By id. Holding the object keeps its id from being used again.
    positions: dict[int, tuple[int, object]] = {}

    def encoded(value: Any) -> Any:
        """A plain value stands for itself, and any other is a pair of its kind and its content."""
        if _model_classes().get(name := _name_of(type(value))):
            if id(value) not in positions:
                objects.append([name, encoded(_content_of(value))])
                positions[id(value)] = len(objects) - 1, value
            return ["object", positions[id(value)][0]]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return ["dict", [[encoded(key), encoded(one)] for key, one in value.items()]]
        if type(value) in _COLLECTIONS.values():
            return [type(value).__name__, list(map(encoded, value))]
        if isinstance(value, PurePath):
            return ["path", str(value)]
        if isinstance(value, bytes):
            return ["bytes", base64.b64encode(value).decode()]
        raise TypeError(f"A job can return only plain values and the classes of {model.__name__}, not {name}.")

    return json.dumps({"result": encoded(result), "objects": objects})


def reply_with_error(message: str, is_build_error: bool = False) -> str:
    return json.dumps({"error": message, "is_build_error": is_build_error})


def result_in(reply: str, worker: str) -> Any:
    """Raises the job's error."""
    try:
        content = json.loads(reply)
        if "error" not in content:
            return _result_of(content)
        message = str(content["error"])
        error = BuildError(message) if content["is_build_error"] else OpwatchError(f"On {worker}: {message}")
    except Exception as cause:
        raise OpwatchError(f"The reply of a job on {worker} can't be read: {one_line(repr(cause))}") from cause
    raise error


def _result_of(content: Any) -> Any:
    objects: list[Any] = []

    def decoded(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, inner = value
        if kind == "object":
            return objects[inner]
        if kind == "dict":
            return {decoded(key): decoded(one) for key, one in inner}
        if kind == "path":
            return PurePath(inner)
        return base64.b64decode(inner) if kind == "bytes" else _COLLECTIONS[kind](map(decoded, inner))

    for name, fields in content["objects"]:
        kind = _model_classes()[name]
        objects.append(kind(decoded(fields)) if issubclass(kind, Enum) else kind(**decoded(fields)))
    return decoded(content["result"])


def _content_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, BaseModel):
        return {name: one for name, one in value if name in value.model_fields_set}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


@cache
def _model_classes() -> dict[str, type]:
    """The only classes that a reply may name: the model's and the contract's. They hold values, and do no I/O."""
    names = (one.name for one in pkgutil.iter_modules(model.__path__, f"{model.__name__}."))
    modules = [*map(importlib.import_module, names), facts, messages]
    own = (one for module in modules for one in vars(module).values() if isinstance(one, type))
    return {
        _name_of(one): one
        for one in own
        if one.__module__.startswith((f"{model.__name__}.", f"{contract.__name__}."))
        and (dataclasses.is_dataclass(one) or issubclass(one, BaseModel | Enum | tuple))
    }


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
