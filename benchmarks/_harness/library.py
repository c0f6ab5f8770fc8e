"""What changes for declarations in a project that tracks a library on top of a fixed framework."""

import os

from .._frameworks import under_test
from .._frameworks.base import library_under_test
from .aliases import aliases_of
from .declaration import Declaration
from .suite import in_catalogue


def is_left_out(module: str) -> bool:
    """The catalogue's cases don't run the library, so they are listed only for a command that asks for them."""
    return bool(library_under_test()) and in_catalogue(module) and not os.environ.get("OPWATCH_WITH_CATALOGUE")


def join_operator(operator: type[Declaration], label: str) -> None:
    """Make a subclass of a catalogue's operator another implementation of it, unless it has its own reference."""
    parent = next((one for one in operator.__mro__[1:] if in_catalogue(one.__module__)), None)
    if not library_under_test() or in_catalogue(operator.__module__) or parent is None:
        return
    assert issubclass(parent, Declaration)
    own, framework = vars(operator), under_test()
    name = getattr(parent, "name", None)
    if name and own.get("name", name) == name and operator.reference is parent.reference:
        operator.name = name
        if operator.implementation == parent.implementation:
            operator.implementation = label
        operator.aliases = own.get("aliases", aliases_of(parent))
    # The catalogue's backward kernel would otherwise be timed under the library's name.
    is_replaced = operator.implementation_for(framework) is not parent.implementation_for(framework)
    if is_replaced and operator.backward_implementation_for(framework) is parent.backward_implementation_for(framework):
        setattr(operator, f"{framework.name}_backward", None)
