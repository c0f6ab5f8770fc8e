"""Lets a function that a user has given to `torch.compile` be timed at every point of a grid."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_MOST_COMPILATIONS = 4096
# By module. Releases differ in which of these they have.
_SETTINGS: dict[str, dict[str, int]] = {
    # A backward pass that overwrites what was saved for it could run only once.
    "torch._functorch.config": {"donated_buffer": False},
    # After a few shapes it would run the eager code, under the name of the compiled one.
    "torch._dynamo.config": dict.fromkeys(
        ["recompile_limit", "accumulated_recompile_limit", "cache_size_limit", "accumulated_cache_size_limit"],
        _MOST_COMPILATIONS,
    ),
}


@contextmanager
def compiling_for_a_grid() -> Iterator[None]:
    """It imports nothing, since `torch.compile` has done so if it is in use."""
    with ExitStack() as stack:
        for module, settings in _SETTINGS.items():
            config = sys.modules.get(module)
            for name, value in settings.items():
                if hasattr(config, name):
                    stack.callback(setattr, config, name, getattr(config, name))
                    setattr(config, name, value)
        yield
