"""The part of `opwatch doctor` that launches a kernel in each environment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from asv.util import UserError

from ..builds.build import Build
from ..builds.environments import OperatorEnvironment, operator_environments
from ..builds.environments.installed import InstalledEnvironment
from ..builds.histories import open_history
from ..builds.kernel_trial import kernel_fault
from ..project.project import Project
from ..system.lock import is_locked
from ..system.text import one_line
from .diagnosis import Diagnosis, ok, problem, warning

_TOPIC = "kernel"


def try_kernels(project: Project, specifiers: Sequence[str], may_build: bool) -> Iterator[Diagnosis]:
    """Without `may_build`, nothing is installed that takes gigabytes or a compiler."""
    with ExitStack() as stack:
        try:
            environments = operator_environments(project, specifiers)
            if project.env_dir.is_dir() and is_locked(project.env_dir):
                yield warning(_TOPIC, "none was launched, since that would disturb another run", "Try again after it.")
                return
            if not all(isinstance(one, InstalledEnvironment) for one in environments):
                stack.enter_context(project.exclusive(measures=False))
        except (UserError, OSError) as error:
            yield problem(_TOPIC, f"none was launched: {one_line(str(error))}", "Mend that, and try again.")
            return
        for environment in environments:
            yield _try_in(project, environment, may_build)


def _try_in(project: Project, environment: OperatorEnvironment, may_build: bool) -> Diagnosis:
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
    can_run_without = fault.kind in ("no_gpu", "cpu_only", "no_cudnn") and not project.framework.needs_gpu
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
