"""Simulated projects, for tests that need no build."""

from asv.config import Config

from opwatch.model.suite import Suite
from opwatch.project.project import Project
from simulation.history import MemoryHistory
from simulation.lab import MemoryLab

MILLISECOND = 1e-3


def entry(name, **attributes):
    """asv's description of a plain benchmark. As in asv, the name's last part gives its type."""
    is_timing = name.rpartition(".")[2].startswith("time_")
    kind = {"type": "time", "unit": "seconds", "rounds": 2} if is_timing else {"type": "track", "unit": "unit"}
    return {"name": name, "version": "1", "params": [], "param_names": [], "code": "", **kind, **attributes}


FIRST_CALL = entry("track_first", opwatch={"metric": "first_call", "least_factor": 1.3, "cases": [{}]})


def suite_of(folder, *benchmarks):
    """Each benchmark is a name, or an `entry`."""
    return Suite.from_asv(folder, [entry(one) if isinstance(one, str) else one for one in benchmarks])


def stepping(steps):
    """True values that start at a millisecond. `steps` is {case name: {position: ratio}}."""

    def true_value(position, case):
        value = MILLISECOND
        for at, ratio in steps.get(case.name, {}).items():
            value *= ratio if at <= position else 1
        return value

    return true_value


def memory_lab(folder, benchmarks, true_value, revisions=2, settings=None, **options):
    """The revisions are named r0, r1 and so on. Results and the site go into `folder`."""
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("benchmark", "env", "results", "html")}
    own = {"framework": "chainer", "accepted": str(folder / "accepted.json"), **(settings or {})}
    project = Project(Config.from_json({"project": "simulated", "repo": "releases", "opwatch": own, **folders}))
    suite = suite_of(project.benchmark_dir, *benchmarks)
    return MemoryLab(project, MemoryHistory(revisions), suite, true_value, **options)
