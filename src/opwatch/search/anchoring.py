"""Measures the revisions that give a level to points which were only compared."""

import math
from collections import defaultdict
from collections.abc import Collection

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab, open_store
from ..model.case import Case
from ..results.record import record_measurements
from ..results.table import ResultTable, Testbed
from ..system.console import progress


def anchor_series(
    lab: Lab, table: ResultTable, commits: Collection[str], cases: Collection[Case], deadline: float = math.inf
) -> bool:
    """Measure one of the commits alone in each group of ratios that has no value. Returns whether there was any."""
    store, wanted, seen = open_store(lab), set(cases), set()
    testbed, to_measure = Testbed(store.machine.name, lab.environment.name), defaultdict(list)
    for run in (run for run in table.runs if run.testbed == testbed and run.commit in commits):
        for column, loose in run.loose.items():
            if loose.group not in seen and column not in table.former and table.cases[column] in wanted:
                seen.add(loose.group)
                to_measure[RevisionTarget.at(lab.history, run.commit)].append(table.cases[column])
    if not to_measure or lab.now() > deadline:
        return False
    results = {target: store.revision(target.commit) for target in to_measure}
    with progress(len(seen), "measuring the level of each series") as bar:
        for target, finished in lab.measure(to_measure):
            record_measurements(results[target], finished)
            bar.update(len(finished))
            if lab.now() > deadline:
                break
    return True
