"""The results of one history, on one machine, in one environment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from asv.results import Results, get_filename
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..asv_compat.results import load_results
from ..builds.build import BuildMethod
from ..builds.environments.protocol import Environment
from ..builds.histories.protocol import History
from ..model.case import Case
from ..model.measurement import Machine
from ..model.suite import Suite
from ..system.console import say
from ..system.files import Damaged
from ..system.text import counted
from .benchmark_list import check_versions, load_suite
from .endings import build_ending, testbed_ending
from .journal import Journal
from .machines import result_files, save_machine
from .migrations.format_1 import convert_notes, read_notes
from .migrations.missing_provenance import with_assumptions
from .notes import NO_NOTES, SUFFIX
from .provenance import STANDARD_FORMAT, Standard, StoredStandard
from .revision import RevisionResults
from .steps import StepLog

# The files about a whole history are named like result files, with one of these words in place of the commit.
STEPS, JOURNAL, STANDARD = "steps", "hunt", "basis"


def history_file(results_dir: Path, machine_name: str, environment_name: str, kind: str) -> Path:
    return (results_dir / get_filename(machine_name, kind, environment_name)).with_suffix(SUFFIX)


def set_standard(results_dir: Path, machine_name: str, environment: Environment, checks: Mapping[str, str]) -> Standard:
    """For a run that is about to store results. The first one in a new place says that new series start."""
    convert_notes(results_dir)
    path = history_file(results_dir, machine_name, environment.name, STANDARD)
    ending = path.stem.partition("-")[2]
    has_results = any(one.stem.partition("-")[2] == ending for one in path.parent.glob("*") if one != path)
    if not has_results and not path.exists() and (message := testbed_ending(results_dir, machine_name, environment)):
        say(message)
    return update_standard(path, checks, environment.build_method, has_results)


def update_standard(path: Path, checks: Mapping[str, str], build: str, has_results: bool) -> Standard:
    """Record this run's way of building. If that ends the stored series, it says so."""
    before = STANDARD_FORMAT.read_or_set_aside(path)
    settings = {str(build): dict(build.settings)} if isinstance(build, BuildMethod) else {}
    now = with_assumptions(StoredStandard(build=str(build), build_settings=settings), before, checks, has_results)
    if settings and has_results and (before.build if before else now.assumed_build) != now.build:
        say(build_ending(before.build_settings.get(before.build) if before else None, settings[now.build]))
    if now != before:
        STANDARD_FORMAT.write(path, now)
    return Standard(checks, now)


class Store:
    """Opening one also saves the machine's description. Save the suite before using it for anything but commits."""

    def __init__(self, results_dir: Path, history: History, machine: Machine, environment: Environment) -> None:
        self.machine = machine
        self._results_dir = results_dir
        self._history = history
        self._environment = environment
        save_machine(machine, results_dir)

    @cached_property
    def _suite(self) -> Suite:
        return load_suite(self._results_dir)

    @cached_property
    def _standard(self) -> Standard:
        return set_standard(self._results_dir, self.machine.name, self._environment, check_versions(self._suite))

    def revision(self, commit: str) -> RevisionResults:
        environment, date = self._environment, self._history.date(commit)
        python, requirements = environment.python, dict(environment.requirements)
        params = {**self.machine.description, "python": python, **requirements}
        results = Results(params, requirements, commit, date, python, environment.name, dict(environment.env_vars))
        results.load_data(str(self._results_dir))
        subject = self._history.subject(commit)
        return RevisionResults(results, self._results_dir, self._standard, subject, self._suite.cases)

    def pair(self, base: str, head: str) -> tuple[RevisionResults, RevisionResults]:
        """If the two commits are the same, so are the two objects."""
        first = self.revision(base)
        return first, first if head == base else self.revision(head)

    def measured_commits(self) -> set[str]:
        """The commits that have results on this machine, in any environment."""
        return set().union(*self.commits_by_environment().values())

    def commits_by_environment(self) -> dict[str, set[str]]:
        """The commits that have results on this machine, by the environment's name."""
        commits = defaultdict(set)
        for path in result_files(self._results_dir / self.machine.name):
            try:
                results = load_results(path)
            except Damaged as damage:
                say(damage.set_aside())
            else:
                commits[results.env_name].add(results.commit_hash)
        return dict(commits)

    def installed_version(self, distribution: str) -> Version | None:
        """Its whole version in the latest results of this machine, if there are any."""
        files = (path.with_suffix(SUFFIX) for path in result_files(self._results_dir / self.machine.name))
        for path in sorted(filter(Path.exists, files), key=lambda path: -path.stat().st_mtime):
            with suppress(Damaged, InvalidVersion):
                for name, version in (read_notes(path) or NO_NOTES).context.packages.items():
                    if canonicalize_name(name) == canonicalize_name(distribution):
                        return Version(version)
        return None

    def step_log(self) -> StepLog:
        return StepLog(self._history_file(STEPS), self._standard)

    def journal(self, cases: Iterable[Case]) -> Journal:
        """The journal of a search over these cases."""
        journal = Journal(self._history_file(JOURNAL), self._standard)
        if stale := journal.stale_count({case.name for case in cases}):
            say(f"Not using {counted(stale, 'stale comparison')}: the build settings or a check have changed since.")
        return journal

    def _history_file(self, kind: str) -> Path:
        return history_file(self._results_dir, self.machine.name, self._environment.name, kind)
