"""Which cases a change can reach, as real workers find it in two copies of a small library."""

import sys
from textwrap import dedent

import pytest

from opwatch.builds.build import Build
from opwatch.measure.comparison import match_cases
from opwatch.measure.options import WorkerOptions
from opwatch.measure.pair import RoundOptions
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.selection import Selection
from opwatch.model.verdict import Side

pytestmark = pytest.mark.real

LIBRARY = {
    "__init__.py": "from . import patches, high, low\nfrom . import quiet, listed\nfrom .work import *\n",
    "high.py": "from . import constants\nconstants.LEVEL = 2\n",
    "low.py": "from . import constants\nconstants.LEVEL = 1\n",
    "quiet.py": "__all__ = ['HEIGHT']\nHEIGHT = 9\n",
    "listed.py": "__all__ = []\nWIDTH = 9\n",
    "unlisted.py": "import os\n",
    "shapes.py": "WIDTH = 1\nfrom .listed import *\nfrom .unlisted import *\nfrom . import constants\nA = 1\nB = 2",
    "constants.py": "SIZE = 10\nTABLE = {'rounds': 1}\nAT_IMPORT = 3\nWIDTH = 9\nDEPTH = 4\n",
    "patches.py": "from . import work\n",
    "late.py": "LIMIT = 1\n",
    "data.txt": "1",
    "work.py": """
        import functools
        from . import constants, shapes
        from .constants import TABLE as OPTIONS

        def wrap(function):
            return function

        def plain():
            "Adds up."
            return sum(range(10))

        def unused():
            return 0

        def constant():
            return sum(range(constants.SIZE))

        def width():
            return shapes.WIDTH

        def depth():
            return "{0.DEPTH}".format(constants)

        def table():
            return OPTIONS["rounds"]

        def default(size=constants.SIZE + 1, step=1):
            return sum(range(0, size, step))

        @functools.lru_cache(maxsize=8)
        def decorated():
            return 1

        class Fast:
            def run(self):
                return 1

        class Slow:
            def run(self):
                return 2

        class Child(Fast):
            limit = 5

        def inherited():
            return Child().run()

        def attribute():
            return Child.limit

        def lazy():
            from . import late
            return late.LIMIT

        def prepare():
            return 1

        @functools.cache
        def _shared():
            return _expensive()

        def _expensive():
            return 1

        def first_user():
            return _shared()

        def second_user():
            return _shared()

        _calls = [0]
        def sometimes():
            _calls[0] += 1
            if _calls[0] % 3 == 0:
                _flush()

        def _flush():
            return 1
        """,
}
FUNCTIONS = ["plain", "constant", "table", "default", "decorated", "inherited", "attribute", "lazy", "sometimes"]
FUNCTIONS += ["first_user", "second_user", "width", "depth"]
BENCHMARKS = "import lib\n" + "".join(f"def time_{name}(): lib.{name}()\n" for name in FUNCTIONS)
BENCHMARKS += "class Prepared:\n  def setup(self): lib.prepare()\n  def track_setup(self): return 1\n"
OUT_OF_SIGHT = """
import multiprocessing, subprocess, sys, threading
import lib
def time_thread():
    thread = threading.Thread(target=lib.plain); thread.start(); thread.join()
def track_process():
    return subprocess.run([sys.executable, "-S", "-c", "import lib; lib.plain()"]).returncode
def timeraw_new_interpreter():
    return "import lib; lib.plain()"
def track_commit():
    return len(__import__("os").environ.get("ASV_COMMIT", ""))
class Cached:
    def setup_cache(self): return lib.plain()
    def track_cache(self, value): return value
def track_referee():
    return subprocess.run([sys.executable, "-S", "-c", "'from a.check.reference_process import'"]).returncode
def time_in_sight():
    lib.table()
"""


def trace(folder, edits, benchmarks=BENCHMARKS):
    """`edits` has (file, old text, new text). Returns the code change, and each case's footprint by its short name."""
    builds = []
    for side in ("base", "head"):
        files = {name: dedent(text) for name, text in LIBRARY.items()}
        for name, old, new in edits if side == "head" else ():
            assert old in files[name]
            files[name] = files[name].replace(old, new, 1)
        (folder / side / "lib").mkdir(parents=True)
        for name, text in files.items():
            (folder / side / "lib" / name).write_text(text)
        builds.append(Build(side, sys.executable, {"PYTHONPATH": str(folder / side)}, folder / side))
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks" / "__init__.py").write_text("")
    (folder / "benchmarks" / "suite.py").write_text(benchmarks)
    options = RoundOptions(Side.BASE, cpu=None, target_error=1, max_seconds=0, traces=True)
    with WorkerPair.of(*builds, WorkerOptions(folder / "benchmarks", attributes={"sample_time": 0.002})) as pair:
        comparison = match_cases(pair, Selection(), 1.1, compares_code=True)
        if comparison.code_change.why_all_are_affected:
            return comparison.code_change, {}
        return comparison.code_change, {
            one.case.name.rpartition(".")[2].partition("_")[2]: pair.measure_round(one.cases, options).footprint
            for one in comparison.findings
        }


def affected(footprints):
    return {name for name, footprint in footprints.items() if footprint.is_affected}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("work.py", '"Adds up."', '"Sums."\n\n    # A comment.'), set()),
        (("work.py", "import functools", "import functools\ntry:\n import cupy.x\nexcept ImportError:\n pass"), set()),
        (("constants.py", "SIZE = 10", "SIZE = 11"), {"constant", "default"}),
        (("constants.py", "'rounds': 1", "'rounds': 2"), {"table"}),
        (("constants.py", "DEPTH = 4", "DEPTH = 5"), {"depth"}),
        (("work.py", "step=1", "step=2"), {"default"}),
        (("work.py", "class Child(Fast)", "class Child(Slow)"), {"inherited", "attribute"}),
        (("work.py", "limit = 5", "limit = 6"), {"attribute"}),
        (("work.py", "limit = 5", "limit = 5\n    def run(self): return 1"), {"inherited"}),
        (("work.py", "def plain():", "@wrap\ndef plain():"), {"plain"}),
        (("unlisted.py", "import os", "import os\nfrom .constants import WIDTH"), {"width"}),
        (("__init__.py", "quiet, listed", "listed, quiet"), set()),
        (("quiet.py", "9", "8"), set()),
        (("late.py", "1", "2"), {"lazy"}),
        (("work.py", "def prepare():\n    return 1", "def prepare():\n    return 2"), {"setup"}),
        (
            ("work.py", "def _expensive():\n    return 1", "def _expensive():\n    return 2"),
            {"first_user", "second_user"},
        ),
        (("work.py", "def _flush():\n    return 1", "def _flush():\n    return 2"), {"sometimes"}),
    ],
    ids=lambda value: value[2][:24] if isinstance(value, tuple) else "",
)
def test_a_change_reaches_just_the_cases_that_use_it(tmp_path, edit, expected):
    change, footprints = trace(tmp_path, [edit])
    assert change.why_all_are_affected is None
    assert affected(footprints) == expected


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (("patches.py", "work\n", "work\nwork.sum = max\n"), "line 2 of lib/patches.py differs"),
        (("work.py", "maxsize=8", "maxsize=0"), None),
        (("listed.py", "[]", "['WIDTH']"), "__all__ in lib/listed.py differs"),
        (("__init__.py", "high, low", "low, high"), "is imported at another point"),
        (
            ("shapes.py", "from . import constants\nA = 1\nB = 2", "A = 1\nB = 2\nfrom . import constants"),
            "has moved past",
        ),
        (("__init__.py", "low\nfrom . import quiet,", "quiet\nfrom . import low,"), "is imported at another point"),
        (("data.txt", "1", "2"), "lib/data.txt differs"),
        (("patches.py", "work\n", "work\nimport pluggy\n"), "only one side imports pluggy"),
    ],
)
def test_a_change_that_runs_at_import_or_is_not_python_is_never_called_unchanged(tmp_path, edit, why):
    change, footprints = trace(tmp_path, [edit])
    assert why in change.why_all_are_affected if why else "decorated" in affected(footprints)


def test_a_value_that_the_benchmarks_read_at_import_reaches_every_case(tmp_path):
    benchmarks = "import lib\nN = lib.constants.AT_IMPORT\ndef time_n(): range(N)\n"
    change, _ = trace(tmp_path, [("constants.py", "AT_IMPORT = 3", "AT_IMPORT = 4")], benchmarks)
    assert "AT_IMPORT may differ" in change.why_all_are_affected


def test_a_case_that_works_out_of_the_tracers_sight_is_affected(tmp_path):
    _, footprints = trace(tmp_path, [("work.py", "sum(range(10))", "sum(range(11))")], OUT_OF_SIGHT)
    assert set(footprints) - affected(footprints) == {"in_sight", "referee"}


def test_changed_functions_are_named_with_the_cases_that_run_them(tmp_path):
    edits = [("work.py", "sum(range(10))", "sum(range(11))"), ("work.py", "return 0", "return -1")]
    change, footprints = trace(tmp_path, edits)
    assert change.functions == {"lib/work.py:plain", "lib/work.py:unused"}
    assert {name: one.functions for name, one in footprints.items() if one.is_affected} == {
        "plain": {"lib/work.py:plain"}
    }


AS_IN_NUMPY = {
    "version.py": "version = '1.0'\n__version__ = version\nrelease = 'dev' not in version\nv = version.split('+')\n",
    "__config__.py": "CONFIG = dict(python='/tmp/build-a/python')\n",
    "py.typed": "",
    "kernel.h": "int n = 1;",
    "algebra.py": """
        from os import sep
        __all__ = ['svd', 'qr']
        def array_function_dispatch(dispatcher): return lambda function: function
        @array_function_dispatch(len)
        def svd(): return 1
        @array_function_dispatch(len)
        def qr(): return 2
        """,
    "__init__.py": """
        import os
        from .version import __version__
        from .algebra import *
        from . import __config__
        try:
            import json
        except ImportError:
            raise ImportError(f'{__version__} is broken')
        __all__ = list({'__version__'})
        def hugepages(): return getattr(os.uname(), 'sysname') + os.uname().release + os.sep
        hugepages()
        """,
}
USES_OF_NUMPY = """
import lib, pathlib
def time_svd(): lib.svd()
def time_qr(): lib.qr()
def time_config(): lib.__config__.CONFIG
def time_header(): pathlib.Path(lib.__path__[0], 'kernel.h').read_text()
"""


def test_what_a_patch_release_always_changes_reaches_only_the_code_that_uses_it(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "LIBRARY", AS_IN_NUMPY)
    edits = [("version.py", "1.0", "1.1"), ("__config__.py", "build-a", "build-b"), ("py.typed", "", "partial")]
    edits += [("kernel.h", "1", "2"), ("algebra.py", "return 1", "return 3"), ("algebra.py", "from os import sep", "")]
    change, footprints = trace(tmp_path, edits, USES_OF_NUMPY)
    assert change.why_all_are_affected is None
    assert affected(footprints) == {"svd", "config", "header"}
