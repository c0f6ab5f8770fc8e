"""The results of one history, on one machine, in one environment."""

from collections.abc import Iterable
from ..model.case import Case
from pathlib import Path

from asv.results import Results, get_filename, iter_results_for_machine

from ..builds.environments.protocol import Environment
from ..builds.histories.protocol import History
from ..model.measurement import Machine
from .journal import Journal
from .machines import save_machine
from .notes import SUFFIX
from .revision import RevisionResults
from .steps import StepLog

# The files about a whole history are named like result files, with one of these words in place of the commit.
STEPS, JOURNAL = "steps", "hunt"


def history_file(results_dir: Path, machine_name: str, environment_name: str, kind: str) -> Path:
    return (results_dir / get_filename(machine_name, kind, environment_name)).with_suffix(SUFFIX)


class Store:
    """Opening one also saves the machine's description."""

    def __init__(self, results_dir: Path, history: History, machine: Machine, environment: Environment) -> None:
        self.machine = machine
        self._results_dir = results_dir
        self._history = history
        self._environment = environment
        save_machine(machine, results_dir)

    def revision(self, commit: str) -> RevisionResults:
        environment, date = self._environment, self._history.date(commit)
        python, requirements = environment.python, dict(environment.requirements)
        params = {**self.machine.description, "python": python, **requirements}
        results = Results(params, requirements, commit, date, python, environment.name, dict(environment.env_vars))
        results.load_data(str(self._results_dir))
        return RevisionResults(results, self._results_dir)

    def pair(self, base: str, head: str) -> tuple[RevisionResults, RevisionResults]:
        """If the two commits are the same, so are the two objects."""
        first = self.revision(base)
        return first, first if head == base else self.revision(head)

    def measured_commits(self) -> set[str]:
        """The commits that have results on this machine, in any environment."""
        return {one.commit_hash for one in iter_results_for_machine(str(self._results_dir), self.machine.name)}

    def step_log(self) -> StepLog:
        return StepLog(self._history_file(STEPS))

    def journal(self, cases: Iterable[Case]) -> Journal:
        """The journal of a search over these cases."""
        return Journal(self._history_file(JOURNAL))

    def _history_file(self, kind: str) -> Path:
        return history_file(self._results_dir, self.machine.name, self._environment.name, kind)
