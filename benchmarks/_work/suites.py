"""The contents of the small benchmark folder that the host writes for a user's own work."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .._contract.own_work import Recording, State, Trial
from .calls import call_benchmarks, note_gpu
from .cycles import common_cycle, cycle_of, watch_calls
from .downloads import Downloads
from .folder import learn_from_trial
from .harnesses import listed_suite
from .harnesses.benchmarks import suite_benchmarks
from .holdings import Holdings
from .later_calls import try_later_calls
from .lines import LineCount
from .loaded_files import loaded_files, speed_variables
from .loading import Loaded
from .own_data import OwnData, refuse_spent_iterators
from .preload import preload, preload_or_fail
from .results import save_results
from .script import SELF_TIMED, script_benchmark, try_script
from .self_timed import is_self_timed
from .work import Work, WorkFailed, reporting_failures, show_where_it_hangs


def timings(suite_folder: str) -> dict[str, Any]:
    """The asv classes that are measured, by name."""
    work = Work.from_host()
    if work.is_whole_script:
        return {"Script": script_benchmark(work, suite_folder)}
    if not work.harness:
        return call_benchmarks(work)
    preload_or_fail(work)
    return suite_benchmarks(work)


def inspections(suite_folder: str) -> dict[str, type]:
    """An asv class whose methods run the work untimed, and return what they have learned about it."""
    work = Work.from_host()
    variables = speed_variables()
    preload(work)
    # A suite is listed now, so that the processes which are forked from this one need not list it.
    suite_trial = _try_suite(work) if work.harness else None
    steps = try_script(work, suite_folder) if work.is_whole_script else _try_call(work)

    # The underscore keeps asv from listing it.
    class _Inspect:
        def track_trial(self) -> dict[str, Any] | None:
            """The host calls this until it returns something, and gives each call the time of one run."""
            if isinstance(suite_trial, WorkFailed):
                raise suite_trial
            if not (suite_trial or work.is_whole_script):
                show_where_it_hangs(work)
            trial = suite_trial or next(steps)
            return asdict(replace(trial, variables=variables)) if trial else None

        def track_recording(self) -> dict[str, Any]:
            return asdict(_record(work))

    return {"_Inspect": _Inspect}


def _try_suite(work: Work) -> Trial | WorkFailed:
    """It is only listed. Each benchmark is tried when its turn comes, so that one which fails stops no other."""
    try:
        preload_or_fail(work)
        suite = listed_suite()
    except WorkFailed as error:
        return error
    if not suite.benchmarks:
        return WorkFailed(suite.broken[0].reason if suite.broken else "it has no benchmark")
    return Trial(0.0, loaded_files=loaded_files())


def _try_call(work: Work) -> Iterator[Trial | None]:
    result_folder, downloads = Path.cwd(), Downloads()
    loaded = Loaded(work, downloads)
    data, holdings = OwnData(loaded.namespace, loaded.function), Holdings(loaded.own_modules())
    returned, seconds = loaded.first_call()
    note_gpu(work)
    changed = data.keep_changed()
    results = save_results({"result": returned, **changed}, result_folder)
    trial = Trial(seconds, restored=tuple(changed), results=tuple(results))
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
    found = [*(work.noted("cycles") or []), (cycle_of(watched), sum(watched) / len(watched))]
    work.note("cycles", found)
    cycle = common_cycle(calls for calls, _ in found)
    trial = replace(trial, lines=count.lines, downloaded=tuple(downloaded), cycle=cycle, calls_watched=len(watched))
    if work.noted(SELF_TIMED) is None:
        data.restore()
        with reporting_failures():
            work.note(SELF_TIMED, is_self_timed(loaded.call, min(watched)))
        yield None
    trial = replace(trial, loaded_files=loaded_files(), is_self_timed=work.noted(SELF_TIMED))
    trial = yield from try_later_calls(trial, loaded, data, holdings, watched)
    if trial.state and work.noted("state") != State.USED_UP:
        work.note("state", trial.state)
    yield trial


def _record(work: Work) -> Recording:
    loaded = Loaded(work)
    data = OwnData(loaded.namespace, loaded.function)
    # The first call may do more than the others, such as making an optimiser's state.
    loaded.first_call()
    data.keep_changed()
    data.restore()
    if work.noted("state") == State.USED_UP:
        loaded.load_again()
    # Imported late, because it needs NumPy, which other work may lack.
    from .._recording.recording import record

    with reporting_failures():
        return record(loaded.call, loaded.namespace)
