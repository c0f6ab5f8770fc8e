"""Padding the two spatial axes of an image."""

import numpy as np

from ._harness import Case, Operator, shape_rules
from ._harness.variant_rules import IMAGE
from ._sizes import IMAGES

_WIDTHS = ((0, 0), (0, 0), (2, 2), (2, 2))
_VARIANTS = IMAGE.but(shapes=lambda seed: [*shape_rules.channels(seed), *shape_rules.listed((1, 1, 4, 4))(seed)])


def _reading(x: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Index both spatial axes with `sources`."""
    return x[:, :, sources][:, :, :, sources]


def _places(x: np.ndarray) -> np.ndarray:
    """The coordinates of a padded axis, relative to the unpadded one."""
    return np.arange(-2, x.shape[2] + 2)


class _Padding(Operator):
    cases = [Case(IMAGES), Case(IMAGES, layout="channels_last")]
    variants = _VARIANTS
    large_case = True


class ConstantPad(_Padding):
    reference = lambda x: (embed := np.eye(x.shape[2] + 4, x.shape[2], -2)) @ x @ embed.T
    torch = lambda torch, x: torch.nn.functional.pad(x, (2, 2, 2, 2))
    chainer = xp = lambda api, x: api.pad(x, _WIDTHS, "constant")


class ReflectionPad(_Padding):
    reference = lambda x: _reading(x, x.shape[2] - 1 - abs(x.shape[2] - 1 - abs(_places(x))))
    torch = lambda torch, x: torch.nn.functional.pad(x, (2, 2, 2, 2), "reflect")
    xp = lambda xp, x: xp.pad(x, _WIDTHS, "reflect")


class ReplicationPad(_Padding):
    reference = lambda x: _reading(x, _places(x).clip(0, x.shape[2] - 1))
    torch = lambda torch, x: torch.nn.functional.pad(x, (2, 2, 2, 2), "replicate")
    xp = lambda xp, x: xp.pad(x, _WIDTHS, "edge")


class CircularPad(Operator):
    cases = [Case(IMAGES)]
    reference = lambda x: _reading(x, _places(x) % x.shape[2])
    torch = lambda torch, x: torch.nn.functional.pad(x, (2, 2, 2, 2), "circular")
    xp = lambda xp, x: xp.pad(x, _WIDTHS, "wrap")
    variants = _VARIANTS
    large_case = True
