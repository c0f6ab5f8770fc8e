"""Measures the figures of docs/figures.md. The models need `transformers` installed beside opwatch and PyTorch."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import click
from chainer_repository import BIN
from planted_environments import environment_like_this

_PASTED_SCRIPT = """\
import time
import numpy as np

values = np.random.rand(100_000)
start = time.perf_counter()
for _ in range(200):
    np.trim_zeros(values)
    values.sum()
print(f"took {time.perf_counter() - start:.3f} s")
"""
_RESNET = """\
import torch
from transformers import ResNetForImageClassification

model = ResNetForImageClassification.from_pretrained("microsoft/resnet-18").eval()
images = torch.randn(4, 3, 224, 224)

def step():
    with torch.no_grad():
        return model(images).logits
"""
_GPT = """\
import torch
from transformers import GPT2LMHeadModel

model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").eval()
tokens = torch.randint(0, 50257, (1, 128))

def step():
    with torch.no_grad():
        return model(tokens).logits
"""
# The kernel does its work three times for inputs of the given shapes.
_PLANT = """\
import torch
library = torch.library.Library("aten", "IMPL")
kernel = torch.library.get_kernel("aten::{operator}", "CPU")
def planted(keys, *args, **kwargs):
    is_target = [list(one.shape) for one in args if isinstance(one, torch.Tensor)] == {shapes}
    return [kernel.call_boxed(keys, *args, **kwargs) for _ in range(3 if is_target else 1)][0]
library.impl("{operator}", planted, "CPU", with_keyset=True)
"""
_MODEL_CACHE = os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface")
MODELS = {
    "resnet": (_RESNET, "convolution", [[4, 256, 14, 14], [256, 256, 3, 3]]),
    "gpt": (_GPT, "addmm", [[2304], [128, 768], [768, 2304]]),
}


def _run(folder: Path, *arguments: object) -> tuple[dict[str, Any], float]:
    """The JSON report, and the seconds taken. Only the models are cached from an earlier run."""
    environ = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache"), "HF_HOME": str(_MODEL_CACHE)}
    start = time.monotonic()
    subprocess.run([BIN / "opwatch", *map(str, arguments), "--json", "report.json"], cwd=folder / "desk", env=environ)
    return json.loads((folder / "desk" / "report.json").read_text()), time.monotonic() - start


def _bisect(folder: Path) -> str:
    (folder / "desk" / "slow.py").write_text(_PASTED_SCRIPT)
    report, seconds = _run(folder, "bisect", "1.24.0", "2.2.1", "--script", "slow.py")
    return f"bisect: {[step.get('commit') or step for step in report['steps']]} in {seconds:.0f} s"


def _by_operator(folder: Path, name: str, is_planted: bool, threads: int | None) -> str:
    code, operator, shapes = MODELS[name]
    (folder / "desk" / "model.py").write_text(code)
    planted = ("torch", _PLANT.format(operator=operator, shapes=shapes)) if is_planted else (None, "")
    sides = environment_like_this(folder / "base"), environment_like_this(folder / "head", *planted)
    options = ["--threads", threads] if threads else []
    report, seconds = _run(folder, "compare", *sides, "--script", "model.py:step", "--by-operator", *options)
    first, flagged = (
        report["operators"][0],
        [one for one in report["operators"] if one["verdict"] in ("slower", "faster")],
    )
    is_first = (first["name"], first["shapes"], first["verdict"]) == (f"aten.{operator}", shapes, "slower")
    return (
        f"{name}, {'planted' if is_planted else 'identical'}: exit {report['exit_code']} in {seconds:.0f} s; "
        f"{len(flagged)} of {len(report['operators'])} flagged; the planted one first: {is_first}; "
        f"share {report['operator_shares']['replayed_share'][0]:.0%}"
    )


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["bisect", *MODELS, *(f"{name}-identical" for name in MODELS)]))
@click.option("--threads", type=int)
def main(parts: tuple[str, ...], threads: int | None) -> None:
    lines = []
    for part in parts or ("bisect", "resnet", "gpt", "resnet-identical", "gpt-identical"):
        with tempfile.TemporaryDirectory() as scratch:
            folder, (name, _, identical) = Path(scratch), part.partition("-")
            (folder / "desk").mkdir()
            lines.append(_bisect(folder) if part == "bisect" else _by_operator(folder, name, not identical, threads))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
