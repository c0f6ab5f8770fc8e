"""How each compiled framework is built for a benchmark."""

from .cupy import CupyRecipe
from .numpy import NumpyRecipe
from .recipe import Recipe
from .torch import TorchRecipe

RECIPES: dict[str, type[Recipe]] = {"cupy": CupyRecipe, "numpy": NumpyRecipe, "torch": TorchRecipe}
