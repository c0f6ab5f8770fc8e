"""Max pooling, alone and followed by unpooling, in both of PyTorch's memory layouts. --small takes small sizes."""

import sys
from functools import partial

import torch
from torch.nn import functional as F

import opwatch

device = "cuda" if torch.cuda.is_available() else "cpu"


def pool_and_unpool(pool, unpool, kernel, stride, x):
    return unpool(*pool(x, kernel, stride, return_indices=True), kernel, stride, output_size=x.shape[2:])


pool_2d = partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)
WORK = {
    "pool 1x64x112x112": (pool_2d, (1, 64, 112, 112)),
    "pool 128x64x112x112": (pool_2d, (128, 64, 112, 112)),
    "unpool 10x15x5x5": (partial(pool_and_unpool, F.max_pool2d, F.max_unpool2d, (3, 2), (2, 1)), (10, 15, 5, 5)),
    "unpool 3x10x32x32x32": (partial(pool_and_unpool, F.max_pool3d, F.max_unpool3d, 3, 1), (3, 10, 32, 32, 32)),
}


def inputs(work):
    function, shape = WORK[work]
    return function, torch.randn([min(size, 6) for size in shape] if "--small" in sys.argv else shape, device=device)


def channels_last(function, x):
    return function, x.contiguous(memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d)


def run(function, x):
    return function(x)


table = opwatch.versus(
    {"contiguous": run, "channels_last": run},
    inputs,
    grid={"work": WORK},
    prepare={"channels_last": channels_last},
    tolerance=1e-6,
    backward=True,
)
print(table)
