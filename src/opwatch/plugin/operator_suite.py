"""Puts our environments, discovery and workers behind asv's measuring commands.

asv still chooses the revisions and environments, and drives the loop over them.
"""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.results import Results
from asv.runner import BENCHMARK_RUN_SCRIPT

from ..asv_compat import hooks
from ..asv_compat.results import replace_saving_of_benchmarks
from ..builds.environments import OperatorEnvironment, operator_environments
from ..builds.environments.installed import InstalledEnvironment
from ..builds.histories.protocol import History
from ..builds.histories.ranges import require_limit
from ..builds.targets import InterpreterTarget, RevisionTarget, Target
from ..commands.run import RunFlags, run
from ..contract.messages import Status
from ..labs.local import LocalLab
from ..measure.discovery import report_import_errors, select_to_run
from ..model.case import Case
from ..model.sampling import Sampling
from ..model.suite import Suite
from ..project.project import Project
from ..results.benchmark_list import check_versions, save_suite
from ..results.machines import as_asv_machine
from ..results.provenance import Standard
from ..results.revision import RevisionResults, SampleOptions
from ..results.store import set_standard
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .selection import selection_from
from .stock import save_after_each_benchmark

_QUICK_ATTRIBUTES = {"repeat": 1, "rounds": 1, "warmup_time": 0, "number": 1}


class OperatorSuite:
    """The public methods below `install` replace functions of asv, and have their signatures."""

    def __init__(self, project: Project, history: History, args: argparse.Namespace) -> None:
        self.exit_code = ExitCode.OK
        self._project, self._history = project, history
        self._args = args
        # asv skips whole benchmarks, so a smoke run would hide the larger tiers. We skip case by case.
        skips_all = self._take_flag("skip_existing")
        self._skips_successful = self._take_flag("skip_existing_successful") or skips_all
        self._skips_failed = self._take_flag("skip_existing_failed") or skips_all
        # By commit and environment name.
        self._cases_to_run: dict[tuple[str, str], list[Case]] = {}
        self._suite = Suite(project.benchmark_dir)
        # By environment name.
        self._standards: dict[str, Standard] = {}
        self._labs: dict[str, LocalLab] = {}
        self._skips_said: set[str] = set()
        if hasattr(args, "parallel"):
            args.parallel = 1  # Builds are made on demand, in this process.

    def install(self, use_our_workers: bool) -> None:
        hooks.replace_environments(self.get_environments)
        hooks.replace_machine(self.load_machine)
        hooks.replace_discovery(self.discover)
        replace_saving_of_benchmarks(lambda entries: self._save_suite())
        if use_our_workers:
            hooks.replace_runner(self.run_benchmarks)
        else:
            save_after_each_benchmark(self._project.results_dir, self._args)

    def get_environments(self, conf: Any, env_specifiers: Sequence[str] | None, verbose: bool = True) -> list[Any]:
        return operator_environments(self._project, env_specifiers)

    def load_machine(self, machine_name: str | None = None, **unused: Any) -> Any:
        return as_asv_machine(LocalLab(self._project, self._history, machine_name=machine_name).machine())

    def discover(
        self,
        conf: Any,
        repo: Any,
        environments: Sequence[OperatorEnvironment],
        commit_hash: Sequence[str],
        regex: str | list[str] | None = None,
        check: bool = False,
    ) -> Benchmarks:
        require_limit(commit_hash)
        found = self._lab(environments[0]).discover(self._targets(environments[0], commit_hash))
        suite = self._suite = report_import_errors(found)
        if suite.broken:
            self.exit_code = ExitCode.COULD_NOT_MEASURE
        elif check:
            self._check_signatures(environments[0])
        patterns = [regex] if isinstance(regex, str) else regex
        entries = [benchmark.asv_entry for benchmark in suite.benchmarks]
        if check or patterns == ["just-discover"]:
            return Benchmarks(conf, entries, patterns)
        indexes: dict[str, list[int]] = {}
        for case in select_to_run(selection_from(patterns), suite.cases):
            indexes.setdefault(case.benchmark.name, []).append(case.index)
        # Filtering afterwards keeps every benchmark in benchmarks.json, whatever is selected.
        everything = Benchmarks(conf, entries)
        selected = everything.filter_out(everything.keys() - indexes.keys())
        selected.benchmark_selection.update(indexes)
        return selected

    def run_benchmarks(
        self,
        benchmarks: Benchmarks,
        env: OperatorEnvironment,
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
        stored = self._stored(results, env)
        # Decided only once, because with --interleave-rounds asv comes back for each round.
        if (key := (results.commit_hash, env.name)) not in self._cases_to_run:
            cases = Suite.from_asv(self._project.benchmark_dir, benchmarks.values()).cases
            selected = (case for case in cases if case.index in benchmarks.benchmark_selection[case.benchmark.name])
            self._cases_to_run[key] = [case for case in selected if not self._is_skipped(stored.status(case))]
        if self._cases_to_run[key]:
            log.info(f"Benchmarking {env.name}")
            attributes = (extra_params or {}) | (_QUICK_ATTRIBUTES if quick else {})
            lab = self._lab(env)
            lab = lab.with_options(launch_method=launch_method or lab.options.launch_method, attributes=attributes)
            # With --set-commit-hash, the results are stored under another commit than the one that asv installed.
            target = next(self._targets(env, [env.installed_commit_hash or results.commit_hash]))
            sampling = Sampling(only_rounds=run_rounds, profiles=profile)
            flags = RunFlags(sampling, SampleOptions(record_samples, append_samples), show_stderr, quick)
            with log.indent():
                run(lab, target, self._cases_to_run[key], stored, flags, self._skips_said)
        stored.save()
        # asv expects an error code for every benchmark, and a step of its progress counter for every round.
        for name in benchmarks:
            results.errcode.setdefault(name, 0)
            for _ in run_rounds or range(max(one.get("rounds", 1) for one in benchmarks.values())):
                log.step()
        return results

    def _save_suite(self) -> None:
        save_suite(self._project.results_dir, self._suite)

    def _stored(self, results: Results, environment: OperatorEnvironment) -> RevisionResults:
        if not self._saves_results(environment):
            return RevisionResults(results, None)
        folder, name = self._project.results_dir, environment.name
        if name not in self._standards:
            # `asv find` stores results without saving the list.
            self._save_suite()
            checks = check_versions(self._suite)
            self._standards[name] = set_standard(folder, results.params["machine"], environment, checks)
        subject = self._history.subject(results.commit_hash)
        return RevisionResults(results, folder, self._standards[name], subject, self._suite.cases)

    def _lab(self, environment: OperatorEnvironment) -> LocalLab:
        return self._labs.setdefault(environment.name, LocalLab(self._project, self._history, environment))

    def _targets(self, environment: OperatorEnvironment, commits: Sequence[str]) -> Iterator[Target]:
        """Made on demand, because most suites can be listed without a revision, and so without the network."""
        if isinstance(environment, InstalledEnvironment):
            yield InterpreterTarget(environment.executable)
            return
        for commit in commits or [self._history.resolve(self._project.branches[0])]:
            yield RevisionTarget.at(self._history, commit)

    def _check_signatures(self, environment: OperatorEnvironment) -> None:
        command = [BENCHMARK_RUN_SCRIPT, "check", str(self._project.benchmark_dir)]
        output, _, code = environment.run(command, valid_return_codes=None, return_stderr=True, redirect_stderr=True)
        if code != 0:
            raise OpwatchError(f"The benchmark suite check failed:\n{output.strip()}")
        log.info("No problems found.")

    def _take_flag(self, name: str) -> bool:
        """Read a flag, and turn it off so that asv does not act on it."""
        value = getattr(self._args, name, False)
        setattr(self._args, name, False)
        return bool(value)

    def _saves_results(self, environment: OperatorEnvironment) -> bool:
        if getattr(self._args, "dry_run", False) or getattr(self._args, "skip_save", False):
            return False
        return not isinstance(environment, InstalledEnvironment) or bool(getattr(self._args, "set_commit_hash", None))

    def _is_skipped(self, status: Status | None) -> bool:
        if status is None:
            return False
        return self._skips_successful if status in (Status.MEASURED, Status.SKIPPED) else self._skips_failed
