"""Looks for things on this machine that make timings vary."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

_BUSY_PERCENT = 20
_CPU_FOLDER = Path("/sys/devices/system/cpu")
_TURBO_SWITCHES = {"intel_pstate/no_turbo": "1", "cpufreq/boost": "0"}


class NoiseSource(NamedTuple):
    finding: str
    advice: str


def noise_sources() -> Iterator[NoiseSource]:
    if (busy := psutil.cpu_percent(interval=0.5)) > _BUSY_PERCENT:
        advice = "Stop them. `opwatch compare` tolerates load, but `asv run` stores the slowed timings."
        yield NoiseSource(f"other programs use {busy:.0f}% of the CPUs", advice)
    if (governor := _kernel_setting("cpu0/cpufreq/scaling_governor")) not in (None, "performance"):
        advice = "Run `sudo cpupower frequency-set --governor performance`."
        yield NoiseSource(f"the CPU's frequency governor is '{governor}'", advice)
    for switch, off in _TURBO_SWITCHES.items():
        if _kernel_setting(switch) not in (None, off):
            advice = f"Turn it off for steadier history: write {off} to {_CPU_FOLDER / switch}."
            yield NoiseSource("turbo boost is on", advice)
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    if battery and battery.power_plugged is False:
        yield NoiseSource("running on battery", "Plug it in.")


def loop_time_spread() -> float:
    """Time a fixed loop 100 times. Returns the range of the middle 80% of the times, as a share of their median."""
    seconds = []
    for _ in range(100):
        started = time.perf_counter()
        sum(range(300_000))
        seconds.append(time.perf_counter() - started)
    deciles = statistics.quantiles(seconds, n=10)
    return (deciles[-1] - deciles[0]) / deciles[4]


def _kernel_setting(name: str) -> str | None:
    path = _CPU_FOLDER / name
    return path.read_text().strip() if path.exists() else None
