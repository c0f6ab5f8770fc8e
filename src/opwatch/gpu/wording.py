"""How a GPU's rates and state are written in every report."""

from ..model.gpu import GpuConditions, Throughput
from ..model.verdict import Outcome
from ..system.text import counted, significant

# A kernel that only reads can beat a copy, but not by more.
_LARGEST_TRUE_SHARE = 1.25


def throughput_text(rates: Throughput) -> str:
    """The rate that comes nearer to its peak, since that is the one that limits the case."""
    share = f"{rates.share_of_peak:.0%} of the measured peak"
    if rates.share_of_peak > _LARGEST_TRUE_SHARE:
        share = "above the measured peak, so it does less work than is counted"
    flops, peak = rates.flop_per_s, rates.peak_flop_per_s
    if flops and peak and flops / peak >= rates.gb_per_s / rates.peak_gb_per_s:
        return f"{significant(flops / 1e12, 3)} TFLOP/s, {share}"
    return f"{rates.gb_per_s:{',.0f' if rates.gb_per_s >= 100 else '.3g'}} GB/s, {share}"


def gpu_notes(outcome: Outcome) -> list[str]:
    notes = [throughput_text(outcome.throughput)] if outcome.throughput else []
    if outcome.includes_launch_gaps:
        notes.append("includes gaps between launches: the call waits for the device, and there is no profiler")
    return notes


def conditions_text(seen: GpuConditions | None) -> str:
    if seen is None:
        return ""
    throttling = f"throttled by {', '.join(seen.throttling)}" if seen.throttling else "no throttling"
    parts = [
        _clock("SM", seen.sm_mhz) if seen.sm_mhz else "clocks unknown",
        seen.memory_mhz and _clock("memory", seen.memory_mhz),
        "throttling unknown" if seen.throttling is None else throttling,
        f"other processes: {'unknown' if seen.other_processes is None else seen.other_processes}",
        f"{counted(seen.discarded_rounds, 'round')} discarded",
    ]
    return "; ".join(filter(None, parts))


def _clock(name: str, span: tuple[int, int]) -> str:
    return f"{name} at {' to '.join(map(str, sorted(set(span))))} MHz"
