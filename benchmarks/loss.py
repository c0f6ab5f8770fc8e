"""Losses, each averaged to one number."""

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator, derived, indexes, normal
from ._references.probability import log_softmax, sigmoid


class _Founding(Operator):
    cases = [Case((64, 256), tier=SMOKE), Case((256, 1000)), Case((1000, 1000), tier=FULL)]
    libraries = ["cudnn"]


class SigmoidCrossEntropy(_Founding):
    inputs = lambda shape: {
        "x": normal(shape),
        "labels": indexes(shape, 2),
        "targets": derived(shape, lambda labels: labels),
    }
    reference = lambda x, labels: -np.log(sigmoid(np.where(labels, x, -x))).mean()
    torch = lambda torch, x, targets: torch.nn.functional.binary_cross_entropy_with_logits(x, targets)
    chainer = lambda F, x, labels: F.sigmoid_cross_entropy(x, labels)


class SoftmaxCrossEntropy(_Founding):
    inputs = lambda shape: {"x": normal(shape), "labels": indexes(shape[:1], shape[1])}
    reference = lambda x, labels: -log_softmax(x)[np.arange(len(x)), labels].mean()
    torch = lambda torch, x, labels: torch.nn.functional.cross_entropy(x, labels)
    chainer = lambda F, x, labels: F.softmax_cross_entropy(x, labels)
