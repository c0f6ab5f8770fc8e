"""An operation runs in each spelling that can take a path of its own."""

import pytest
from support import SUITE, host_build, run_in

from opwatch.measure.discovery import declared_suite

pytestmark = pytest.mark.real

SPELT = """
import numpy as np
from ._harness import Case, Operator
from ._harness.variant_rules import POINTWISE

class Power(Operator):
    cases = [Case((8,), exponent=2), Case((8,), exponent=3), Case((9,), exponent=3)]
    reference = lambda x, exponent: x**exponent
    xp = lambda xp, x, exponent: x**exponent
    variants = POINTWISE

class Positive(Operator):
    cases = [Case((8,))]
    reference = lambda x: x > 0
    def xp(xp, x):
        return x > 0
    variants = POINTWISE

class Total(Operator):
    cases = [Case((8,))]
    reference = lambda x: x.sum()
    xp = lambda xp, x: x.sum(0)

class TwoSteps(Power):
    xp = lambda xp, x, exponent: (x + 0) ** exponent
"""
# Each variant is checked, and then called on an argument that says how it was reached.
PATHS = """
    import json
    from benchmarks import spelt
    from benchmarks._harness.asv.prepared import prepare
    from benchmarks._harness.variants.spellings import bind_spelling

    class Witness:
        __pow__ = lambda x, y: f"x ** {y}"
        __ipow__ = lambda x, y: f"x **= {y}"
        __array_function__ = lambda x, function, *others: function.__name__
        def __array_ufunc__(x, ufunc, method, first, y, out=(None,)):
            return ufunc.__name__ + f"(x, {y}" + {type(None): ")", Witness: ", out=x)", str: ", out=y)"}[type(out[0])]

    paths = {}
    for operator in (spelt.Power, spelt.Positive, spelt.Total, spelt.TwoSteps):
        for label, case in operator.variants_by_label.items():
            if spelling := case.variation.spelling:
                prepared = prepare(operator, label, "cpu")
                prepared.call("forward")
                call = bind_spelling(operator.xp, spelling, prepared.framework, case.values, {"x": Witness()})
                paths[f"{operator.name} {label}"] = call()
    print(json.dumps(paths))
"""


def test_each_spelling_of_each_operand_takes_its_own_path(workspace):
    workspace.write("spelt.py", SPELT)
    expected = {
        "positive 8 function": "greater(x, 0)",
        "positive 8 out": "greater(x, 0, out=y)",
        "total 8 function": "sum",
    }
    for n in (2, 3):
        expected |= {
            f"power 8 exponent={n} function": f"power(x, {n})",
            f"power 8 exponent={n} out": f"power(x, {n}, out=y)",
            f"power 8 exponent={n} in_place": f"power(x, {n}, out=x)",
            f"power 8 exponent={n} in_place operator": f"x **= {n}",
        }
    assert run_in(host_build("numpy", OPWATCH_TIER="wide"), PATHS, workspace.folder) == expected


@pytest.mark.slow
def test_the_wide_tier_has_the_spellings_of_the_catalogue():
    names = {case.name for case in declared_suite(SUITE, "numpy", OPWATCH_TIER="wide").cases}
    wanted = [
        ("arithmetic.PowerOfScalar", "256x1024 exponent=2 function"),
        ("arithmetic.Add", "256x1024 in_place operator"),
        ("elementary.Less", "256x1024 operator"),
        ("decompositions.MatrixVector", "512x512 function"),
        ("indexing.Take", "64x1024 method"),
    ]
    assert {f"{owner}.time_forward_variant('{label}', 'cpu')" for owner, label in wanted} <= names
