"""`opwatch.versus` on real NumPy and PyTorch, in this process."""

import gc
import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwatch
from opwatch.tables.in_process.thread_pools import pool_of

pytestmark = pytest.mark.real
QUICK = {"quiet": True, "factor": 1.5, "time_budget": 0.3}


@pytest.fixture(scope="module")
def torch():
    import torch

    torch.set_num_threads(1)
    return torch


def normal(n=64):
    return np.random.default_rng(0).standard_normal(n).astype(np.float32)


def doubled(x):
    return 2 * x


def by_name(table, **point):
    return {row["implementation"]: row for row in table.rows if all(row[key] == point[key] for key in point)}


def statuses(table, **point):
    return {name: row["status"] for name, row in by_name(table, **point).items()}


def spinning(seconds):
    def call(x):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass
        return 2 * x

    return call


def test_importing_it_imports_nothing_else():
    code = "import sys; before = set(sys.modules); import opwatch; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["opwatch"]


def test_a_program_can_still_choose_how_to_start_its_processes():
    code = "import multiprocessing, opwatch; opwatch.versus; multiprocessing.set_start_method('spawn')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_each_implementation_and_point_has_a_row_with_its_ratio_to_the_first(capsys):
    implementations = {"quick": spinning(2e-4), "slow": spinning(6e-4)}
    table = opwatch.versus(implementations, lambda n, kind: normal(n), {"n": range(8, 10), "kind": ["a"]}, doubled)
    assert [(row["n"], row["kind"], row["implementation"]) for row in table.rows] == [
        (n, "a", name) for n in (8, 9) for name in implementations
    ]
    quick, slow = by_name(table, n=9).values()
    assert (quick["status"], quick["ratio"], quick["interval"], quick["verdict"]) == ("measured", 1, (1, 1), None)
    assert (slow["verdict"], slow["against"]) == ("slower", "quick")
    assert slow["interval"][0] < slow["ratio"] < slow["interval"][1]
    assert slow["ratio"] == pytest.approx(3, rel=0.25)
    assert slow["seconds"] == pytest.approx(quick["seconds"] * slow["ratio"])
    assert capsys.readouterr().err.count("times quick") == 2
    assert gc.isenabled()


def test_a_row_is_shown_before_the_next_point_is_made(capsys):
    said = []
    opwatch.versus([doubled], lambda n: (said.append(capsys.readouterr().err), normal(n))[1], {"n": [1, 2]})
    assert said[0] == "" and said[1].startswith("n=1 doubled: ")


def remembering():
    results = {}
    return lambda x: results.setdefault(x.shape, 2 * x).copy()


def after(calls, later):
    count = itertools.count()
    return lambda x: 2 * x if next(count) < calls else later(x)


def in_place(x):
    x *= 2
    return x


def reshaping(x):
    x.shape = (8, 8)
    return 2 * x.ravel()


FAULTS = {
    "values": (lambda: lambda x: 2.001 * x, "wrong", "is wrong in"),
    "one value": (lambda: lambda x: np.where(np.arange(64) == 40, 0, 2 * x), "wrong", "1 of 64 places"),
    "shape": (lambda: lambda x: 2 * x[None], "wrong", "has shape (1, 64)"),
    "precision": (lambda: lambda x: 2 * x.astype(np.float16), "wrong", "is wrong in"),
    "NaN": (lambda: lambda x: x * np.nan, "wrong", ""),
    "nothing": (lambda: lambda x: None, "wrong", "returns nothing"),
    "lazy": (lambda: lambda x: (2 * one for one in x), "wrong", "an iterator"),
    "raises": (lambda: lambda x: 1 / 0, "failed", "ZeroDivisionError"),
    "exits": (lambda: lambda x: sys.exit(4), "failed", "SystemExit"),
    "in place": (lambda: in_place, "wrong", "changes its input"),
    "reshapes": (lambda: reshaping, "wrong", "changes its input"),
    "remembers": (remembering, "wrong", "earlier result"),
    "wrong later": (lambda: after(20, lambda x: x), "wrong", "after many calls"),
    "raises later": (lambda: after(1000, lambda x: 1 / 0), "failed", "ZeroDivisionError"),
    "in place later": (lambda: after(1000, lambda x: (x.fill(1), x)[1]), "wrong", "changes its input"),
}


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_one_gets_a_row_that_says_so_and_the_others_go_on(fault, is_first):
    (make, status, reason), x = FAULTS[fault], normal()
    right = {"a": doubled, "b": lambda x: x + x}
    implementations = {"bad": make(), **right} if is_first else {**right, "bad": make()}
    rows = by_name(opwatch.versus(implementations, lambda: x, reference=doubled, quiet=True, factor=1.5))
    assert (rows["bad"]["status"], rows["bad"]["seconds"], rows["bad"]["ratio"]) == (status, None, None)
    assert reason in rows["bad"]["reason"]
    assert [(rows[name]["status"], rows[name]["against"]) for name in right] == [("measured", None), ("measured", "a")]
    assert x.shape == (64,) and (x == normal()).all()


@pytest.mark.parametrize("fault", ["raises", "in place", "nothing", "NaN", "remembers"])
def test_without_a_reference_each_must_agree_with_the_first_that_passes(fault):
    implementations = {"bad": FAULTS[fault][0](), "a": doubled, "b": lambda x: x + x, "c": lambda x: 3 * x}
    table = opwatch.versus(implementations, normal, **QUICK)
    assert statuses(table) == {"bad": FAULTS[fault][1], "a": "measured", "b": "measured", "c": "wrong"}
    assert by_name(table)["c"]["reason"].startswith("with a as the reference")


def test_right_answers_of_every_kind_pass():
    def right(function, inputs, **options):
        table = opwatch.versus({"a": function, "b": function}, inputs, **QUICK, **options)
        assert statuses(table) == {"a": "measured", "b": "measured"}, table

    # Halving its input leaves these results as they are.
    right(lambda x: x / np.abs(x).max(), normal)
    right(np.argmax, normal)
    right(lambda x: np.where(x > 0, np.nan, -np.inf), normal)
    right(lambda x, scale: {"sum": float(x.sum()), "parts": [x * scale, None, x > 0]}, lambda: (normal(), 2))
    right(sorted, lambda: ([3, 1, 2],))
    right(doubled, lambda: np.broadcast_to(normal(), (3, 64)))
    right(lambda xs: xs[0] + xs[1], lambda: ([normal(), normal()],))
    right(lambda: "text", tuple)
    right(lambda x: 2.01 * x, normal, reference=doubled, tolerance=0.01)


def test_a_list_that_is_sorted_in_place_is_a_changed_input():
    values = [3, 1, 2]
    table = opwatch.versus({"a": sorted, "b": lambda x: (x.sort(), x)[1]}, lambda: (values,), **QUICK)
    assert (statuses(table), values) == ({"a": "measured", "b": "wrong"}, [3, 1, 2])


def test_it_is_checked_in_the_layout_that_is_timed():
    def ignoring_strides(x):
        return 2 * np.lib.stride_tricks.as_strided(x, strides=(x.itemsize,))

    table = opwatch.versus([doubled, ignoring_strides], lambda step: normal()[::step], {"step": [1, 2]}, **QUICK)
    assert [row["status"] for row in table.rows] == ["measured", "measured", "measured", "wrong"]


def test_a_point_whose_inputs_fail_costs_only_itself():
    table = opwatch.versus([doubled], lambda n: normal(n), {"n": [-1, 4]}, **QUICK)
    assert [row["status"] for row in table.rows] == ["failed", "measured"]
    assert "negative dimensions" in table.rows[0]["reason"]


def test_rates_and_peak_memory():
    implementations = {"once": doubled, "twice": lambda x: np.concatenate([x, x])[: len(x)] + x}
    options = {"memory": True, "bytes": True, "flops": lambda n: n, **QUICK}
    once, twice = opwatch.versus(
        implementations, lambda n, other: normal(n), {"n": [50_000], "other": [0]}, **options
    ).rows
    assert once["gb_per_s"] == pytest.approx(400_000 / once["seconds"] / 1e9)
    assert once["flop_per_s"] == pytest.approx(50_000 / once["seconds"])
    assert [once["peak_bytes"], twice["peak_bytes"]] == pytest.approx([200_000, 600_000], rel=0.02)


@pytest.mark.parametrize("reference", ["none", "autograd", "numpy"])
def test_gradients_are_checked(torch, reference):
    def norm(x, w, hide=lambda x: x):
        return x * torch.rsqrt(hide(x).square().mean(-1, keepdim=True)) * w

    references = {
        "none": None,
        "autograd": lambda x, w: norm(x.double(), w.double()),
        "numpy": lambda x, w: x.numpy() / np.sqrt((x.numpy() ** 2).mean(-1, keepdims=True)) * w.numpy(),
    }
    implementations = {
        "right": norm,
        "also": lambda x, w: torch.rms_norm(x, w.shape, w, 0),
        "detached": lambda x, w: norm(x, w, torch.detach),
        "no weight": lambda x, w: norm(x, w.detach()),
        "no graph": lambda x, w: norm(x, w).detach(),
    }
    inputs = lambda: (torch.from_numpy(normal()).view(8, 8), torch.linspace(0.5, 1.5, 8))
    table = opwatch.versus(implementations, inputs, None, references[reference], backward=True, **QUICK)
    assert set(statuses(table, **{"pass": "forward"}).values()) == {"measured"}
    assert list(statuses(table, **{"pass": "backward"}).values()) == [
        "measured",
        "measured",
        "wrong",
        "wrong",
        "failed",
    ]


def test_the_tolerance_follows_the_inputs_type_and_a_tensor_is_put_back(torch):
    made = {name: torch.from_numpy(normal()).view(4, 16).to(getattr(torch, name)) for name in ("float32", "bfloat16")}
    implementations = {
        "near": lambda x: 2.02 * x,
        "transposes": lambda x: 2 * x.t_().t(),
        "scales": lambda x: x.mul_(2),
    }
    table = opwatch.versus(
        implementations, lambda dtype: made[dtype], {"dtype": made}, lambda x: 2 * x.double(), **QUICK
    )
    assert [row["status"] for row in table.rows] == [*["wrong"] * 3, "measured", "wrong", "wrong"]
    assert (made["float32"].numpy() == normal().reshape(4, 16)).all()


def test_prepared_arguments_may_be_of_another_framework(torch):
    prepared = []
    prepare = {"numpy": lambda x: (prepared.append(x), x.numpy())[1]}
    table = opwatch.versus({"torch": torch.tanh, "numpy": np.tanh}, lambda: torch.randn(9), prepare=prepare, **QUICK)
    assert (statuses(table), len(prepared)) == ({"torch": "measured", "numpy": "measured"}, 1)


def test_an_operators_name_brings_its_inputs_its_reference_and_the_frameworks_own(torch):
    def mine(values, weight):
        return values * torch.rsqrt(values.square().mean(1, keepdim=True) + 1e-5) * weight

    torch.set_num_threads(2)
    state = torch.get_rng_state()
    grid = {"shape": [(4, 16)], "dtype": [torch.float32, "bfloat16"]}
    table = opwatch.versus({"mine": mine, "bad": lambda x, w: x + w}, "rms_norm", grid, backward=True, **QUICK)
    assert torch.get_num_threads() == 2 and (torch.get_rng_state() == state).all()
    torch.set_num_threads(1)
    assert [(row["implementation"], row["status"]) for row in table.rows] == [
        ("torch", "measured"),
        ("mine", "measured"),
        ("bad", "wrong"),
    ] * 4
    assert "x, gamma" in str(table)
    # NumPy has no such function, and a product counts its own arithmetic.
    (row,) = opwatch.versus(lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True)) * w, "rms_norm", **QUICK).rows
    assert (row["status"], row["shape"]) == ("measured", (256, 1024))
    shapes = []
    dot = lambda a, b: (shapes.append(b.shape), np.dot(a, b))[1]
    own, _ = opwatch.versus({"dot": dot}, "matmul", {"shape": [(8, 4)]}, flops=True, **QUICK).rows
    assert (own["implementation"], own["flop_per_s"] * own["seconds"]) == (
        "numpy",
        pytest.approx(2 * 8 * 4 * shapes[0][1]),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"implementations": {}}, "a name of its own"),
        ({"implementations": [lambda x: x, lambda x: x]}, "a name of its own"),
        ({"implementations": {"a": normal()}}, "not its result"),
        ({"inputs": (normal(),)}, "must be a function"),
        ({"grid": {"size": [1]}}, "unexpected keyword argument 'size'"),
        ({"grid": {"n": 8}}, "such as [8]"),
        ({"grid": {"n": "float32"}}, "such as ['float32']"),
        ({"grid": {"n": []}}, "no value"),
        ({"grid": {"n": itertools.count()}}, "more than 256 points"),
        ({"grid": {"ratio": [1]}}, "can't have the key 'ratio'"),
        ({"prepare": {"doubeld": abs}}, "Did you mean 'doubled'"),
        ({"bytes": lambda size: size}, "`bytes` can take any of"),
        ({"flops": -1}, "positive number"),
        ({"factor": 1}, "above 1"),
        ({"tolerance": float("nan")}, "relative error"),
        ({"inputs": "softmx", "framework": "numpy"}, "Did you mean 'softmax'"),
        ({"inputs": "softmax", "framework": "numpy", "grid": {"shape": (8, 8)}}, "8 is not a shape"),
        ({"inputs": "softmax", "framework": "numpy", "grid": {"layout": ["rows"]}}, "'rows' is no layout"),
        ({"inputs": "softmax", "framework": "numpy", "grid": {"n": [8]}}, "no parameter 'n'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(arguments, message):
    with pytest.raises(opwatch.OpwatchError) as raised:
        opwatch.versus(**{"implementations": [doubled], "inputs": normal, **arguments})
    assert message in str(raised.value)


def test_every_report_keeps_the_users_text_as_text(tmp_path):
    text = "<img src=x>|`@a"
    implementations = {text: doubled, "b": lambda x: getattr(x, text)}
    table = opwatch.versus(implementations, lambda **point: normal(), {text: [text, 1]}, **QUICK)
    assert table.to_html(tmp_path / "a.html") == (tmp_path / "a.html").read_text()
    for html in (table.to_html(), table._repr_html_()):
        assert "<img" not in html and html.count('class="mark"') == 2
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("|")]
    assert len({line.replace("\\|", "").count("|") for line in lines}) == 1
    assert lines[2].startswith("| `` <img src=x>\\|`@a `` |")


def test_values_that_are_written_alike_stay_apart():
    makers = [lambda: normal(4), lambda: normal(8)]
    table = opwatch.versus([doubled], lambda make: make(), {"make": makers}, **QUICK)
    assert [row["make"] for row in table.rows] == makers
    assert all(f"#{number} &lt;lambda&gt; doubled: " in table.to_html() for number in (1, 2))


def test_a_pool_of_threads_is_told_from_another_and_from_none():
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first, second = (pool_of(lambda pool=pool: pool.submit(spinning(0.005), 1).result()) for pool in (one, other))
    assert first and second and not first & second
    assert not pool_of(lambda: spinning(0.02)(1))


def test_doing_nothing_does_not_pass_for_a_norm_in_half_precision(torch):
    norm, inputs = (
        lambda x: torch.rms_norm(x, [4096]),
        lambda: torch.from_numpy(normal(2 * 4096)).view(2, -1).bfloat16(),
    )
    for reference in (None, lambda x: norm(x.double())):
        table = opwatch.versus({"norm": norm, "nothing": torch.clone}, inputs, None, reference, **QUICK)
        assert statuses(table) == {"norm": "measured", "nothing": "wrong"}
    kernels = {"nothing": lambda x, w: x * w, "one scale": lambda x, w: x / x.float().square().mean().sqrt() * w}
    table = opwatch.versus(
        kernels, "rms_norm", {"shape": [(4, 8192)], "dtype": ["bfloat16"]}, framework="torch", **QUICK
    )
    assert statuses(table) == {"torch": "measured", "nothing": "wrong", "one scale": "wrong"}


def test_a_shared_buffer_must_be_written_whole():
    out = np.empty(64, np.float32)
    half = lambda x: (np.exp(x[:32], out=out[:32]), out)[1]
    table = opwatch.versus({"whole": lambda x: np.exp(x, out=out), "half": half}, normal, None, np.exp, **QUICK)
    assert statuses(table) == {"whole": "measured", "half": "wrong"}


def test_a_masked_array_keeps_its_mask_and_what_lies_under_it():
    masked = np.ma.masked_less(normal(), 0)
    assert statuses(opwatch.versus([doubled], lambda: masked, **QUICK)) == {"doubled": "measured"}
    assert (masked.mask == (normal() < 0)).all() and (masked.data == normal()).all()


def test_objects_beside_the_arrays_are_passed_over_and_other_results_are_compared(torch):
    def table(one, other):
        return list(
            statuses(opwatch.versus({"a": one, "b": other}, lambda: torch.tensor([0.3, 1.7]), **QUICK)).values()
        )

    assert table(lambda x: (2 * x, object()), lambda x: (x + x, object())) == ["measured", "measured"]
    assert table(lambda x: object(), lambda x: object()) == ["failed", "failed"]
    assert table(lambda x: "a", lambda x: "b") == ["measured", "wrong"]
    assert table(lambda x: x.to(torch.float8_e4m3fn), lambda x: (2 * x).to(torch.float8_e4m3fn)) == [
        "measured",
        "wrong",
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_gradients_of_every_result_and_through_a_prepared_weight(torch, order):
    right = {"plain": lambda x, w: (x @ w, x.sin()), "transposed": lambda x, w: (x @ w.T, x.sin())}
    implementations = {**dict([*right.items()][::order]), "second": lambda x, w: (x @ w, x.sin().detach())}
    prepare = {"transposed": lambda x, w: (x, w.T.contiguous())}
    inputs = lambda: tuple(torch.from_numpy(normal(32)).view(2, 4, 4).clone())
    table = opwatch.versus(implementations, inputs, prepare=prepare, backward=True, **QUICK)
    assert statuses(table, **{"pass": "backward"}) == {"plain": "measured", "transposed": "measured", "second": "wrong"}


def test_a_compiled_function_stays_compiled_at_every_point(torch):
    compilations = []
    backend = lambda graph, inputs: (compilations.append(graph), graph.forward)[1]
    compiled = torch.compile(lambda x: 2 * x, backend=backend, dynamic=False)
    limit = torch._dynamo.config.recompile_limit
    opwatch.versus(compiled, lambda n: torch.ones(n), {"n": range(2, limit + 4)}, **QUICK)
    assert (len(compilations), torch._dynamo.config.recompile_limit) == (limit + 2, limit)
