"""`opwatch bisect` between two environments: it names the package, and then its release."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ..builds.configured import AnyTarget
from ..builds.contents import Contents
from ..builds.environments.mixtures import PYTHON, MixtureEnvironment, Mixtures
from ..builds.histories.routes import Route
from ..builds.targets import InterpreterTarget
from ..labs.protocol import Sides
from ..model.case import Case
from ..model.comparison import Plan
from ..model.explanation import FunctionTime
from ..model.selection import Selection
from ..model.steps import Doubt, SearchReport, Step, StepKind, WhyNotMeasured
from ..own_work.distributions import distribution_of
from ..own_work.lab import WorkLab
from ..report.reproduce import bisect_from_source
from ..search.packages import Culprit, Mixture, PackageSearch
from ..search.positions.questions import Outcomes, changed, doubts_at_ends, has_run
from ..search.range_search import Search
from ..search.source_ranges import CommandFor, with_source_ranges
from ..system.console import say
from ..system.errors import BuildError, OpwatchError, OutOfTime
from ..system.text import counted, first_few

_ABSENT, _NAMES_SHOWN = "absent", 6
# The parts of a change are judged by this root of the whole, but by no more than the second factor. Beside a slowdown
# of twenty times, deciding on each further 3% would take longer than all the rest.
_ROOT_OF_WHOLE, _COARSEST_FACTOR = 10, 1.1
_WEIGHT_OF_TIME = 0.1
_PASSED_OVER = (WhyNotMeasured.NO_BUILD, WhyNotMeasured.FAILS)


class EnvironmentSearch:
    """The work has been tried on the sides."""

    def __init__(self, lab: WorkLab, sides: Sides, plan: Plan, options: Sequence[str]) -> None:
        self._lab, self._sides, self._plan, self._options = lab, sides, plan, options
        old, new = lab.contents_of(sides)
        places = (side.pip for side in reversed(sides) if isinstance(side, InterpreterTarget))
        self._mixtures = Mixtures(lab.project, old, new, lab.loaded_packages(sides), next(filter(None, places), None))
        self._cases: dict[str, Case] = {}
        self.report = SearchReport(steps=(), builds=0, finished=True)
        # Set if Ctrl-C or a signal ended the search.
        self.interrupt: KeyboardInterrupt | None = None

    def run(self, selection: Selection) -> SearchReport:
        try:
            ends = self._compare(self._sides, selection)
        except OutOfTime:
            raise OpwatchError("The time budget ran out before the two ends were compared.") from None
        base, head = (side.label for side in self._sides)
        doubts = tuple(Doubt(after=base, commit=head, case=one) for one in doubts_at_ends(ends).values())
        self._note(ends=tuple(ends.values()), undecided=doubts)
        self._plan = replace(self._plan, factor=_factor_for_parts(changed(ends), self._plan.factor))
        search = PackageSearch(self._compare_mixtures, self._mixtures.completed, changed(ends))
        try:
            for culprit in search.culprits(*self._suspects(ends)) if changed(ends) else ():
                self._narrow(culprit)
        except OutOfTime:
            self._note(finished=False)
        except KeyboardInterrupt as interrupt:
            self.interrupt = interrupt
            self._note(finished=False, interrupted=True)
        if search.unexplained and self.report.finished:
            self._note_unexplained(search.unexplained)
        return self.report.model_copy(update={"builds": self._mixtures.count, "revisions": None})

    def _note(self, **found: object) -> None:
        self.report = self.report.followed_by(
            SearchReport.model_validate({"steps": (), "builds": 0, "finished": True} | found)
        )

    def _note_unexplained(self, outcomes: Outcomes) -> None:
        base, head = (side.label for side in self._sides)
        what = "The rest of the change" if self.report.steps else "The change"
        self._note(
            undecided=tuple(Doubt(after=base, commit=head, case=one) for one in outcomes.values()),
            omissions=(
                f"{what} was not pinned to a package. If no mixture failed above, look for a file that was edited "
                "in place, a variable that the interpreter sets, or another build of the same Python.",
            ),
        )

    def _profile(self, ends: Outcomes) -> Sequence[FunctionTime]:
        """That of the timing that changed most. A first call can't be profiled, but it runs the same packages."""
        timings = [one for one in ends.values() if self._cases[one.name].is_timing and has_run(one)]
        if (largest := max(timings, key=lambda one: (one.verdict.is_change, abs(one.size)), default=None)) is None:
            return ()
        try:
            return self._lab.explain(self._sides, self._cases[largest.name]).functions
        except OpwatchError as error:
            say(f"{error}\nThe packages that it imports are tried first.")
            return ()

    def _suspects(self, ends: Outcomes) -> tuple[list[str], list[str]]:
        """The packages that the work loads, with those first in which its time goes and changes. Then the others."""
        mixtures, imports = self._mixtures, self._lab.code.imports
        seconds = defaultdict[str, float](float)
        for one in self._profile(ends):
            # A profile is too rough to show a small change, so where the time goes counts too.
            weight = abs(one.added_seconds) + _WEIGHT_OF_TIME * one.base_seconds
            seconds[one.package] += weight

        def suspicion(name: str) -> tuple[float, bool]:
            installed = (side.packages[name] for side in (mixtures.old, mixtures.new) if name in side.packages)
            modules = {module for one in installed for module in one.modules}
            return sum(seconds[module] for module in modules), not imports.isdisjoint(modules)

        loaded = sorted((name for name in mixtures.differing if name in mixtures.loaded), key=suspicion, reverse=True)
        loaded += [PYTHON] * (PYTHON in mixtures.differing)
        count = counted(len(mixtures.differing), "package")
        say(f"The sides differ in {count}, and it loads {_some(loaded) or 'none of them'}.")
        return loaded, [name for name in mixtures.differing if name not in loaded]

    def _compare_mixtures(self, old: Mixture, new: Mixture | None, names: Collection[str]) -> Outcomes:
        started = self._lab.now()
        try:
            sides = self._target(old), self._target(new)
        except BuildError as error:
            say(f"{error}\nStepping around that mixture.")
            return {}
        finally:
            self._plan = replace(self._plan, deadline=self._plan.deadline + self._lab.now() - started)
        outcomes = self._compare(sides, Selection.of(names))
        if new is None:
            self.report = self.report.model_copy(update={"rest": tuple(outcomes.values())})
        return outcomes

    def _target(self, mixture: Mixture | None) -> AnyTarget:
        base, head = self._sides
        if not mixture:
            return head if mixture is None else base
        label = f"{base.label} with the new {_some(sorted(mixture))}"
        return InterpreterTarget(self._mixtures.python_with(mixture), made_from=label)

    def _compare(self, sides: Sides, selection: Selection) -> Outcomes:
        say(f"Comparing {sides[0].label} and {sides[1].label}")
        findings = self._lab.compare(sides, selection, self._plan).findings
        if any(one.ran_out_of_time for one in findings):
            raise OutOfTime
        self._cases |= {one.case.name: one.case for one in findings}
        return {one.case.name: one.outcome() for one in findings}

    def _narrow(self, culprit: Culprit) -> None:
        name, *others = culprit.packages
        mixtures = self._mixtures
        old, new = (version or _ABSENT for version in mixtures.versions_of(name))
        say(f"Found {_some(culprit.packages)}")
        moved = sorted(mixtures.completed([*culprit.context, *culprit.packages]) - culprit.context - {name})
        also = {"also_changed": tuple(map(self._change_of, moved))}
        outcomes = (one.model_copy(update=also) for one in culprit.outcomes.values())
        whole = Step.of(StepKind.RANGE, old, new, self._change_of(name), outcomes)
        about = {"package": name, "together_with": culprit.partners}
        found = SearchReport(steps=(whole,), builds=0, finished=True)
        try:
            if not others and PYTHON not in (name, *moved) and _ABSENT not in (old, new):
                found = self._search_releases(name, old, new, culprit)
        except OpwatchError as error:
            say(f"The releases of {name} can't be searched: {error}")
        finally:
            # Only a release that had to be passed over leaves the answer less exact.
            gaps = tuple(one for one in found.not_measured if one.reason in _PASSED_OVER)
            steps = tuple(step.model_copy(update=about) for step in found.steps or (whole,))
            self.report = self.report.followed_by(found.model_copy(update={"steps": steps, "not_measured": gaps}))
        if self.interrupt:
            raise self.interrupt
        if not found.finished:
            raise OutOfTime

    def _change_of(self, name: str) -> str:
        old, new = self._mixtures.versions_of(name)
        return f"{name} {old or _ABSENT} to {new or _ABSENT}"

    def _search_releases(self, name: str, old: str, new: str, culprit: Culprit) -> SearchReport:
        mixtures = self._mixtures
        if old == new:
            raise OpwatchError(f"both sides have {old}, built in different ways.")
        if any(side.packages[name].origin for side in (mixtures.old, mixtures.new)):
            raise OpwatchError("it is editable, or not from an index. Search its commits with --package and --repo.")
        lab = self._lab.with_releases_of(name, MixtureEnvironment(mixtures, culprit.context, name), mixtures.pip)
        history = lab.history
        first, last = (history.resolve(version.partition("+")[0]) for version in (old, new))
        is_upgrade = history.is_ancestor(first, last)
        between = history.in_range("..".join(map(history.name, (first, last) if is_upgrade else (last, first))))
        between = between[::-1] if is_upgrade else between
        route = Route.straight([first, *(one for one in between if one not in (first, last)), last])
        search = Search(lab, route, [self._cases[one] for one in culprit.outcomes], self._plan)
        search.narrowing.add(*route.ends, culprit.outcomes)
        with search.stage():
            search.narrowing.run()
        report = search.report(culprit.outcomes.values())
        report = with_source_ranges(lab, search, report, partial(self._command_for, lab, name, culprit.context))
        self.interrupt, self._plan = search.interrupt, replace(self._plan, deadline=search.deadline)
        return report

    def _command_for(self, lab: WorkLab, culprit: str, context: Mixture, step: Step) -> CommandFor:
        """A search of the step's commits holds what else the work needs, unless either release had to move it."""
        mixtures, moved = self._mixtures, self._mixtures.completed([*context, culprit]) - context
        imported = map(distribution_of, self._lab.code.required_imports())
        held = {*imported, *context, *mixtures.loaded_unasked(context)} - {*moved, PYTHON}
        versions = {name: mixtures.versions_of(name)[name in context] for name in sorted(held)}
        for release in step.ends:
            installed = Contents.of(lab.environment.build(lab.history, lab.history.resolve(release))).packages
            versions = {
                name: one for name, one in versions.items() if name in installed and installed[name].version == one
            }
        options = [word for name, version in versions.items() for word in ("--with", f"{name}=={version}")]
        return partial(bisect_from_source, lab.project, [*self._options, *options])


def _factor_for_parts(totals: Outcomes, asked: float) -> float:
    smallest = min((abs(one.size) for one in totals.values() if one.ratio), default=0.0)
    return max(asked, min(math.exp(smallest / _ROOT_OF_WHOLE), _COARSEST_FACTOR))


def _some(names: Sequence[str]) -> str:
    return ", ".join(first_few(names, _NAMES_SHOWN))
