"""How a user's own classes join the catalogue's operators."""

import os

from ..._contract import envvars
from ..._frameworks import ADAPTERS, under_test
from ..._frameworks.base import library_under_test
from ..suite import in_catalogue
from .aliases import aliases_of
from .declaration import Declaration


def is_left_out(module: str) -> bool:
    """The catalogue's cases don't run the library, so they are listed only for a command that asks for them."""
    return bool(library_under_test()) and in_catalogue(module) and not os.environ.get(envvars.WITH_CATALOGUE)


def join_operator(operator: type[Declaration], label: str) -> None:
    """Make a subclass of a catalogue's operator another implementation of it, unless it has its own reference.

    One that only has other cases is no other implementation. But in a library's project, any may run the library.
    """
    parent = _parent_in_catalogue(operator)
    if parent is None or not (library_under_test() or _frameworks_with_own_code(operator, parent)):
        return
    own, framework = vars(operator), under_test()
    name = getattr(parent, "name", None)
    if name and own.get("name", name) == name and operator.reference is parent.reference:
        operator.name = name
        if operator.implementation == parent.implementation:
            operator.implementation = label
        # `--op` also finds it by its own name.
        operator.aliases = own.get("aliases", [*aliases_of(parent), label])
    # The catalogue's backward kernel would otherwise be timed under the user's label.
    is_replaced = operator.implementation_for(framework) is not parent.implementation_for(framework)
    if is_replaced and operator.backward_implementation_for(framework) is parent.backward_implementation_for(framework):
        setattr(operator, f"{framework.name}_backward", None)


def keep_to_own_frameworks(operator: type[Declaration]) -> None:
    """Run an implementation only where it has code of its own, or the catalogue's would be timed under its label."""
    if (parent := _parent_in_catalogue(operator)) is None or operator.implementation == parent.implementation:
        return
    # One that replaces no code differs in another way, such as its inputs.
    if own := _frameworks_with_own_code(operator, parent):
        operator.inherits_in = frozenset(ADAPTERS) - own


def _frameworks_with_own_code(operator: type[Declaration], parent: type[Declaration]) -> set[str]:
    return {
        name
        for name, framework in ADAPTERS.items()
        if operator.implementation_for(framework) is not parent.implementation_for(framework)
        or operator.backward_implementation_for(framework) is not parent.backward_implementation_for(framework)
    }


def _parent_in_catalogue(operator: type[Declaration]) -> type[Declaration] | None:
    """Of a user's own class."""
    parents = (one for one in operator.__mro__[1:] if in_catalogue(one.__module__) and issubclass(one, Declaration))
    return None if in_catalogue(operator.__module__) else next(parents, None)
