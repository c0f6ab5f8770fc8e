"""Tells a missing API, which skips a case, from a bug, which fails it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from .._frameworks import Unsupported, under_test
from .suite import in_suite


@contextmanager
def skip_if_unsupported() -> Iterator[None]:
    """Raise `Unsupported` for a missing function, keyword or kernel. Any other error stays a failure."""
    try:
        yield
    except Unsupported:
        raise
    except RuntimeError as error:
        if under_test().is_missing_kernel(error):
            raise Unsupported(f"this revision lacks the API: {error}") from error
        if isinstance(error, NotImplementedError):
            # Wrapped, because asv would treat it as a skip.
            raise RuntimeError(f"the framework raised NotImplementedError: {error}") from error
        raise
    except (AttributeError, TypeError) as error:
        if _is_missing_api(error):
            raise Unsupported(f"this revision lacks the API: {str(error).splitlines()[0]}") from error
        raise


def _is_missing_api(error: Exception) -> bool:
    """Whether the suite's own code used a missing name or keyword. Inside the framework, that error is a bug."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_module_getattr = frames[-1].f_globals.get("__getattr__") and frames[-1].f_code.co_name == "__getattr__"
    validators = sum(frame.f_code.co_name in under_test().keyword_validators for frame in frames)
    # Step back over the validators and the framework function that ran them, to reach its caller.
    caller = frames[-2 - validators if validators or in_module_getattr else -1]
    if not in_suite(caller.f_globals.get("__name__", "")):
        return False
    if isinstance(error, AttributeError):
        return bool(in_module_getattr) or isinstance(error.obj, ModuleType)
    return "unexpected keyword argument" in str(error)
