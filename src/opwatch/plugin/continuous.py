"""`asv continuous` on the paired engine."""

import argparse
from functools import partial
from typing import Any

from ..builds.sides import Builder, Side, revision
from ..cases import Selection
from ..check import GOT_BROKEN, GOT_SLOWER, Comparison, check
from ..console import say
from ..errors import COULD_NOT_MEASURE, OpwatchError
from ..measure.paired import Plan
from ..measure.runner import RunOptions
from ..project import Project
from ..record import Recording, record_comparison
from ..report.comparison import as_json, terminal
from ..search.explain import explain_worst, top_lines
from ..store import Sheet

_SAMPLING_ATTRIBUTES = ("repeat", "rounds", "warmup_time", "sample_time")


def continuous(project: Project, args: argparse.Namespace) -> int:
    if not args.factor > 1:
        raise OpwatchError(f"--factor must be above 1, not {args.factor}.")
    for flag in _flags_that_do_not_apply(args):
        say(f"{flag} does not apply to the paired engine, and is ignored.")
    if args.config:
        project.arguments += ["--config", args.config]
    selection = Selection.from_environment(args.bench)
    options = RunOptions.of(project.conf, args.launch_method, args.attribute)
    project.history.pull()
    head = revision(project, args.branch or project.conf.branches[0])
    base = revision(project, args.base or f"{head.commit}^")
    host = project.machine(args.machine)
    codes = set()
    for environment in project.environments(args.env_spec):
        builder = Builder(project, environment)
        builds = builder.side(base), builder.side(head)
        plan = Plan(args.factor, project.settings.deadline(), solo_levels=True)
        comparison = check(*builds, selection, options, plan)
        explain_worst(comparison, partial(top_lines, builds, options, project.package), plan.deadline)
        command = [
            "opwatch",
            "compare",
            base.argument,
            head.argument,
            *project.arguments,
            "--factor",
            f"{args.factor:g}",
        ]
        print(terminal(as_json(comparison, command), args.only_changed, by_name=args.sort == "name"), flush=True)
        for finding in comparison.findings:
            if args.show_stderr and finding.trouble and finding.trouble.ended.detail:
                say(f"{finding.case.name}:\n{finding.trouble.ended.detail}")
        _store(project, host, environment, (base, head), comparison, args)
        codes.add(comparison.exit_code)
    return next(code for code in (GOT_BROKEN, GOT_SLOWER, COULD_NOT_MEASURE, 0) if code in codes)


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


def _store(
    project: Project,
    host: Any,
    environment: Any,
    sides: tuple[Side, Side],
    comparison: Comparison,
    args: argparse.Namespace,
) -> None:
    host.save(project.conf.results_dir)
    comparison.suite.save(project.conf)
    sheets = {
        side.commit: Sheet.open(
            project.results_dir, host, environment, side.commit, project.history.get_date(side.commit)
        )
        for side in sides
        if side.commit
    }
    base, head = (sheets[str(side.commit)] for side in sides)
    record_comparison(
        base,
        head,
        comparison,
        Recording(record_samples=args.record_samples or args.append_samples, append_samples=args.append_samples),
    )
