"""Eighteen operators of PyTorch, with and without the accelerated library: cuDNN on a GPU, and else oneDNN.

With --small it takes small sizes.
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

import opwatch

device = "cuda" if torch.cuda.is_available() else "cpu"
library, backend = ("cuDNN", torch.backends.cudnn) if device == "cuda" else ("oneDNN", torch.backends.mkldnn)
# With TF32, cuDNN would compute less precisely than its rival.
torch.backends.cudnn.allow_tf32 = False
is_small = "--small" in sys.argv
rows, width = (16, 8) if is_small else (1000, 256)
images, volumes = ((2, 3, 16, 16), (2, 3, 8, 8, 8)) if is_small else ((32, 3, 256, 256), (10, 3, 32, 32, 32))
matrix = (rows, rows)


def labels(*shape, classes):
    return torch.randint(classes, shape, device=device)


def binary_loss(x, targets=labels(*matrix, classes=2).float()):  # noqa: B008 - drawn once, on purpose
    return F.binary_cross_entropy_with_logits(x, targets)


def class_loss(x, targets=labels(rows, classes=rows)):  # noqa: B008
    return F.cross_entropy(x, targets)


# Each has its function, and the shape of its input. The LSTM has no dropout, since its two results could not agree.
OPERATORS = {
    "log_softmax": (nn.LogSoftmax(1), matrix),
    "relu": (nn.ReLU(), matrix),
    "sigmoid": (nn.Sigmoid(), matrix),
    "softmax": (nn.Softmax(1), matrix),
    "tanh": (nn.Tanh(), matrix),
    "convolution_2d": (nn.Conv2d(3, 3, 5), images),
    "deconvolution_2d": (nn.ConvTranspose2d(3, 3, 5), images),
    "dilated_convolution_2d": (nn.Conv2d(3, 3, 5, dilation=2), images),
    "convolution_nd": (nn.Conv3d(3, 3, 5), volumes),
    "deconvolution_nd": (nn.ConvTranspose3d(3, 3, 5), volumes),
    "n_step_lstm": (nn.LSTM(width, width, 3), (10, 32, width)),
    "sigmoid_cross_entropy": (binary_loss, matrix),
    "softmax_cross_entropy": (class_loss, matrix),
    "batch_normalization": (nn.BatchNorm1d(rows, track_running_stats=False), matrix),
    "average_pooling_2d": (nn.AvgPool2d(5), images),
    "average_pooling_nd": (nn.AvgPool3d(5), volumes),
    "max_pooling_2d": (nn.MaxPool2d(5), images),
    "max_pooling_nd": (nn.MaxPool3d(5), volumes),
}


def first_of(outputs):
    return outputs[0] if isinstance(outputs, tuple) else outputs


def inputs(operator, work):
    function, shape = OPERATORS[operator]
    weights = list(function.to(device).parameters()) if isinstance(function, nn.Module) else []
    x = torch.randn(shape, device=device, requires_grad=True)
    # A random gradient, since with ones a softmax's would be zero.
    return function, x, weights, None if work == "forward" else torch.randn_like(first_of(function(x)))


def with_library(is_on):
    """A backward pass chooses its kernel as it runs, so it has to be inside the switch too."""

    def run(function, x, weights, gradient):
        backend.enabled = is_on
        y = first_of(function(x))
        return y if gradient is None else torch.autograd.grad(y, [x, *weights], gradient)

    return run


table = opwatch.versus(
    {library: with_library(True), f"{library} off": with_library(False)},
    inputs,
    grid={"operator": OPERATORS, "work": ["forward", "forward and backward"]},
    # A weight's gradient sums millions of terms.
    tolerance=1e-3,
    factor=1.1,
    time_budget=2 if is_small else 300,
)
print(table)
