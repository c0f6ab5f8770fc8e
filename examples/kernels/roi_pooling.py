"""RoI max pooling as a loop in PyTorch, and in those of torchvision, Chainer and a raw CuPy kernel that can run here.

With --small it takes a small size. The two largest configurations of the original have a 34 GB input, and are left out.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import opwatch

BINS = 7
is_small = "--small" in sys.argv
device = "cuda" if torch.cuda.is_available() else "cpu"
# Each is the batch, the side of an image, and the number of boxes.
SIZES = [(2, 12, 3)] if is_small else [(1, 50, 300), (8, 8, 100), (64, 64, 100), (64, 64, 1000)]
# Chainer and torchvision round a bin's edges in floating point, and read beyond a box that has one of these sides.
INEXACT_SIDES = [29, 57, 58]


def inputs(size):
    """A box is (image, left, top, right, bottom), inclusive."""
    (batch, side, count), rng = size, np.random.default_rng(0)
    first, last = np.sort(rng.integers(0, side, (2, count, 2)), axis=0)
    while (inexact := np.isin(last - first + 1, INEXACT_SIDES)).any():
        last -= inexact
    boxes = torch.tensor(np.column_stack([rng.integers(0, batch, count), first, last]), dtype=torch.float32)
    return torch.randn(batch, 4 if is_small else 512, side, side, device=device, requires_grad=True), boxes.to(device)


def loop(x, boxes):
    regions = (x[n, :, top : bottom + 1, left : right + 1] for n, left, top, right, bottom in boxes)
    return torch.stack([torch.nn.functional.adaptive_max_pool2d(region, BINS) for region in regions])


def on_host(*tensors):
    return [tensor.detach().cpu().numpy() for tensor in tensors]


# `prepare` gives each its own kind of arguments, so that no conversion is timed.
implementations, prepare = {"loop": loop}, {"loop": lambda x, boxes: (x, boxes.long().tolist())}
if find_spec("torchvision"):
    import torchvision

    implementations["torchvision"] = lambda x, boxes: torchvision.ops.roi_pool(x, boxes, BINS)
if find_spec("chainer"):
    import chainer

    implementations["chainer"] = lambda x, boxes: chainer.functions.roi_pooling_2d(x, boxes, BINS, BINS, 1.0)
    prepare["chainer"] = lambda x, boxes: (chainer.Variable(*on_host(x)), *on_host(boxes))
if find_spec("cupy"):
    import cupy

    kernel = cupy.RawKernel(Path(__file__).with_name("roi_pooling.cu").read_text(), "roi_pooling")

    def raw_kernel(x, boxes):
        y = cupy.empty((len(boxes), x.shape[1], BINS, BINS), np.float32)
        kernel((y.size // 256 + 1,), (256,), (x, boxes, y, *map(np.int64, (y.size, x.shape[1], x.shape[2], BINS))))
        return y

    implementations["raw kernel"] = raw_kernel
    prepare["raw kernel"] = lambda x, boxes: list(map(cupy.array, on_host(x, boxes)))

# On a CPU, the backward passes take minutes at the full sizes. The raw kernel has none, and its row says so.
print(opwatch.versus(implementations, inputs, {"size": SIZES}, prepare=prepare, backward=is_small or device == "cuda"))
