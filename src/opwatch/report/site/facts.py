"""What the pages know of a series besides its points, and the command that measures it again."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ...contract.facts import Mode
from ...model.case import Case
from ...project.config_files import framework_config
from ...project.project import Project
from ...results.table import Testbed
from ..reproduce import command_for, shell_line
from .series import Series

AXES = ("device", "pass", "metric", "dtype", "layout", "mode", "threads", "machine", "environment")
_LIBRARIES = {"cudnn": "cuDNN off", "onednn": "oneDNN off"}
_THREADS = re.compile(r"-threads(\d+)(?=-|$)")


def facts_of(series: Series) -> dict[str, Any]:
    case = series.case
    metric = None if case.metric.name == "time" and case.pass_ else case.metric.name.replace("_", " ")
    return {
        "name": case.name,
        "operator": series.operator,
        "family": series.family,
        "measure": " ".join(filter(None, [case.pass_, metric])),
        "label": _label(series),
        "unit": case.benchmark.unit,
        "higher_is_better": case.benchmark.higher_is_better,
        "ended": series.has_ended,
        "device": str(case.device),
        "pass": case.pass_,
        "metric": case.metric.name,
        "dtype": case.facts.dtype,
        "layout": case.facts.layout,
        "mode": case.mode,
        "threads": threads_of(series.testbed),
        **series.testbed._asdict(),
    }


def _label(series: Series) -> str:
    case = series.case
    # Nothing but its name may be known of a case that is no longer declared.
    if not case.operator or (series.is_former and not case.benchmark.params):
        return _parameters(case)
    return " ".join(filter(None, [case.work, how_it_runs(case)]))


def how_it_runs(case: Case) -> str:
    """What sets a case apart from others that do the same work."""
    said, off = case.work or "", case.facts.library_off
    unusual = [str(one) for one in (case.facts.layout, case.mode) if one not in (None, "contiguous", Mode.TRAIN)]
    library = off and _LIBRARIES.get(off, f"{off} off")
    return " ".join(
        filter(None, [*(one for one in unusual if one not in said), case.implementation, library, case.device])
    )


def _parameters(case: Case) -> str:
    """Of a plain asv benchmark, such as size=100, kind='dense'."""
    benchmark, index = case.benchmark, case.index
    values: list[str] = []
    for choices in reversed(benchmark.params):
        index, place = divmod(index, len(choices))
        values.insert(0, choices[place])
    names = benchmark.asv_entry.get("param_names") or ()
    if not values:
        return case.name.partition("(")[2].removesuffix(")")
    return ", ".join(map("{}={}".format, names, values) if len(names) == len(values) else values)


def threads_of(testbed: Testbed) -> str | None:
    found = _THREADS.search(testbed.environment)
    return found[1] if found else None


def options_on_site(project: Project) -> tuple[str, ...]:
    """A framework's usual config is found by --framework, and its path would mean nothing to the site's readers."""
    given = dict(zip(project.options[::2], project.options[1::2], strict=True)).get("--config")
    usual = project.framework and framework_config(Path(), project.framework.name)
    is_usual = given and usual and Path(given).parts[-len(usual.parts) :] == usual.parts
    return project.options_without("--config") if is_usual else project.options


class ReproduceCommands:
    """They are meant for the folder that the site was published from."""

    def __init__(self, project: Project, testbeds: Collection[Testbed]) -> None:
        self._project = project
        self._is_matrix = len({_THREADS.sub("", testbed.environment) for testbed in testbeds}) > 1

    def compare(self, ends: Sequence[str], testbed: Testbed, case: Case | None = None) -> str:
        threads = threads_of(testbed) if self._project.framework else None
        words = ["opwatch", "compare", *ends, *options_on_site(self._project)]
        # The config's own count may have been overridden while this site was published.
        if threads not in (None, str(self._project.config_as_written.get("opwatch", {}).get("threads", 1))):
            words += ["--threads", str(threads)]
        words += ["-E", testbed.environment] * self._is_matrix
        return command_for(case, words) if case else shell_line(words, {})
