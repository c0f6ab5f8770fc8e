"""The calls of NumPy and CuPy.

Neither has a dispatcher. While recording, their public functions are wrapped. NumPy's arrays also become a subclass,
whose operators and methods are seen through `__array_ufunc__` and `__array_function__`.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from .._frameworks import Unsupported
from .._work.arrays import contents
from .calls import Call, CannotReplay, described, is_data, map_leaves
from .dispatcher import Dispatcher, Replay, Tally
from .ndarrays import ArrayMaker, describe_ndarray

_NAMESPACES = ("", ".linalg", ".fft", ".random")
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
# The methods that are not ufuncs underneath, or that are several.
_ARRAY_METHODS = ("__getitem__", "__setitem__", "argmax", "argmin", "argpartition", "argsort", "astype", "copy", "dot")
_ARRAY_METHODS += ("fill", "flatten", "mean", "nonzero", "partition", "ravel", "repeat", "reshape", "round")
_ARRAY_METHODS += ("searchsorted", "sort", "std", "take", "tolist", "var")
# Replaying these would touch files, or the state of the process.
_NOT_OPERATORS = ("save", "load", "from", "genfrom", "set", "get", "seed", "show", "test", "info", "print", "asarray")
_TAKE_SHAPES = ("zeros", "ones", "empty", "full", "reshape", "transpose", "tile", "pad", "broadcast_to", "item__")
_TAKE_SHAPES += (
    "random",
    "normal",
    "uniform",
    "randint",
    "moveaxis",
    "roll",
    "sum",
    "mean",
    "var",
    "std",
    "max",
    "min",
)


class _Recorder:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._thread = threading.local()
        self.traced = self._traced_class()

    def run(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Call the function with plain arrays. What it calls in turn is not recorded."""
        if getattr(self._thread, "is_inside", False):
            return function(*self._plain(args), **self._plain(kwargs))
        self._thread.is_inside = True
        try:
            plain_args, plain_kwargs = self._plain(args), self._plain(kwargs)
            key = self._tally.note(name, partial(_as_call, name, plain_args, plain_kwargs))
            result = self._tally.timed(key, lambda: function(*plain_args, **plain_kwargs))
        finally:
            self._thread.is_inside = False
        return tuple(map(self.trace, result)) if type(result) is tuple else self.trace(result)

    def trace(self, value: Any) -> Any:
        return value.view(self.traced) if type(value) is np.ndarray else value

    def _plain(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._plain, value))
        if type(value) is dict:
            return {key: self._plain(one) for key, one in value.items()}
        return np.ndarray.view(value, np.ndarray) if isinstance(value, self.traced) else value

    def _traced_class(self) -> Any:
        run = self.run

        class Traced(np.ndarray):
            def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
                name = f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__")
                return run(name, getattr(ufunc, method), args, kwargs)

            def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
                return run(f"{function.__module__}.{function.__name__}", function._implementation, args, kwargs)

        def method(name: str) -> Callable[..., Any]:
            return lambda *args, **kwargs: run(f"numpy.ndarray.{name}", getattr(np.ndarray, name), args, kwargs)

        for name in _ARRAY_METHODS:
            setattr(Traced, name, method(name))
        return Traced


class _Wrapped:
    """A public function or ufunc, with its attributes."""

    def __init__(self, recorder: _Recorder, name: str, function: Any) -> None:
        self._recorder, self._name, self._function = recorder, name, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._recorder.run(self._name, self._function, args, kwargs)

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(self._function, attribute)
        return _Wrapped(self._recorder, f"{self._name}.{attribute}", found) if attribute in _UFUNC_METHODS else found


class ArrayDispatcher(Dispatcher):
    def record(self, function: Callable[[], Any], namespace: dict[str, Any], tally: Tally) -> None:
        recorder = _Recorder(tally)
        modules = [sys.modules[name] for part in _NAMESPACES if (name := self.module.__name__ + part) in sys.modules]
        originals = [
            (vars(module), name, value, f"{module.__name__}.{name}")
            for module in modules
            for name, value in vars(module).items()
            if callable(value) and not isinstance(value, type) and not name.startswith(("_", *_NOT_OPERATORS))
        ]
        wrappers = {id(value): _Wrapped(recorder, path, value) for _, _, value, path in originals}
        _replace_within(namespace, lambda value: wrappers.get(id(value)) or recorder.trace(value))
        for holder, name, value, _ in originals:
            holder[name] = wrappers[id(value)]
        try:
            function()
        finally:
            for holder, name, value, _ in originals:
                holder[name] = value

    def replay(self, call: Call) -> Replay:
        package, *path = call.name.split(".")
        try:
            function: Any = reduce(getattr, path, importlib.import_module(package))
        except AttributeError:
            raise Unsupported(f"this revision lacks the API: there is no {call.name}") from None
        make = ArrayMaker()
        args, kwargs = map_leaves((call.args, call.kwargs), make)
        np.seterr(all="ignore")
        function(*args, **kwargs)
        return Replay(partial(function, *args, **kwargs), make.restorer())


def _as_call(name: str, args: Any, kwargs: Any, with_values: bool) -> Call:
    given = [*args, *kwargs.values()]
    others = [*args, *(one for key, one in kwargs.items() if key not in ("axis", "axes", "shape", "size"))]
    # Only a shape or a list of axes is a setting. Any other list of numbers may be the user's data.
    has_list = any(is_data(one, most_numbers=0) for one in others) and not name.endswith(_TAKE_SHAPES)
    if (has_list) or any(map(is_data, given)):
        raise CannotReplay("it takes Python's own data")
    own, keywords = described((list(args), kwargs), partial(describe_ndarray, with_values))
    return Call(name, own, kwargs=keywords)


def _replace_within(namespace: dict[str, Any], replaced: Callable[[Any], Any]) -> None:
    """Among the globals, and in the lists, dictionaries and objects that they hold."""
    held = [one for name, root in namespace.items() if not name.startswith("__") for _, one in contents(name, root, 2)]
    for holder in [namespace, *held]:
        if isinstance(holder, list):
            holder[:] = map(replaced, holder)
        elif isinstance(items := holder if isinstance(holder, dict) else _attributes(holder), dict):
            items.update({key: replaced(value) for key, value in items.items()})


def _attributes(value: Any) -> Any:
    is_library = isinstance(value, type(sys) | type) or type(value).__module__.startswith(("numpy", "cupy", "builtins"))
    return None if is_library else getattr(value, "__dict__", None)
