"""The contents of the small benchmark folders that the host writes for a user's own work."""

from __future__ import annotations

import faulthandler
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .calls import call_benchmarks
from .cycles import common_cycle, cycle_of, watch_calls
from .downloads import Downloads
from .folder import fresh_files, learn_from_trial
from .holdings import Holdings
from .later_calls import USED_UP, try_later_calls
from .lines import LineCount
from .loading import Loaded
from .own_data import OwnData, refuse_spent_iterators
from .results import save_results
from .script import script_benchmark, try_script
from .work import Work, reporting_failures


def timings(suite_folder: str) -> dict[str, type]:
    """The asv classes that are measured, by name."""
    work = Work.from_host()
    if work.script and not work.function:
        return {"Script": script_benchmark(work, suite_folder)}
    return call_benchmarks(work)


def inspections(suite_folder: str) -> dict[str, type]:
    """An asv class whose methods run the work untimed, and return what they have learned about it."""
    work = Work.from_host()
    fresh_files(work, only_to_import=True)
    steps = _try_call(work)

    class Inspect:
        def track_trial(self) -> dict[str, Any] | None:
            """The host calls this until it returns something, and gives each call the time of one run."""
            if work.script and not work.function:
                return try_script(work, suite_folder)
            # If it hangs, this shows where.
            faulthandler.dump_traceback_later(0.9 * work.timeout)
            return next(steps)

        def track_recording(self) -> dict[str, Any]:
            return _record(work)

    return {"Inspect": Inspect}


def _try_call(work: Work) -> Iterator[dict[str, Any] | None]:
    result_folder, downloads = Path.cwd(), Downloads()
    loaded = Loaded(work, downloads)
    data, holdings = OwnData(loaded.namespace, loaded.function), Holdings(loaded.own_modules())
    returned, seconds = loaded.first_call()
    changed = data.keep_changed()
    results = save_results({"result": returned, **changed}, result_folder)
    facts = {"seconds": seconds, "restored": list(changed), "results": results}
    del returned, changed
    downloaded = learn_from_trial(work, downloads.digests())
    yield None
    # A call that works only once must fail here, where its traceback is shown.
    data.restore()
    with reporting_failures(), LineCount(work, loaded.imports) as count:
        loaded.call()
    refuse_spent_iterators(loaded.namespace, loaded.function)
    yield None

    def timed_call() -> float:
        data.restore()
        return loaded.timed_call()[1]

    watched = yield from watch_calls(timed_call)
    cycle = common_cycle(cycle_of(watched), work.noted("cycle") or 1)
    work.note("cycle", cycle)
    facts.update(cycle=cycle, calls_watched=len(watched))
    later = yield from try_later_calls(loaded, data, holdings, seconds, watched)
    if "state" in later and work.noted("state") != USED_UP:
        work.note("state", later["state"])
    yield {**facts, **later, "lines": count.lines, "downloaded": downloaded}


def _record(work: Work) -> dict[str, Any]:
    loaded = Loaded(work)
    data = OwnData(loaded.namespace, loaded.function)
    # The first call may do more than the others, such as making an optimiser's state.
    loaded.first_call()
    data.keep_changed()
    data.restore()
    if work.noted("state") == USED_UP:
        loaded.load_again()
    recording = importlib.import_module(".._recording.recording", __package__)
    with reporting_failures():
        return dict(recording.record(loaded.call, loaded.namespace))
