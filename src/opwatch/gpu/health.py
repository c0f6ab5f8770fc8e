"""The part of `opwatch doctor` that looks at the GPU: its driver and users, and a kernel in each environment."""

from asv.util import UserError

from ..builds.build import Build
from ..builds.environments import OperatorEnvironment
from ..builds.environments.installed import InstalledEnvironment
from ..builds.histories import open_history
from ..contract.gpu_fault import FaultKind
from ..model.diagnosis import Diagnosis, ok, problem, warning
from ..project.frameworks import Framework
from ..project.project import Project
from ..system.nvml import gpu_processes, gpus, listing
from ..system.text import one_line
from .kernel_trial import driver_fault, kernel_fault

_TOPIC = "kernel"


def examine_driver(framework: Framework | None) -> Diagnosis:
    return _devices() if gpus() else _no_device(framework.title if framework and framework.needs_gpu else None)


def _devices() -> Diagnosis:
    finding = ", ".join(map(str, gpus()))
    if users := sorted(gpu_processes()):
        advice = "Wait for them, or set CUDA_VISIBLE_DEVICES to an idle GPU."
        return warning("gpu", f"{finding}, in use by process {', '.join(map(str, users))}", advice)
    return ok("gpu", finding)


def _no_device(needed_by: str | None) -> Diagnosis:
    if (fault := driver_fault()) and fault.kind == FaultKind.UNUSABLE:
        return (problem if needed_by else warning)("gpu", fault.cause, fault.remedy)
    trouble = listing().trouble
    finding = f"NVIDIA's driver lists no GPU: {trouble}" if trouble else "no NVIDIA GPU"
    if needed_by:
        return problem("gpu", finding, f"{needed_by} needs an NVIDIA GPU and its driver.")
    if trouble:
        return warning("gpu", finding, "See what nvidia-smi and dmesg report. Until then, cuda cases skip.")
    return ok("gpu", f"{finding}, so cuda cases are skipped")


def try_kernel(project: Project, environment: OperatorEnvironment, may_build: bool) -> Diagnosis:
    """Without `may_build`, nothing is installed that takes gigabytes or a compiler."""
    try:
        build = _build_to_try(project, environment, may_build)
    except (UserError, OSError) as error:
        return problem(_TOPIC, f"{environment.name}: {one_line(str(error))}", "Mend that, and try again.")
    if build is None:
        advice = "Run `opwatch doctor --build`. That can download gigabytes or compile, and later runs reuse it."
        return warning(_TOPIC, f"{environment.name}: none was launched, since nothing is built yet", advice)
    is_installed = isinstance(environment, InstalledEnvironment)
    where = build.label if is_installed else f"{project.package} {build.label} in {environment.name}"
    if (fault := kernel_fault(build)) is None:
        return ok(_TOPIC, f"{where}: a kernel ran, and its result is right")
    assert project.framework is not None
    is_absent = fault.kind in (FaultKind.NO_GPU, FaultKind.CPU_ONLY, FaultKind.NO_CUDNN)
    can_run_without = is_absent and not project.framework.needs_gpu
    return (warning if can_run_without else problem)(_TOPIC, f"{where}: {one_line(fault.cause)}", fault.remedy)


def _build_to_try(project: Project, environment: OperatorEnvironment, may_build: bool) -> Build | None:
    """The newest revision if it is cached or may be built, or else the cached one that was used last."""
    if isinstance(environment, InstalledEnvironment):
        return environment.bare_build()
    history = open_history(project, environment.python)
    newest = history.resolve(project.branches[0])
    if may_build or environment.builds_quickly or environment.has_build(history, newest):
        return environment.build(history, newest)
    cached = environment.last_built(history)
    return environment.build(history, cached) if cached else None
