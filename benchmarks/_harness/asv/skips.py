"""Tells a missing API, which skips a case, from a bug, which fails it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from ..._frameworks import Unsupported, under_test
from ..._frameworks.base import library_under_test
from ..._unmeasurable import CannotMeasure
from ..binding import UnknownArgument, bind
from ..check.reference import evaluate_reference
from ..check.tolerances import WrongAnswer
from ..declare.cases import Case
from ..declare.declaration import Declaration
from ..suite import in_catalogue, in_suite, name_in_suite


class MissingOrMisspelt(Unsupported):
    """A user's own code uses a name that the build lacks. The worker recognises this class by its name."""


@contextmanager
def skip_if_unsupported(operator: type[Declaration]) -> Iterator[None]:
    """Raise `Unsupported` for a kernel, function or keyword that the build lacks. Any other error stays a failure."""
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
        caller = _caller_of_missing_api(error)
        if caller is None:
            raise
        cause = str(error).splitlines()[0]
        if in_catalogue(_module_of_implementation(operator)) and (in_catalogue(caller) or _is_support_code(caller)):
            raise Unsupported(f"this revision lacks the API: {cause}") from error
        if library_under_test():
            # `since` counts the framework's releases, and those are fixed here.
            raise MissingOrMisspelt(f"this revision lacks the API: {cause}") from error
        advice = f"If that is no typo, declare `since` in {operator.__name__}"
        raise MissingOrMisspelt(f"this revision lacks the API: {cause.rstrip('.')}. {advice}") from error


@contextmanager
def skip_if_inapplicable(operator: type[Declaration], case: Case) -> Iterator[None]:
    """Nobody declared that a generated case can run, so an error in running it skips it.

    That hides no regression, because a case that only the head skips is broken.
    """
    if not case.variation.is_generated or case.variation.swept_bytes is not None:
        with skip_if_unsupported(operator), _naming_every_input(operator, case):
            yield
        return
    try:
        yield
    except (Unsupported, WrongAnswer, CannotMeasure, MemoryError, OSError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise Unsupported(f"this variant can't run: {type(error).__name__}: {cause}") from error


@contextmanager
def _naming_every_input(operator: type[Declaration], case: Case) -> Iterator[None]:
    """An implementation is given only the inputs that it names, so its own error lacks the one that was meant."""
    try:
        yield
    except UnknownArgument as error:
        inputs = bind(operator.inputs, case.values)()
        if error.name in inputs:
            raise
        raise UnknownArgument(error.name, [*inputs, *case.values]) from None


def _module_of_implementation(operator: type[Declaration]) -> str:
    name = under_test().name
    attribute = name if hasattr(operator, name) else "xp"
    return next(base.__module__ for base in operator.__mro__ if attribute in vars(base))


def _is_support_code(module: str) -> bool:
    return name_in_suite(module).partition(".")[0] in ("_harness", "_frameworks", "_references")


def _caller_of_missing_api(error: Exception) -> str | None:
    """The suite's module that used a missing name or keyword, if any. Inside the framework, that error is a bug."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(frame.f_code is evaluate_reference.__code__ for frame in frames):
        return None
    in_module_getattr = frames[-1].f_globals.get("__getattr__") and frames[-1].f_code.co_name == "__getattr__"
    validators = sum(frame.f_code.co_name in under_test().keyword_validators for frame in frames)
    # Step back over the validators and the framework function that ran them, to reach its caller.
    caller = frames[-2 - validators if validators or in_module_getattr else -1]
    module = caller.f_globals.get("__name__", "")
    if isinstance(error, AttributeError):
        is_missing = bool(in_module_getattr) or isinstance(error.obj, ModuleType)
    else:
        is_missing = "unexpected keyword argument" in str(error)
    return module if is_missing and in_suite(module) else None
