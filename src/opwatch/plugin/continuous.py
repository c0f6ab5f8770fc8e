"""Turns the arguments of `asv continuous` into a call of the paired engine."""

import argparse
import contextlib
import sys

from ..builds.histories.protocol import History
from ..commands.continuous import Display, continuous
from ..labs.local import LocalLab
from ..measure.options import WorkerOptions
from ..project.project import Project
from ..report.comparison.asv_lines import CHECK_FAILED
from ..results.revision import SampleOptions
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .selection import selection_from

_SAMPLING_ATTRIBUTES = ("repeat", "rounds", "warmup_time", "sample_time")


def run_continuous(project: Project, history: History, args: argparse.Namespace) -> ExitCode:
    try:
        return _run(project, history, args)
    except Exception:
        # The error itself goes to standard error, which a CI script that searches the log may not read.
        with contextlib.suppress(OSError):
            show(CHECK_FAILED)
        raise


def _run(project: Project, history: History, args: argparse.Namespace) -> ExitCode:
    if not args.factor > 1:
        raise OpwatchError(f"--factor must be above 1, not {args.factor}.")
    for flag in _flags_that_do_not_apply(args):
        say(f"{flag} does not apply to the paired engine, and is ignored.")
    options = WorkerOptions.of(project, args.launch_method, args.attribute)
    # asv records samples here by default. For us that takes a run of each side alone, so it has to be asked for.
    asks_for_samples = args.append_samples or "--record-samples" in sys.argv
    return continuous(
        LocalLab(project, history, options=options, machine_name=args.machine),
        args.base,
        args.branch,
        selection_from(args.bench),
        args.factor,
        Display(args.only_changed, args.sort == "name", args.show_stderr),
        SampleOptions(record=asks_for_samples, append=args.append_samples),
        args.env_spec or (),
    )


def _flags_that_do_not_apply(args: argparse.Namespace) -> list[str]:
    given = {
        "--quick": args.quick,
        "--no-stats": not args.use_stats,
        "--split": args.split,
        "--interleave-rounds": args.interleave_rounds is True,
        "--no-interleave-rounds": args.interleave_rounds is False,
        **{f"--attribute {name}": name in (args.attribute or {}) for name in _SAMPLING_ATTRIBUTES},
    }
    return [flag for flag, is_given in given.items() if is_given]
