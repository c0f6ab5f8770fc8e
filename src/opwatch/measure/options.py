"""How workers are started."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..model.case import Case
from ..project.project import Project


@dataclass(frozen=True)
class WorkerOptions:
    benchmark_dir: Path
    default_timeout: float = 60.0
    fork: bool = hasattr(os, "fork")
    # The values of asv's --attribute, which override the benchmarks' own.
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, project: Project, launch_method: str | None = None, attributes: Mapping[str, Any] | None = None
    ) -> "WorkerOptions":
        fork = hasattr(os, "fork") and (launch_method or project.conf.launch_method) != "spawn"
        return cls(project.benchmark_dir, project.conf.default_benchmark_timeout, fork, attributes or {})

    def timeout(self, case: Case) -> float:
        return float(self.attributes.get("timeout") or case.timeout or self.default_timeout)
