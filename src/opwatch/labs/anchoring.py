"""Measures the revisions that give a level to points which were only compared."""

import math
from collections import defaultdict
from collections.abc import Collection

from ..builds.targets import RevisionTarget
from ..model.case import Case
from ..results.record import record_measurements
from ..results.table import Setup, Table
from ..system.console import progress
from .protocol import Lab, open_store


def anchor_series(
    lab: Lab, table: Table, commits: Collection[str], cases: Collection[Case], deadline: float = math.inf
) -> bool:
    """Measure one of the commits alone in each group of ratios that has no value. Returns whether there was any."""
    store, wanted, seen = open_store(lab), set(cases), set()
    setup, work = Setup(store.machine.name, lab.environment.name), defaultdict(list)
    for run in (run for run in table.runs if run.setup == setup and run.commit in commits):
        for column, loose in run.loose.items():
            if loose.group not in seen and column not in table.former and table.cases[column] in wanted:
                seen.add(loose.group)
                work[RevisionTarget.at(lab.history, run.commit)].append(table.cases[column])
    if not work or lab.now() > deadline:
        return False
    results = {target: store.revision(target.commit) for target in work}
    with progress(len(seen), "measuring the level of each series") as bar:
        for target, finished in lab.measure(work):
            record_measurements(results[target], finished)
            bar.update(len(finished))
            if lab.now() > deadline:
                break
    return True
