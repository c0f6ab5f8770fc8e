"""What differed between two measurements besides the code under test."""

import re

from ..contract.facts import Device
from ..model.case import Case
from ..model.comparison import Comparison
from ..model.measurement import RunContext
from ..model.verdict import Outcome
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project

# A version that a build takes from its commit.
_OF_A_COMMIT = re.compile(r"\.dev|\+")
_FOR_GPUS = re.compile(r"nvidia[-_]|cuda[-_]|triton ")


def outcomes_of(project: Project, comparison: Comparison) -> list[Outcome]:
    """For two revisions of a history. A build may bring packages of its own, which pairing can't hold equal."""
    changes = what_else_changed(project, *comparison.contexts)
    return [
        finding.outcome().model_copy(update={"also_changed": bearing_on(finding.case, changes)})
        for finding in comparison.findings
    ]


def bearing_on(case: Case, changes: tuple[str, ...]) -> tuple[str, ...]:
    """Each release of PyTorch brings twenty other CUDA libraries, which an operator on the CPU never calls."""
    if case.device != Device.CPU or not case.facts.work:
        return changes
    return tuple(change for change in changes if not _FOR_GPUS.match(change))


def what_else_changed(project: Project, old: RunContext, new: RunContext) -> tuple[str, ...]:
    """Each is such as "numpy 1.26.4 to 2.1.3". What one side did not record is not called a change."""
    machine = {
        "GPU driver": (old.gpu_driver, new.gpu_driver),
        "CUDA toolkit": (old.cuda_toolkit, new.cuda_toolkit),
        "platform": (old.platform, new.platform),
    }
    changes = [f"{name} {one} to {other}" for name, (one, other) in machine.items() if one and other and one != other]
    if old.packages == new.packages or not old.packages or not new.packages:
        return tuple(changes)
    before, after = (_other_packages(project, one.packages) for one in (old, new))
    names = [name for name in before | after if before.get(name) != after.get(name)]
    # A package in two versions says more than the many that only a CUDA build brings.
    names.sort(key=lambda name: (name not in before or name not in after, name))
    return (*changes, *(f"{name} {before.get(name, 'absent')} to {after.get(name, 'absent')}" for name in names))


def is_under_test(name: str, package: str) -> bool:
    """A distribution may spell the import name with hyphens, or add its CUDA version, as cupy-cuda12x does."""
    own, name = (re.sub(r"[-.]", "_", one.lower()) for one in (package, name))
    return re.fullmatch(rf"{re.escape(own)}(_(cuda|rocm)\w*)?", name) is not None


def _other_packages(project: Project, packages: dict[str, str]) -> dict[str, str]:
    own = [project.package]
    if framework := FRAMEWORKS.get(project.package):
        own += [project.distribution, *framework.companion_names]
    others = {name: one for name, one in packages.items() if not any(is_under_test(name, ours) for ours in own)}
    if project.released is None and len(others) == len(packages):
        # The config's `project` is only a title, so the project's own distribution may have any name.
        return {name: one for name, one in others.items() if not _OF_A_COMMIT.search(one)}
    return others
