"""Times the record's largest slowdowns with `timeit` alone, as a check that owes nothing to opwatch.

Run it once with each release installed, as in `python largest_slowdowns.py torch sinh`, and compare the times.
"""

import collections
import collections.abc
import os
import sys
import timeit
from collections.abc import Callable
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

Calls = dict[str, Callable[[], object]]
RANDOM = np.random.default_rng(0)


def matrix() -> Any:
    return RANDOM.standard_normal((256, 1024), "float32")


def numpy_calls() -> Calls:
    keys = RANDOM.permutation(20_000)
    return {"unique": lambda: np.unique(keys)}


def torch_calls() -> Calls:
    import torch

    keys, x = torch.from_numpy(RANDOM.integers(0, 16, 20_000)), torch.from_numpy(matrix()).requires_grad_()
    return {"unique": lambda: torch.unique(keys), "sinh": lambda: torch.sinh(x)}


def chainer_calls() -> Calls:
    # Old releases use names that Python and NumPy have since removed.
    vars(np).update(bool=bool, int=int, float=float)
    vars(collections).update(Iterable=collections.abc.Iterable, Sequence=collections.abc.Sequence)
    import chainer
    import chainer.functions as F

    def backward(function: Callable[..., Any], *arrays: Any) -> Callable[[], object]:
        inputs = list(map(chainer.Variable, arrays))
        y = function(*inputs)
        gradient = np.ones_like(y.data)

        def call() -> None:
            for one in inputs:
                one.cleargrad()
            y.grad = gradient
            y.backward()

        return call

    makers = {
        "square": lambda: backward(F.square, matrix()),
        "expm1": lambda: backward(F.expm1, matrix()),
        "log2": lambda: backward(F.log2, abs(matrix()) + 0.5),
        "log10": lambda: backward(F.log10, abs(matrix()) + 0.5),
        "split": lambda: backward(lambda x: F.split_axis(x, 128, 1)[0], matrix()),
        "max": lambda: backward(lambda x: F.max(x, 0), matrix()),
        "min": lambda: backward(lambda x: F.min(x, 1), matrix()),
        "maximum": lambda: backward(F.maximum, matrix(), matrix()),
    }
    return {name: make() for name, make in makers.items() if name in sys.argv}


if __name__ == "__main__":
    framework, name = sys.argv[1:]
    timer = timeit.Timer({"numpy": numpy_calls, "torch": torch_calls, "chainer": chainer_calls}[framework]()[name])
    number, _ = timer.autorange()
    print(
        f"{framework} {sys.modules[framework].__version__} {name}: {min(timer.repeat(3, number)) / number * 1e6:.0f} us"
    )
