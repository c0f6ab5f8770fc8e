"""The contents of the small benchmark folders that the host writes for a user's own work."""

from __future__ import annotations

import faulthandler
import importlib
from pathlib import Path
from typing import Any

from .calls import call_benchmarks
from .lines import LineCount
from .loading import Loaded
from .own_data import OwnData, refuse_spent_iterators
from .results import save_results
from .script import script_benchmark, try_script
from .work import Work, reporting_failures


def timings(fields: dict[str, Any], suite_folder: str) -> dict[str, type]:
    """The asv classes that are measured, by name."""
    work = Work(**fields)
    if work.script and not work.function:
        return {"Script": script_benchmark(work, suite_folder)}
    return call_benchmarks(work)


def inspections(fields: dict[str, Any], suite_folder: str) -> dict[str, type]:
    """An asv class whose methods run the work once, and return what they have learned about it."""
    work = Work(**fields)

    class Inspect:
        def track_trial(self) -> dict[str, Any]:
            return try_script(work, suite_folder) if work.script and not work.function else _try_call(work)

        def track_recording(self) -> dict[str, Any]:
            return _record(work)

    return {"Inspect": Inspect}


def _try_call(work: Work) -> dict[str, Any]:
    result_folder = Path.cwd()
    # If it hangs, this shows where.
    faulthandler.dump_traceback_later(0.9 * work.timeout)
    loaded = Loaded(work, watches_files=True)
    data = OwnData(loaded.namespace, loaded.call)
    returned, seconds = loaded.first_call()
    changed = data.keep_changed()
    results = save_results({"result": returned, **changed}, result_folder)
    # A call that works only once must fail here, where its traceback is shown.
    data.restore()
    with reporting_failures(), LineCount(work) as count:
        loaded.call()
    refuse_spent_iterators(loaded.namespace, loaded.call)
    files = loaded.files.facts() if loaded.files else {}
    return {"seconds": seconds, "restored": list(changed), "results": results, "lines": count.lines, **files}


def _record(work: Work) -> dict[str, Any]:
    loaded = Loaded(work)
    data = OwnData(loaded.namespace, loaded.call)
    # The first call may do more than the others, such as making an optimiser's state.
    loaded.first_call()
    data.keep_changed()
    data.restore()
    recording = importlib.import_module(".._recording.recording", __package__)
    with reporting_failures():
        return dict(recording.record(loaded.call, loaded.namespace))
