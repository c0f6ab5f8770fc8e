"""Loss functions, similarity and accuracy."""

from typing import Any

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator, derived, drawn, indexes, normal, uniform
from ._harness.variant_rules import GENERAL, ROW_WISE
from ._references.probability import cross_entropy, log_softmax, sigmoid
from ._sizes import MODEL


class _AllTiers(Operator):
    """A loss with a case in every tier, run with cuDNN on and off."""

    cases = [Case((64, 256), tier=SMOKE), Case((256, 1000)), Case((1000, 1000), tier=FULL)]
    libraries = ["cudnn"]
    variants = ROW_WISE
    large_case = True


class SigmoidCrossEntropy(_AllTiers):
    inputs = lambda shape: {
        "x": normal(shape),
        "labels": indexes(shape, 2),
        "targets": derived(shape, lambda labels: labels),
    }
    reference = lambda x, labels: -np.log(sigmoid(np.where(labels, x, -x))).mean()
    torch = lambda torch, x, targets: torch.nn.functional.binary_cross_entropy_with_logits(x, targets)
    chainer = lambda F, x, labels: F.sigmoid_cross_entropy(x, labels)
    lacks_cudnn = {"torch": True}


class SoftmaxCrossEntropy(_AllTiers):
    inputs = lambda shape: {"x": normal(shape), "labels": indexes(shape[:1], shape[1])}
    reference = cross_entropy
    torch = lambda torch, x, labels: torch.nn.functional.cross_entropy(x, labels)
    chainer = lambda F, x, labels: F.softmax_cross_entropy(x, labels)
    variants = ROW_WISE.also("autocast", "compile")
    lacks_cudnn = {"torch": True}


class _OfTwo(Operator):
    """A function of two arrays of the same shape."""

    cases = [MODEL]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    variants = ROW_WISE
    large_case = True


class _OfLabels(Operator):
    """A function of class scores and integer labels."""

    cases = [MODEL]
    inputs = SoftmaxCrossEntropy.inputs
    variants = ROW_WISE
    large_case = True


class _OfProbabilities(_OfTwo):
    inputs = lambda shape: {"x": uniform(shape, 0.05, 0.95), "y": uniform(shape, 0.05, 0.95).constant()}


class MeanSquaredError(_OfTwo):
    reference = lambda x, y: ((x - y) ** 2).mean()
    torch = "nn.functional.mse_loss"
    chainer = "mean_squared_error"
    # Chainer's sum overflows float16.
    variants = ROW_WISE.without("chainer float16")


class MeanAbsoluteError(_OfTwo):
    reference = lambda x, y: abs(x - y).mean()
    torch = "nn.functional.l1_loss"
    chainer = "mean_absolute_error"
    # In bfloat16, many values fall exactly on the kink.
    variants = ROW_WISE.without("bfloat16 backward")


class HuberLoss(_OfTwo):
    """Summed over each row, as Chainer does."""

    reference = lambda x, y: np.where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5).sum(axis=1)
    torch = lambda torch, x, y: torch.nn.functional.huber_loss(x, y, "none").sum(1)
    chainer = lambda F, x, y: F.huber_loss(x, y, 1.0)


class CosineSimilarity(_OfTwo):
    reference = lambda x, y: (x * y).sum(1) / np.sqrt((x * x).sum(1) * (y * y).sum(1))
    torch = "nn.functional.cosine_similarity"


class GaussianKlDivergence(_OfTwo):
    """The divergence from the standard normal. `x` is the mean, and `y` the log of the variance."""

    reference = lambda x, y: (x * x + np.exp(y) - y - 1).sum() / 2
    chainer = "gaussian_kl_divergence"
    # The sum overflows float16.
    variants = ROW_WISE.without("float16")


class GaussianNll(_OfTwo):
    inputs = lambda shape: {"x": normal(shape), "mean": normal(shape), "ln_var": normal(shape, 0.5)}
    reference = lambda x, mean, ln_var: (ln_var + np.log(2 * np.pi) + (x - mean) ** 2 / np.exp(ln_var)).sum() / 2
    torch = lambda torch, x, mean, ln_var: torch.nn.functional.gaussian_nll_loss(
        mean, x, ln_var.exp(), True, reduction="sum"
    )
    chainer = "gaussian_nll"
    # The sum overflows float16.
    variants = ROW_WISE.without("float16")


class BinaryCrossEntropy(_OfProbabilities):
    reference = lambda x, y: -(y * np.log(x) + (1 - y) * np.log1p(-x)).mean()
    torch = "nn.functional.binary_cross_entropy"


class KlDivergence(_OfProbabilities):
    reference = lambda x, y: (y * (np.log(y) - x)).sum()
    torch = lambda torch, x, y: torch.nn.functional.kl_div(x, y, reduction="sum")
    # The sum overflows float16.
    variants = ROW_WISE.without("float16")


class NegativeLogLikelihood(_OfLabels):
    reference = lambda x, labels: -x[np.arange(len(x)), labels].mean()
    torch = "nn.functional.nll_loss"


class Hinge(_OfLabels):
    """Chainer's backward pass overwrites what the forward pass saved, so its timing includes a forward pass."""

    spends_graph = ["chainer"]
    reference = lambda x, labels: (
        np.maximum(0, 1 + np.where(labels[:, None] == np.arange(x.shape[1]), -x, x)).sum(1).mean()
    )
    chainer = "hinge"
    # Chainer's sum overflows float16.
    variants = ROW_WISE.without("chainer float16")


class Accuracy(_OfLabels):
    cases = [Case((4096, 10))]
    differentiable = False
    reference = lambda x, labels: (x[np.arange(len(x)), labels] == x.max(axis=1)).mean()
    chainer = "accuracy"
    variants = GENERAL.but(dtypes=["float64"])


class Triplet(_OfTwo):
    """Chainer only: it uses squared distances, and PyTorch's triplet loss does not."""

    inputs = lambda shape: {"x": normal(shape), "near": normal(shape), "far": normal(shape)}
    reference = lambda x, near, far: np.maximum(((x - near) ** 2 - (x - far) ** 2).sum(1) + 0.2, 0).mean()
    chainer = "triplet"


def _contrastive(x: np.ndarray, y: np.ndarray, alike: np.ndarray) -> np.ndarray:
    distance = np.sqrt(((x - y) ** 2).sum(axis=1))
    return (np.where(alike, distance, np.maximum(1 - distance, 0)) ** 2).mean() / 2


class Contrastive(_OfTwo):
    inputs = lambda shape: {"x": normal(shape, 0.02), "y": normal(shape, 0.02), "alike": indexes(shape[:1], 2)}
    reference = _contrastive
    chainer = "contrastive"


def _ctc(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """CTC loss by the forward algorithm. The blank is class 0."""
    path = np.zeros((len(labels), 2 * labels.shape[1] + 1), int)
    path[:, 1::2] = labels
    may_skip = path[:, 2:] != path[:, :-2]
    reach = np.zeros(path.shape)
    reach[:, :2] = 1
    for step in x:
        alive = reach * np.take_along_axis(np.exp(log_softmax(step)), path, 1)
        reach = alive.copy()
        reach[:, 1:] += alive[:, :-1]
        reach[:, 2:] += alive[:, :-2] * may_skip
    return -np.log(alive[:, -2:].sum(axis=1)).mean()


def _torch_ctc(torch: Any, x: Any, labels: Any) -> Any:
    (steps, batch, _), length = x.shape, labels.shape[1]
    return (
        torch.nn.functional.ctc_loss(x.log_softmax(2), labels, [steps] * batch, [length] * batch, reduction="sum")
        / batch
    )


class ConnectionistTemporalClassification(Operator):
    """Chainer's backward pass overwrites what the forward pass saved, so its timing includes a forward pass."""

    spends_graph = ["chainer"]
    cases = [Case((24, 16, 32), length=6)]
    inputs = lambda shape, length: {
        "x": normal(shape).pieces(chainer=shape),
        "labels": drawn((shape[1], length), lambda rng: rng.integers(1, shape[2], (shape[1], length)), "index"),
    }
    since = {"chainer": 3}
    aliases = ["ctc_loss"]
    reference = _ctc
    torch = _torch_ctc
    chainer = lambda F, x, labels: F.connectionist_temporal_classification(x, labels, 0)
    variants = GENERAL.but(shapes=[(24, 1, 32), (24, 16, 255)], dtypes=["float64"])
