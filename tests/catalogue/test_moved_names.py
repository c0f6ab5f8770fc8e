"""A framework that has moved a name on which a measurement rests fails the case. It neither passes nor skips it."""

import pytest
from support import host_build, run_in, worker_for

from opwatch.contract.messages import Status
from opwatch.measure.discovery import describe

pytestmark = pytest.mark.real

OPERATOR = """
from ._harness import Case, Operator
from ._harness.variant_rules import NO_VARIANTS

class Negate(Operator):
    cases = [Case((8,))]
    libraries = ["onednn"]
    plans = True
    reference = lambda x: -x
    torch = xp = lambda api, x: api.negative(x)
    variants = NO_VARIANTS.also("compile")
"""


def failure_of(workspace, build, edit, case_name):
    workspace.write("mine.py", edit + OPERATOR)
    folder = workspace.folder / "benchmarks"
    with worker_for(build.with_variables(OPWATCH_TIER="wide"), folder, only_modules=("mine",)) as worker:
        [case] = [one for one in describe(worker, folder).cases if one.name == f"mine.Negate.{case_name}"]
        return worker.try_case(case, run_once=True)


COMPILE_TIME = "track_compile_time_variant('8 compile', 'cpu')"
MOVED_HEADERS = """
import torch._dynamo, torch._inductor.codecache as codecache
codecache._PCH_DIR = vars(codecache).pop("_HEADER_DIR")
"""
MOVED_CONFIG = "import sys, torch._dynamo; sys.modules['torch._inductor.config'] = None"
MOVED_SWITCH = "import torch, types; torch.backends.mkldnn = types.ModuleType('torch.backends.mkldnn')"
MOVED_EVENTS = "import torch; torch._C._autograd._KinetoEvent.name = lambda event: 'allocation'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "case", "named"),
    [
        (MOVED_HEADERS, COMPILE_TIME, "_HEADER_DIR"),
        (MOVED_CONFIG, COMPILE_TIME, "torch._inductor.config"),
        (MOVED_SWITCH, "time_forward('8 onednn_off', 'cpu')", "mkldnn.enabled"),
        (MOVED_EVENTS, "track_forward_memory('8', 'cpu')", "[memory]"),
    ],
    ids=["headers", "config", "switch", "events"],
)
def test_a_name_that_pytorch_has_moved_fails_the_case(workspace, edit, case, named):
    failure = failure_of(workspace, host_build("torch"), edit, case)
    assert failure and failure.status == Status.FAILED and named in failure.reason


@pytest.mark.slow
def test_compile_time_is_measured_on_the_installed_pytorch(workspace):
    assert failure_of(workspace, host_build("torch"), "", COMPILE_TIME) is None


EMPTYING = """
    import json, os, pathlib, sys, types
    from benchmarks._frameworks.torch import Torch

    def outcome(version, names, cache_variable="TORCHINDUCTOR_CACHE_DIR"):
        for name in ("torch._dynamo", "torch._inductor.codecache"):
            sys.modules[name] = types.ModuleType(name)
            vars(sys.modules[name]).update(dict.fromkeys(names, "shared"))
        framework = object.__new__(Torch)
        framework.module, framework._compiles = types.SimpleNamespace(__version__=version), True
        try:
            with framework.without_disk_caches():
                pathlib.Path(os.environ.get(cache_variable, "."), "kernel.py").touch()
        except Exception as error:
            return str(error)
        return "emptied"

    print(json.dumps([
        outcome("2.4.0", []),
        outcome("2.13.0", ["_HEADER_DIR", "_HEADER_LOCK_DIR"]),
        outcome("2.20.0", ["_PCH_DIR"]),
        outcome("0.0.0", ["_PCH_DIR", "_precompile_header"]),
        outcome("2.13.0", ["_HEADER_DIR", "_HEADER_LOCK_DIR"], "ANOTHER_VARIABLE"),
    ]))
"""


@pytest.mark.slow
def test_emptying_the_compilers_cache_works_or_fails(workspace):
    old, current, moved, from_source, ignored = run_in(
        host_build("torch", OPWATCH_DESCRIBE_ONLY="1"), EMPTYING, workspace.folder
    )
    assert old == current == "emptied"
    assert "_HEADER_DIR" in moved and "_HEADER_DIR" in from_source
    assert "TORCHINDUCTOR_CACHE_DIR" in ignored


LOADS_KERNELS = """
import cupy, os
AT_IMPORT = os.environ["CUPY_CACHE_DIR"]
cupy.listeners.append(lambda *launch: open(os.path.join({folder}, "kernel.cubin"), "a").close())
"""


def test_a_first_call_fails_if_cupy_goes_to_its_cache_all_the_same(workspace, tmp_path):
    (tmp_path / "kernels").mkdir()
    build, case = host_build("cupy", CUPY_CACHE_DIR=str(tmp_path / "kernels")), "track_first_call('8', 'cuda')"
    failure = failure_of(workspace, build, LOADS_KERNELS.format(folder="AT_IMPORT"), case)
    assert failure and failure.status == Status.FAILED and "kernel.cubin" in failure.reason
    assert failure_of(workspace, build, LOADS_KERNELS.format(folder="os.environ['CUPY_CACHE_DIR']"), case) is None
