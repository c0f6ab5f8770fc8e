"""Tries a user's own work on both sides before it is timed, and compares what they compute."""

import re
import shutil
import textwrap
from dataclasses import dataclass, field

from ..builds.configured import AnyTarget, without_settings
from ..builds.targets import InterpreterTarget
from ..contract.messages import Status
from ..contract.own_work import Protection, State, Trial
from ..labs.protocol import Sides
from ..model.measurement import CaseFailed, Failure
from ..model.verdict import Side
from ..model.work_report import ResultCheck, WorkFacts
from ..system.console import say
from ..system.errors import OpwatchError, OutOfTime
from ..system.text import one_line
from .lab import WorkLab
from .outputs import Output, check_results
from .protection import protection_for

# How the kernel, SQLite and PyTorch put it. An overlay gives the second for a file of another user or group.
_REFUSED_WRITE = {
    Protection.OVERLAY: re.compile("Read-only file system|Value too large for defined|resource busy|readonly database"),
    Protection.LANDLOCK: re.compile("Permission denied|readonly database|unable to open|be opened"),
}


class _BudgetSpent(OpwatchError):
    pass


@dataclass(frozen=True)
class Trials:
    facts: WorkFacts
    failures: dict[Side, Failure] = field(default_factory=dict)


def try_sides(lab: WorkLab, sides: Sides, deadline: float) -> Trials:
    """If the base hangs, the head is not tried."""
    work = lab.work
    if work.packages and any(map(_is_environment, sides)):
        raise OpwatchError("--with adds nothing to an environment of yours. Install the package there, or list it.")
    facts = WorkFacts(title=work.title, is_whole_script=work.is_whole_script, is_suite=work.harness is not None)
    ran: list[tuple[Trial, dict[str, Output]]] = []
    failures: dict[Side, Failure] = {}
    for side in Side:
        say(f"Trying {one_line(work.title)} on the {side.label}, {sides[side].label}")
        try:
            ran.append(_try_with_downloads(lab, sides, side, deadline))
        except _BudgetSpent as error:
            hint = f" On the base, one took {ran[0][0].seconds:.3g} s." if ran else ""
            raise OpwatchError(f"{error}{hint}") from None
        except CaseFailed as error:
            failures[side] = _with_advice(error.failure, sides[side], protection_for(work))
            if error.failure.status == Status.TIMEOUT:
                break
    if failures:
        return Trials(facts, failures)
    (base, base_results), (head, head_results) = ran
    found = {
        "results": _check(lab, sides, base_results, head_results, deadline),
        "restored": tuple(dict.fromkeys([*base.restored, *head.restored])),
        "state": next((state for state in State if state in (base.state, head.state)), None),
        "import_seconds": (base.import_seconds, head.import_seconds) if work.is_whole_script else None,
        "cycle": head.cycle,
        "calls_watched": min(base.calls_watched or 0, head.calls_watched or 0) or None,
        "doubts": lab.doubts,
    }
    return Trials(facts.model_copy(update=found))


def settings_of(lab: WorkLab, side: Side) -> list[str]:
    """Those that the user has given it, and any other variable that its trial had and the other side's did not."""
    own, others = (lab.trials[one].variables if len(lab.trials) == len(Side) else {} for one in (side, side.other))
    seen = [f"{name}={value}" for name, value in own.items() if others.get(name) != value]
    return list(dict.fromkeys([*lab.work.settings[side].descriptions, *seen]))


def failure_text(trials: Trials, sides: Sides) -> str:
    """With the end of what it printed, and its traceback."""
    failures = trials.failures
    are_alike = len(failures) == 2 and failures[Side.BASE].reason == failures[Side.HEAD].reason
    places = (
        {Side.HEAD: "both sides"}
        if are_alike
        else {side: f"the {side.label}, {sides[side].label}" for side in failures}
    )
    return "\n\n".join(
        f"{textwrap.indent(_printable(failures[side].detail), '  ')}\n"
        f"{trials.facts.title} fails on {place}: {_printable(failures[side].reason)}".lstrip("\n")
        for side, place in places.items()
    )


def _is_environment(target: AnyTarget) -> bool:
    return isinstance(without_settings(target), InterpreterTarget)


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text).rstrip()


def _try(lab: WorkLab, sides: Sides, side: Side, deadline: float) -> tuple[Trial, dict[str, Output]]:
    try:
        return lab.try_once(sides, side, deadline)
    except OutOfTime:
        raise _BudgetSpent(f"The time budget ran out before one run on {sides[side].label} had ended.") from None


def _try_with_downloads(lab: WorkLab, sides: Sides, side: Side, deadline: float) -> tuple[Trial, dict[str, Output]]:
    """A run that has downloaded something is unlike the later ones, so it is made again."""
    trial, results = _try(lab, sides, side, deadline)
    if not trial.downloaded:
        return trial, results
    say(f"Later runs will find what it has downloaded: {one_line(', '.join(trial.downloaded))}")
    try:
        return _try(lab, sides, side, deadline)
    except CaseFailed as error:
        shutil.rmtree(lab.downloads_folder)
        raise OpwatchError(
            f"With its downloads, but nothing else of its first run, it fails: {error}\n"
            "Run it once with Python, so that it has its data."
        ) from error


def _check(
    lab: WorkLab, sides: Sides, base: dict[str, Output], head: dict[str, Output], deadline: float
) -> ResultCheck:
    check, differing = check_results(base, head)
    if not differing:
        return check
    try:
        unrepeatable = check_results(base, _try(lab, sides, Side.BASE, deadline)[1])[1]
    except CaseFailed as error:
        raise OpwatchError(f"It ran once on {sides[Side.BASE].label}, and then failed: {error}") from error
    base, head = ({label: one for label, one in side.items() if label not in unrepeatable} for side in (base, head))
    return check_results(base, head)[0].model_copy(update={"unrepeatable": tuple(unrepeatable)})


def _with_advice(failure: Failure, target: AnyTarget, protection: Protection) -> Failure:
    advice = ""
    if failure.status == Status.TIMEOUT:
        advice = ". If it does not hang, give it longer with --timeout"
    elif re.match("ModuleNotFoundError|ImportError: No module", failure.reason) and not _is_environment(target):
        advice = ". To give both sides a further package, add --with NAME"
    elif protection in _REFUSED_WRITE and _REFUSED_WRITE[protection].search(failure.reason + failure.detail):
        advice = ". If that is a write, no private copy can be made there. --allow-writes lets it through"
    # A user's own work never skips.
    return Failure(Status.FAILED if failure.is_skip else failure.status, failure.reason + advice, failure.detail)
