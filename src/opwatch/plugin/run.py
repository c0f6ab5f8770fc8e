"""Puts our builds, discovery and workers behind asv's measuring commands.

asv still chooses the revisions and environments, and drives the loop over them.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

from asv import environment as asv_environment
from asv.benchmarks import Benchmarks
from asv.commands import compare, find, run
from asv.console import log
from asv.machine import Machine
from asv.results import Results
from asv.runner import BENCHMARK_RUN_SCRIPT
from asv.util import human_value
from asv_runner.statistics import get_err

from .. import suite
from ..builds.environment import InstalledEnvironment
from ..builds.history import require_limit
from ..cases import Case, Selection, cases_of
from ..errors import COULD_NOT_MEASURE, OpwatchError
from ..measure.runner import RunOptions
from ..measure.solo import Measurement
from ..project import Project
from ..record import Recording, measure_revision, record_measurements
from ..report.history import without_value
from ..store import Sheet

_QUICK = {"repeat": 1, "rounds": 1, "warmup_time": 0, "number": 1}


class OperatorRuns:
    def __init__(self, project: Project, args: argparse.Namespace) -> None:
        self._project = project
        self._args = args
        self.exit_code = 0
        # asv skips whole benchmarks, so a smoke run would hide the larger tiers. We skip case by case.
        existing = self._take_flag("skip_existing")
        self._skip_successful = self._take_flag("skip_existing_successful") or existing
        self._skip_failed = self._take_flag("skip_existing_failed") or existing
        self._missing: dict[tuple[str, str], list[Case]] = {}
        if hasattr(args, "parallel"):
            args.parallel = 1  # Builds are made on demand, in this process.

    def _take_flag(self, name: str) -> bool:
        value = getattr(self._args, name, False)
        setattr(self._args, name, False)
        return bool(value)

    def install(self, our_workers: bool) -> None:
        asv_environment.get_environments = compare.get_environments = self._environments
        Machine.load = self._load_machine
        Benchmarks.discover = self._discover
        if our_workers:
            run.run_benchmarks = find.run_benchmarks = self._run_benchmarks

    def _environments(self, conf: Any, specifiers: Sequence[str] | None, verbose: bool = True) -> list[Any]:
        return self._project.environments(specifiers)

    def _load_machine(self, machine_name: str | None = None, **unused: Any) -> Machine:
        return self._project.machine(machine_name)

    def _discover(
        self,
        conf: Any,
        repo: Any,
        environments: Sequence[Any],
        commits: Sequence[str],
        regex: Any = None,
        check: bool = False,
    ) -> Benchmarks:
        require_limit(commits)
        environment = environments[0]
        if isinstance(environment, InstalledEnvironment):
            builds = [environment.current_build]
        else:
            builds = [partial(environment.build, repo, commit) for commit in commits]
            builds = builds or [lambda: environment.build(repo, repo.get_hash_from_name(conf.branches[0]))]
        found = suite.discover(environment.bare(), builds, conf.benchmark_dir)
        if check and not found.broken:
            _check_signatures(environment, conf.benchmark_dir)
        if found.broken:
            self.exit_code = COULD_NOT_MEASURE
        patterns = [regex] if isinstance(regex, str) else regex
        if check or patterns == ["just-discover"]:
            return Benchmarks(conf, found.benchmarks, patterns)
        # Every benchmark stays in benchmarks.json, whatever is selected.
        everything = Benchmarks(conf, found.benchmarks)
        chosen: dict[str, list[int]] = {}
        for case in Selection.from_environment(patterns).pick(found.cases):
            chosen.setdefault(case.benchmark["name"], []).append(case.index)
        selected = everything.filter_out(everything.keys() - chosen.keys())
        selected.benchmark_selection.update(chosen)
        return selected

    def _run_benchmarks(
        self,
        benchmarks: Benchmarks,
        env: Any,
        results: Results,
        show_stderr: bool = False,
        quick: bool = False,
        profile: bool = False,
        extra_params: dict[str, Any] | None = None,
        record_samples: bool = False,
        append_samples: bool = False,
        run_rounds: list[int] | None = None,
        launch_method: str | None = None,
    ) -> Results:
        sheet = Sheet(results, self._project.results_dir if self._saves(env) else None)
        # Decided once, because with --interleave-rounds asv comes back for each round.
        key = (results.commit_hash, env.name)
        if key not in self._missing:
            chosen = benchmarks.benchmark_selection
            selected = (c for c in cases_of(benchmarks.values()) if c.index in chosen[c.benchmark["name"]])
            self._missing[key] = [case for case in selected if not self._is_done(sheet.status(case))]
        cases = self._missing[key]
        measurements: list[Measurement] = []
        if cases:
            log.info(f"Benchmarking {env.name}")
            options = RunOptions.of(self._project.conf, launch_method, (extra_params or {}) | (_QUICK if quick else {}))
            recording = Recording(run_rounds, profile, record_samples, append_samples)
            with log.indent():
                for finished in measure_revision(env.current_build, cases, options, recording):
                    record_measurements(sheet, finished, recording)
                    measurements += finished
                    for measurement in finished:
                        _log_measurement(sheet, measurement, show_stderr)
                for line in without_value(measurements, show_stderr):
                    log.warning(line)
        sheet.save()
        for benchmark in benchmarks.values():
            results.errcode.setdefault(benchmark["name"], 0)
            for _ in run_rounds or range(max(one.get("rounds", 1) for one in benchmarks.values())):
                log.step()
        return results

    def _saves(self, environment: Any) -> bool:
        if getattr(self._args, "dry_run", False) or getattr(self._args, "skip_save", False):
            return False
        return not isinstance(environment, InstalledEnvironment) or bool(getattr(self._args, "set_commit_hash", None))

    def _is_done(self, status: str | None) -> bool:
        if status is None:
            return False
        return self._skip_successful if status in ("measured", "skipped") else self._skip_failed


def _check_signatures(environment: Any, folder: str) -> None:
    output, _, code = environment.run(
        [BENCHMARK_RUN_SCRIPT, "check", folder],
        valid_return_codes=None,
        return_stderr=True,
        redirect_stderr=True,
    )
    if code != 0:
        raise OpwatchError(f"The benchmark suite check failed:\n{output.strip()}")
    log.info("No problems found.")


def _log_measurement(sheet: Sheet, measurement: Measurement, show_stderr: bool) -> None:
    case = measurement.case
    if measurement.ended:
        return
    stats = sheet.results.get_result_stats(case.benchmark["name"], case.benchmark["params"])[case.index]
    value = sheet.value(case)
    shown = human_value(value, case.benchmark["unit"], err=get_err(value, stats) if stats else None)
    log.info(f"{shown:>14}  {case.name}", color="default")
    if show_stderr and measurement.output:
        log.warning(measurement.output)
