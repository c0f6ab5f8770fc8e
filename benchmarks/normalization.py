"""Normalisation layers."""

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator, normal, shape_rules, uniform
from ._harness.variant_rules import GENERAL, IMAGE, ROW_WISE
from ._references.layers import EPS, batch_normalized, by_channel, standardized
from ._sizes import IMAGES, MODEL


class _Affine(Operator):
    cases = [Case(IMAGES)]
    inputs = lambda shape: {"x": normal(shape), "gamma": uniform(shape[1:2], 0.5, 1.5), "beta": normal(shape[1:2])}
    variants = IMAGE
    large_case = True
    normalizes = True


class BatchNormalization(_Affine):
    cases = [
        Case((64, 256), tier=SMOKE),
        Case((256, 1000)),
        Case((1000, 1000), tier=FULL),
        Case(IMAGES),
        Case(IMAGES, layout="channels_last"),
    ]
    libraries = ["cudnn"]
    reference = batch_normalized
    torch = lambda torch, x, gamma, beta: torch.nn.functional.batch_norm(
        x, None, None, gamma, beta, training=True, eps=EPS
    )
    chainer = lambda F, x, gamma, beta: F.batch_normalization(x, gamma, beta, eps=EPS)
    variants = GENERAL.but(shapes=[(2, 5), (8192, 3), (1, 64, 56, 56), (3, 13, 29, 29), (32, 512, 7, 7)])
    large_case = Case((8, 32, 28, 28))
    lacks_cudnn = {"torch": lambda shape: len(shape) < 3}


class FixedBatchNormalization(_Affine):
    inputs = lambda shape: {
        **_Affine.inputs(shape),
        "mean": normal(shape[1:2]).constant(),
        "var": uniform(shape[1:2], 0.5, 2).constant(),
    }
    reference = lambda x, gamma, beta, mean, var: by_channel(x - mean[:, None, None], gamma / np.sqrt(var + EPS), beta)
    torch = lambda torch, x, gamma, beta, mean, var: torch.nn.functional.batch_norm(x, mean, var, gamma, beta, eps=EPS)
    chainer = lambda F, x, gamma, beta, mean, var: F.fixed_batch_normalization(x, gamma, beta, mean, var, eps=EPS)


class LayerNormalization(_Affine):
    cases = [MODEL]
    reference = lambda x, gamma, beta: standardized(x, 1) * gamma + beta
    torch = lambda torch, x, gamma, beta: torch.nn.functional.layer_norm(x, gamma.shape, gamma, beta, EPS)
    chainer = lambda F, x, gamma, beta: F.layer_normalization(x, gamma, beta, EPS)
    variants = ROW_WISE.also("compile")


class GroupNormalization(_Affine):
    cases = [Case(IMAGES), Case(IMAGES, layout="channels_last")]
    reference = lambda x, gamma, beta: by_channel(
        standardized(x.reshape(len(x), 8, -1), 2).reshape(x.shape), gamma, beta
    )
    torch = lambda torch, x, gamma, beta: torch.nn.functional.group_norm(x, 8, gamma, beta, EPS)
    chainer = lambda F, x, gamma, beta: F.group_normalization(x, 8, gamma, beta, EPS)
    variants = IMAGE.but(shapes=shape_rules.images).also("compile")


class InstanceNormalization(_Affine):
    reference = lambda x, gamma, beta: by_channel(standardized(x, (2, 3)), gamma, beta)
    torch = lambda torch, x, gamma, beta: torch.nn.functional.instance_norm(x, weight=gamma, bias=beta, eps=EPS)


class RmsNormalization(_Affine):
    cases = [MODEL]
    reference = lambda x, gamma: x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPS) * gamma
    torch = lambda torch, x, gamma: torch.nn.functional.rms_norm(x, gamma.shape, gamma, EPS)
    variants = ROW_WISE.also("compile")


class L2Normalization(Operator):
    cases = [MODEL]
    reference = lambda x: x / np.sqrt((x * x).sum(axis=1, keepdims=True))
    torch = "nn.functional.normalize"
    chainer = lambda F, x: F.normalize(x, 1e-12)
    variants = ROW_WISE
    large_case = True


def _local_response(x: np.ndarray) -> np.ndarray:
    channels = np.arange(x.shape[1])
    neighbours = abs(channels[:, None] - channels) <= 2
    return x * (2 + 0.1 * np.moveaxis(np.moveaxis(x * x, 1, -1) @ neighbours, -1, 1)) ** -0.75


class LocalResponseNormalization(Operator):
    """PyTorch divides alpha by the window size of 5 and Chainer does not, so they are given different alphas."""

    cases = [Case((2, 64, 28, 28))]
    reference = _local_response
    torch = lambda torch, x: torch.nn.functional.local_response_norm(x, 5, 0.5, 0.75, 2)
    chainer = lambda F, x: F.local_response_normalization(x, 5, 2, 0.1, 0.75)
    variants = IMAGE.but(dtypes=["float64"])
    large_case = Case((8, 64, 14, 14))
