"""How workers are started."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..contract.messages import Launch
from ..model.case import Case
from ..project.project import Project


@dataclass(frozen=True)
class WorkerOptions:
    benchmark_dir: Path
    default_timeout: float = 60.0
    # asv's --launch-method: "spawn", "forkserver", or anything else to choose for each case.
    launch_method: str | None = None
    # The values of asv's --attribute, which override the benchmarks' own.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # If given, only these modules of the benchmark folder are listed, which is quicker.
    only_modules: tuple[str, ...] | None = None
    # A lab gives these to its builds. None unsets one.
    variables: Mapping[str, str | None] = field(default_factory=dict)
    # The module of a user's own script. A profile treats it as the harness, and so names what it calls.
    own_module: str | None = None
    # Whether the first case will probably be an operator's. A wrong guess costs only a restart.
    expects_operators: bool = True

    @classmethod
    def of(
        cls, project: Project, launch_method: str | None = None, attributes: Mapping[str, Any] | None = None
    ) -> "WorkerOptions":
        return cls(
            project.benchmark_dir,
            project.conf.default_benchmark_timeout,
            launch_method=launch_method or project.conf.launch_method,
            attributes=attributes or {},
        )

    def launch_for(self, case: Case, is_safe_to_fork: bool) -> Launch:
        # A peak of memory would count whatever the parent had imported for other benchmarks.
        suits_fork = case.operator or (is_safe_to_fork and case.benchmark.type != "peakmemory")
        if self.launch_method == "forkserver" or (suits_fork and self.launch_method != "spawn"):
            return Launch.FORK_AFTER_IMPORT
        # This is as safe as a new interpreter, and unlike one it does not inherit the host's peak of memory.
        return Launch.FORK_BEFORE_IMPORT

    def timeout(self, case: Case) -> float:
        return float(self.attributes.get("timeout") or case.timeout or self.default_timeout)
