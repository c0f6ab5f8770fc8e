"""Weighs the change of each operator by how often a function calls it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..contract.own_work import RecordedCall
from ..model.comparison import Finding
from ..model.verdict import Outcome, Side, Verdict
from ..model.work_report import OperatorChange, OperatorShares

# An operator matters if this many like it would move the whole function by its factor.
_OPERATORS_THAT_ADD_UP = 10
_LARGEST_FACTOR = 1.5


@dataclass(frozen=True)
class Counterparts:
    """One call as each side makes it. A side that does not make it has None."""

    base: RecordedCall | None
    head: RecordedCall | None

    @property
    def any(self) -> RecordedCall:
        call = self.head or self.base
        assert call is not None
        return call

    @property
    def only_side(self) -> Side | None:
        return None if self.base and self.head else Side.BASE if self.base else Side.HEAD

    @property
    def seconds(self) -> float:
        return max([1e-9, *(call.seconds for call in (self.base, self.head) if call)])


@dataclass(frozen=True)
class Timing:
    """Of one call."""

    base_seconds: float | None
    head_seconds: float | None
    factor: float
    verdict: Verdict = Verdict.SAME
    interval: tuple[float, float] | None = None
    reason: str | None = None
    # The base's time in its quickest round, over that in its median round.
    at_best: float = 1.0

    @classmethod
    def of(cls, finding: Finding) -> "Timing":
        one = finding.outcome()
        at_best = min(finding.base_values) / one.base_value if one.base_value else 1.0
        return cls(one.base_value, one.head_value, one.factor, one.verdict, one.interval, one.reason, at_best)


def match_calls(base: Sequence[RecordedCall], head: Sequence[RecordedCall]) -> list[Counterparts]:
    """Equal calls match first. The rest match if they differ only in strides or keywords, as when an API changes."""
    in_head = {call.label: call for call in head}
    matched = [Counterparts(call, in_head.pop(call.label)) for call in base if call.label in in_head]
    taken, alike = {one.base for one in matched}, defaultdict(list)
    for call in in_head.values():
        alike[call.name, call.pass_, call.shapes, call.dtypes].append(call)
    for call in (call for call in base if call not in taken):
        others = alike[call.name, call.pass_, call.shapes, call.dtypes]
        matched.append(Counterparts(call, others.pop(0) if others else None))
    return matched + [Counterparts(None, call) for calls in alike.values() for call in calls]


def factor_for(share: float, factor: float) -> float:
    """An operator with a small share of the time must change more to matter, so it needs fewer rounds."""
    return max(factor, min(1 + (factor - 1) / (_OPERATORS_THAT_ADD_UP * share), _LARGEST_FACTOR))


def change_of(calls: Counterparts, timing: Timing, whole: Outcome) -> OperatorChange:
    base_calls, head_calls = (call.calls if call else 0 for call in (calls.base, calls.head))
    verdict, added = timing.verdict, 0.0
    if timing.base_seconds is None or timing.head_seconds is None:
        verdict = Verdict.SKIPPED if verdict == Verdict.SAME else verdict
    else:
        before, after = base_calls * timing.base_seconds, head_calls * timing.head_seconds
        added = after - before
        if base_calls != head_calls:
            least = (whole.factor - 1) / _OPERATORS_THAT_ADD_UP * (whole.base_value or 0)
            has_changed = abs(added) > max(least, (timing.factor - 1) * min(before, after))
            verdict = Verdict.SAME if not has_changed else Verdict.SLOWER if added > 0 else Verdict.FASTER
    return OperatorChange(
        **{key: getattr(calls.any, key) for key in ("name", "shapes", "dtypes", "pass_", "calls")},
        base_calls=base_calls,
        head_calls=head_calls,
        added_seconds=added,
        verdict=verdict,
        base_seconds=timing.base_seconds if base_calls else None,
        head_seconds=timing.head_seconds if head_calls else None,
        interval=timing.interval,
        factor=timing.factor,
        reason=timing.reason,
    )


def shares_of(timings: Mapping[Counterparts, Timing], whole: Timing, left_out: Mapping[str, str]) -> OperatorShares:
    """The function and its replays are timed a minute apart. Their quickest rounds are the least affected by that."""
    assert whole.base_seconds and whole.head_seconds
    base = sum(one.base.calls * (t.base_seconds or 0) * t.at_best for one, t in timings.items() if one.base)
    head = sum(one.head.calls * (t.head_seconds or 0) * t.at_best for one, t in timings.items() if one.head)
    before, after = whole.base_seconds * whole.at_best, whole.head_seconds * whole.at_best
    return OperatorShares(
        replayed_share=(base / before, head / after),
        explained_share=(head - base) / (after - before) if whole.verdict.is_change else None,
        added_seconds=whole.head_seconds - whole.base_seconds,
        left_out=dict(left_out),
    )
