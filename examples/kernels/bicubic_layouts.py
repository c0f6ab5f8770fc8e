"""Bicubic upsampling by 2, in both of PyTorch's memory layouts. With --small it takes a small size."""

import sys

import torch

import opwatch

shape = (1, 8, 8, 8) if "--small" in sys.argv else (32, 128, 64, 64)
device = "cuda" if torch.cuda.is_available() else "cpu"


def upsample(x, align_corners):
    return torch.nn.functional.interpolate(x, scale_factor=2, mode="bicubic", align_corners=align_corners)


table = opwatch.versus(
    {"contiguous": upsample, "channels_last": upsample},
    inputs=lambda align_corners: (torch.randn(shape, device=device), align_corners),
    grid={"align_corners": [False, True]},
    # The conversion is not timed, and the output's gradient takes the output's layout.
    prepare={"channels_last": lambda x, corners: (x.contiguous(memory_format=torch.channels_last), corners)},
    backward=True,
    bytes=True,
)
print(table)
