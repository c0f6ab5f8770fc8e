"""A statement, or one function of a script, as an asv benchmark. The code is loaded once in each process."""

from __future__ import annotations

import importlib
import sys
from functools import lru_cache
from time import perf_counter

from .._clock import Clock
from .loading import Loaded, preload
from .own_data import OwnData
from .work import Work, reporting_failures, wait_for_devices

_TIME_FACTS = {"metric": "time", "cases": [{}]}
# A first call can't be batched or interleaved, so it is noisy.
_FIRST_CALL_FACTS = {"metric": "first_call", "least_factor": 1.3, "rounds": 5, "cases": [{}]}


class _Timing:
    """The call, warmed up, with its clock."""

    def __init__(self, work: Work) -> None:
        start = perf_counter()
        loaded = Loaded(work)
        data = OwnData(loaded.namespace, loaded.call)
        loaded.first_call()
        uses_gpu = "cupy" in sys.modules or ("torch" in sys.modules and sys.modules["torch"].cuda.is_initialized())
        self.clock = Clock(wait_for_devices if uses_gpu else lambda: None, is_asynchronous=uses_gpu)
        self.call = self.clock.after_untimed(data.restore, loaded.call) if data.keep_changed() else loaded.call
        with reporting_failures():
            self.clock.calibrate(self.call)
        self.setup_seconds = perf_counter() - start


def call_benchmarks(work: Work) -> dict[str, type]:
    start = perf_counter()
    preload(work)
    import_seconds = perf_counter() - start
    timing = lru_cache(maxsize=None)(lambda: _Timing(work))

    class Statement:
        version = work.version
        unit = "seconds"
        timeout = 4 * work.timeout
        # What asv counts as one call is a whole batch here; see _clock.py.
        number, repeat, warmup_time = 1, (3, 15, 0.05), 0.0
        opwatch_folders = (work.folder,)

        def time_call(self) -> None:
            timing().clock.run_batch(timing().call)

        vars(time_call).update(opwatch=_TIME_FACTS, setup=lambda: timing())

        @property
        def clock(self) -> Clock:
            return timing().clock

        @property
        def opwatch_setup_seconds(self) -> float:
            return import_seconds + timing().setup_seconds

        def timer(self) -> float:
            return timing().clock.read()

        def dispatches(self, direction: str | None, trace_path: str) -> dict[str, tuple[float, float]]:
            if work.framework != "torch":
                return {}
            profile = importlib.import_module(".._frameworks.torch", __package__).profile_dispatches
            return dict(profile(sys.modules["torch"], timing().call, wait_for_devices, trace_path))

    class Function(Statement):
        def track_first_call(self) -> float:
            return Loaded(work).first_call()[1]

        vars(track_first_call).update(opwatch=_FIRST_CALL_FACTS)

    return {"Function": Function} if work.script else {"Statement": Statement}
