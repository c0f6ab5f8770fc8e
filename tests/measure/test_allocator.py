"""The allocator's settings steady the timings of operators, and hide no slowdown."""

import json
import platform
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from chainer_repository import ROOT
from support import host_build

from opwatch.contract.facts import Tier
from opwatch.measure.comparison import compare
from opwatch.measure.options import WorkerOptions
from opwatch.measure.page_faults import start_returning_memory
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.comparison import Plan
from opwatch.model.selection import Selection

pytestmark = [pytest.mark.real, pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")]

NOTING_SETTINGS = """
import ctypes, functools, json, os
from ._harness import SMOKE, Case, Operator

@functools.cache
def note(who):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    end = libc.sbrk(0)
    libc.malloc(31 << 20)
    settings = [libc.sbrk(0) != end, "OPWATCH_ALIGN" in os.environ, "GLIBC_TUNABLES" in os.environ]
    with open(os.environ["LOG"], "a") as stream:
        stream.write(json.dumps([who, *settings]) + "\\n")

class Negate(Operator):
    cases = [Case((8,), tier=SMOKE)]
    reference = lambda x: -x
    def xp(xp, x):
        note("operator")
        return -x

def track_plain():
    note("plain")
    return 1
"""


def test_a_plain_benchmark_among_operators_is_compared_with_the_allocator_of_plain_python(workspace, tmp_path):
    workspace.write("mine.py", NOTING_SETTINGS)
    build = host_build("numpy", LOG=str(tmp_path / "log"), GLIBC_TUNABLES=None)
    with WorkerPair.of(build, build, WorkerOptions(workspace.folder / "benchmarks", only_modules=("mine",))) as pair:
        compare(pair, Selection((r"Negate\.time_forward", "track_plain"), Tier.SMOKE), Plan(3))
    noted = {tuple(json.loads(line)) for line in (tmp_path / "log").read_text().splitlines()}
    assert noted == {("operator", True, True, True), ("plain", False, False, False)}


SCRATCH = """
import os
import numpy as np
from ._harness import SMOKE, Case, Operator

SIZE = 1 << 18
KEPT = np.ones((12, SIZE))
WAYS = {
    "reused": lambda: list(KEPT),
    "twelve new": lambda: [np.empty(SIZE) for _ in range(12)],
    "one at a time": lambda: (np.empty(SIZE) for _ in range(12)),
    "one new": lambda: list(np.empty((12, SIZE))),
}

class LargeBlock(Operator):
    cases = [Case((8,), tier=SMOKE)]
    reference = lambda x: -x
    def xp(xp, x):
        np.empty(30 << 20, "uint8")
        return -x

class Scratch(LargeBlock):
    def xp(xp, x):
        for array in WAYS[os.environ["WAY"]]():
            array.fill(1)
        return -x
"""


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        ("reused", "twelve new", "slower"),
        pytest.param("twelve new", "reused", "faster", marks=pytest.mark.slow),
        pytest.param("one at a time", "twelve new", "slower", marks=pytest.mark.slow),
        pytest.param("reused", "one new", "same", marks=pytest.mark.slow),
        pytest.param("twelve new", "twelve new", "same", marks=pytest.mark.slow),
    ],
)
def test_an_operator_pays_for_the_page_faults_that_it_has_under_plain_python(workspace, base, head, verdict):
    workspace.write("mine.py", SCRATCH)
    builds = (host_build("numpy", WAY=way) for way in (base, head))
    with WorkerPair.of(*builds, WorkerOptions(workspace.folder / "benchmarks", only_modules=("mine",))) as pair:
        findings = compare(pair, Selection((r"mine\..*time_forward",), Tier.SMOKE), Plan(1.5)).findings
    assert {one.case.operator: one.verdict for one in findings} == {"large_block": "same", "scratch": verdict}


@pytest.mark.parametrize(("live", "is_timed_again"), [((2.4, 1.7), False), ((2, 4), True), ((None, None), True)])
def test_a_heap_that_differs_only_by_its_gaps_is_not_timed_again(live, is_timed_again):
    """The sizes, in MiB, are those of PyTorch's pad_sequence in two processes of one build."""
    workers = [
        SimpleNamespace(
            held_bytes=partial(int, held * 2**20),
            live_bytes=lambda own=own: own and int(own * 2**20),
            allocated_bytes=lambda: 18 << 20,
            return_memory=bool,
        )
        for held, own in zip((1.9, 4.2), live, strict=True)
    ]
    assert start_returning_memory(workers) == is_timed_again


FAULTS_OF_A_CALL = """
import contextlib, os, resource, sys

def call():
    size = int(sys.argv[1])
    blocks = [None] * (20_000_000 // size)
    for position in range(len(blocks)):
        blocks[position] = b"x" * size

with contextlib.ExitStack() as stack:
    if "GLIBC_TUNABLES" in os.environ:
        from benchmarks._frameworks import allocator
        stack.enter_context(allocator.as_in_new_program(call, allocator.held_bytes(call)))
    call(), call()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    call()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before > 1000)
"""


@pytest.mark.parametrize(("block_bytes", "has_faults"), [(900, "False"), (2000, "True"), (100_000, "True")])
def test_blocks_are_given_back_only_if_plain_python_gives_them_back(block_bytes, has_faults):
    def faults(**variables):
        command = [sys.executable, "-c", FAULTS_OF_A_CALL, str(block_bytes)]
        return subprocess.check_output(command, cwd=ROOT, env=variables, text=True).strip()

    assert (faults(), faults(GLIBC_TUNABLES="glibc.malloc.tcache_count=0")) == (has_faults, has_faults)
