"""A seeded generator of small asv projects, whose second commit has gross changes planted in it."""

import random
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

# The values of the matrix's variable, in a project that has a matrix.
MODES = ("a", "b")


@dataclass(frozen=True)
class Kind:
    """One sort of benchmark. It has a module of its own, which reads the library's constant as `K`."""

    code: str
    # Pairs of values for `K`: the base's, and one that is plainly worse.
    changes: Sequence[tuple[object, object]]
    # Whether the worse value makes the benchmark fail. Stock asv then exits with 2, and prints no table.
    fails: bool = False


_DELAYS = ((0.001, 0.006), (0.002, 0.02), (0.03, 0.15))
_COUNTS = ((3, 50), (0, 50), (-300, -100), (-2, 0), (-5, 5), (1e-12, 1e-9), (10**15, 10**17), (False, True))
_BREAKS = ((False, True),)

KINDS = {
    "time": Kind("def time_it(): time.sleep(K)", _DELAYS),
    "tiny_time": Kind("def time_it(): sum(range(K))", ((1, 200), (100, 2000))),
    "cpu_timer": Kind("def time_it(): sum(range(K))\ntime_it.timer = time.process_time", ((1000, 20000),)),
    "fixed_number": Kind("def time_it(): time.sleep(K)\ntime_it.number = 3", _DELAYS[:2]),
    "occasional_cost": Kind(
        """
        calls = itertools.count(1)
        def time_it():
            if next(calls) % K == 0: time.sleep(0.002)
        """,
        ((400, 20), (50, 5)),
    ),
    "first_call": Kind(
        """
        @functools.cache
        def compile_once(): time.sleep(K)
        def time_it(): compile_once()
        time_it.number, time_it.repeat, time_it.warmup_time = 1, 1, 0
        """,
        ((0.02, 0.2),),
    ),
    "consumed_setup": Kind(
        """
        class Suite:
            def setup(self): self.queue = [K]
            def time_it(self): time.sleep(self.queue.pop())
        """,
        _DELAYS[:2],
    ),
    "timeraw": Kind("def timeraw_it(): return f'time.sleep(library.{NAME})', 'import library, time'", ((0.005, 0.1),)),
    "mem": Kind("def mem_it(): return [0] * K", ((0, 1000), (1000, 9000))),
    "peakmem": Kind("def peakmem_it(): b'x' * K", ((1, 200_000_000), (50_000_000, 400_000_000))),
    "peakmem_in_setup": Kind("def setup(): b'x' * K\ndef peakmem_it(): pass", ((1, 200_000_000),)),
    "track": Kind("def track_it(): return K\ntrack_it.unit = 'objects'", _COUNTS),
    "track_params": Kind(
        """
        def track_it(size, label): return K if (size, label) == (2, 'a, b') else 7
        track_it.params = [[1, 2], ['a, b', None]]
        """,
        _COUNTS,
    ),
    "time_params": Kind(
        """
        class Suite:
            params = [1, 2, 3]
            def setup(self, n):
                if n == 1: raise NotImplementedError
            def time_it(self, n): time.sleep(K if n == 3 else 0.001)
        """,
        _DELAYS[:2],
    ),
    "equal_params": Kind(
        """
        class Input:
            def __init__(self, value): self.value = value
        def track_it(one): return one.value
        track_it.params = [Input(1), Input(K)]
        """,
        _COUNTS[:2],
    ),
    "setup_cache": Kind("def setup_cache(): return K\ndef time_it(delay): time.sleep(delay)", _DELAYS[:2]),
    "cached_file": Kind(
        """
        def setup_cache(): pathlib.Path('data').write_text('x' * K)
        def track_it(): return os.path.getsize('data')
        """,
        _COUNTS[:2],
    ),
    "matrix": Kind("def track_it(): return K if os.environ['MODE'] == 'b' else 1", _COUNTS),
    "matrix_time": Kind("def time_it(): time.sleep(K if os.environ['MODE'] == 'b' else 0.001)", _DELAYS[:2]),
    "counts_cores": Kind("def time_it(): time.sleep(0.04 / min(K, len(os.sched_getaffinity(0))))", ((2, 1),)),
    "threads": Kind(
        """
        from concurrent.futures import ThreadPoolExecutor
        blocks, pool = [bytes(8_000_000)] * 4, ThreadPoolExecutor(K)
        def time_it(): list(pool.map(hashlib.sha512, blocks))
        """,
        ((4, 1),),
    ),
    "child_process": Kind("def time_it(): subprocess.run(['sleep', str(K)], check=True)", ((0.005, 0.1),)),
    "raises": Kind("def time_it(): assert not K", _BREAKS, fails=True),
    "crashes": Kind("def track_it(): return os._exit(1) if K else 1", _BREAKS, fails=True),
    "hangs": Kind("def time_it(): time.sleep(K)\ntime_it.timeout = 10", ((0.001, 600),), fails=True),
    "setup_raises": Kind("def setup(): assert not K\ndef mem_it(): return [1]", _BREAKS, fails=True),
    "teardown_raises": Kind("def teardown(): assert not K\ndef track_it(): return 1", _BREAKS, fails=True),
    "cache_raises": Kind("def setup_cache(): assert not K\ndef track_it(): return 1", _BREAKS, fails=True),
    "not_implemented": Kind("def time_it():\n    if K: raise NotImplementedError", _BREAKS, fails=True),
    "always_fails": Kind("def time_it(): assert not K", ((True, True),), fails=True),
    "skip_to_failure": Kind(
        "def setup(): raise (ValueError if K else NotImplementedError)\ndef time_it(): pass", _BREAKS, fails=True
    ),
}
_PREAMBLE = "import functools, hashlib, itertools, os, pathlib, subprocess, time\nimport library\n"


@dataclass(frozen=True)
class Planted:
    """One benchmark module, named after its kind."""

    kind: str
    base: object
    head: object
    is_worse: bool

    @property
    def fails(self) -> bool:
        return self.is_worse and KINDS[self.kind].fails

    @property
    def module(self) -> str:
        code = textwrap.dedent(KINDS[self.kind].code)
        return f"{_PREAMBLE}NAME = {self.kind!r}\nK = getattr(library, NAME)\n{code}\n"


def generate(seed: int, size: int, kinds: Sequence[str] = ()) -> list[Planted]:
    """Most benchmarks get worse, and the others stay as they are. Consecutive seeds go through all the kinds."""
    pool = list(kinds or KINDS)
    random.Random(0).shuffle(pool)
    chance = random.Random(seed)
    planted = []
    for position in range(min(size, len(pool))):
        kind = pool[(seed * size + position) % len(pool)]
        base, worse = chance.choice(KINDS[kind].changes)
        is_worse = base == worse or chance.random() < 0.85
        planted.append(Planted(kind, base, worse if is_worse else base, is_worse))
    return planted


def has_matrix(planted: Sequence[Planted]) -> bool:
    return any("MODE" in KINDS[one.kind].code for one in planted)


def library_source(planted: Sequence[Planted], at_head: bool) -> str:
    return "".join(f"{one.kind} = {one.head if at_head else one.base!r}\n" for one in planted)
