"""The `benchmark` fixture, as pytest-benchmark and pytest-codspeed offer it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from .protocol import Timed


class _Statistics(dict):
    """For a test that reads its own time. Each figure is an item and an attribute, here and under `stats`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(dict.fromkeys(("min", "max", "mean", "median"), seconds), stddev=0.0, ops=1 / seconds)
        vars(self).update(self, stats=self)


class BenchmarkFixture:
    enabled, disabled = True, False

    def __init__(self, item: Any, measure: Callable[[Timed], tuple[Any, float]]) -> None:
        self.name, self.fullname = item.name, item.nodeid
        self.params = getattr(getattr(item, "callspec", None), "params", None)
        self.group: str | None = None
        self.extra_info: dict[str, Any] = {}
        self.stats: _Statistics | None = None
        self._measure = measure

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self._time(Timed(function, args, kwargs))

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """The counts only say whether the target may be called again. How often it is, the noise decides."""
        given = args, kwargs or {}

        def before_each() -> tuple[Sequence[Any], dict[str, Any]]:
            assert setup is not None
            return (setup(*args, **given[1]) if passes_arguments else setup()) or given

        # pytest-codspeed passes them, and pytest-benchmark does not.
        passes_arguments = setup is not None and any(given) and _needs_arguments(setup)
        is_once = rounds * iterations + warmup_rounds <= 1
        return self._time(Timed(target, *given, setup and before_each, teardown, is_called_once=is_once))

    def _time(self, timed: Timed) -> Any:
        if self.stats is not None:
            raise RuntimeError("The benchmark fixture can be used only once in a test.")
        result, seconds = self._measure(timed)
        self.stats = _Statistics(max(seconds, 1e-9))
        return result


def _needs_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:
        pass  # A built-in may have no signature.
    return False
