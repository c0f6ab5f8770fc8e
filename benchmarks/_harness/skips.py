"""Tells what is missing, which is a skip, from what is broken, which is a failure."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from .._frameworks import Unsupported, under_test


@contextmanager
def skipping_only_what_is_missing() -> Iterator[None]:
    try:
        yield
    except Unsupported:
        raise
    except RuntimeError as error:
        if under_test().is_missing_kernel(error):
            raise Unsupported(f"this revision lacks the API: {error}") from error
        if isinstance(error, NotImplementedError):
            # asv would read it as a skip.
            raise RuntimeError(f"the framework raised NotImplementedError: {error}") from error
        raise
    except (AttributeError, TypeError) as error:
        if _names_missing_api(error):
            raise Unsupported(f"this revision lacks the API: {str(error).splitlines()[0]}") from error
        raise


def in_suite(module_name: str) -> bool:
    return module_name.partition(".")[0] == __name__.partition(".")[0]


def _names_missing_api(error: Exception) -> bool:
    """Only our own look-up or call counts. The same error from inside the framework is its bug."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_module_getattr = frames[-1].f_globals.get("__getattr__") and frames[-1].f_code.co_name == "__getattr__"
    checkers = sum(frame.f_code.co_name in under_test().keyword_validators for frame in frames)
    # Above any checkers is the function that we called.
    caller = frames[-2 - checkers if checkers or in_module_getattr else -1]
    if not in_suite(caller.f_globals.get("__name__", "")):
        return False
    if isinstance(error, AttributeError):
        return bool(in_module_getattr) or isinstance(error.obj, ModuleType)
    return "unexpected keyword argument" in str(error)
