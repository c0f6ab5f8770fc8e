"""Turns a symbol into the name that its author would know it by."""

import re
from contextlib import suppress
from functools import cache

from cpp_demangle import demangle

# A thunk only adjusts `this`, and goes on to the function that it is named after.
_THUNK = re.compile(r"^_ZT[hv](n?\d+_)+")
_ANONYMOUS = "(anonymous namespace)::"
# An operator's own brackets must not be taken for those around arguments.
_TOKEN = re.compile(r"operator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?| )|->|[<>(){}]|[^<>(){}o-]+|.")
_QUALIFIERS = re.compile(r" (const|volatile|&&?)(?=::| |$)|\[abi:\w+\]|::h[0-9a-f]{16}$")
# Template arguments up to this long, such as a type, tell one kernel from the next.
_LONGEST_ARGUMENTS = 48
# These only pass a call on, so the function that a lambda among their arguments comes from says more.
_LAMBDA_OWNER = re.compile(r"([\w:]+)(?:<[^<>]*>)?\(\)::\{lambda")


@cache
def demangled(symbol: str) -> str:
    """A compiler's copies and parts of a function, such as `f.cold` and `f.isra.0`, all get its name."""
    symbol = _THUNK.sub("_Z", symbol.partition(".")[0] or symbol)
    with suppress(ValueError):
        return demangle(symbol) if symbol.startswith("_Z") else symbol
    return symbol


@cache
def shortened(symbol: str) -> str:
    """The demangled name without its return type, its parameters and any long template arguments."""
    name = _QUALIFIERS.sub("", demangled(symbol).replace(_ANONYMOUS, ""))
    # For each bracket that is open: the bracket, and what it holds so far.
    levels: list[tuple[str, list[str]]] = [("", [])]
    for token in _TOKEN.findall(name):
        if token in "<({":
            levels.append((token, []))
        elif token in ">)}" and len(levels) > 1:
            bracket, parts = levels.pop()
            levels[-1][1].append(_closed(bracket, "".join(parts).strip()))
        else:
            # Outside any bracket, a space ends the return type.
            if len(levels) == 1 and " " in token and not token.startswith("operator"):
                levels[0][1].clear()
                token = token.rpartition(" ")[2]
            levels[-1][1].append(token)
    return "".join(levels[0][1]).removesuffix("()") or name


def _closed(bracket: str, inside: str) -> str:
    if bracket == "(":
        return "()"
    if bracket == "{":
        return f"{{{inside.replace('()', '')}}}"
    owners = re.findall(r"<lambda in ([\w:]+)>", inside) + _LAMBDA_OWNER.findall(inside)
    if owners:
        return f"<lambda in {owners[0]}>"
    if len(inside := inside.replace("()", "")) <= _LONGEST_ARGUMENTS:
        return f"<{inside}>"
    starts = (inside[: comma.start()] for comma in re.finditer(",", inside[:_LONGEST_ARGUMENTS]))
    first = next((start for start in starts if start.count("<") == start.count(">")), None)
    return f"<{first}, ...>" if first else "<...>"
