"""What a value of --bench, or an operator's name, means among some cases.

Each alternative of a pattern is read by itself, so `a|b` always means the same as `--bench a --bench b`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from .case import Case
from .families import CATALOGUE_FAMILIES

# What people put in front of a function's name, as in torch.nn.functional.conv2d or aten::conv2d.
_NAMESPACE = re.compile(r"^(?:torch|torchvision|aten|nn|F|chainer|numpy|np|cupy|cp)(?:\.\w+)*(?:\.|::)(?=\w+$)")
_PLAIN_NAME = re.compile(r"[\w -]*[^\W_][\w -]*")
# One piece of a regular expression: an escape, a set of characters, the opening of a group, or a character.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?:|.", re.DOTALL)
# Each group multiplies the number of branches. A group that would take it past this limit is left whole.
_MAX_BRANCHES = 500

_Spellings = Callable[[Case], Iterable[str]]


def matching(pattern: str, cases: Sequence[Case]) -> set[Case]:
    """The cases that a value of --bench means."""
    whole = {case for case in cases if case.name == pattern}
    if not whole and pattern.endswith("]"):
        # pytest puts a test's parameters in brackets, which are not meant as a set of characters.
        whole = {case for case in cases if "::" in case.name and case.name.endswith(pattern)}
    return whole or {case for branch in branches(pattern) for case in _read(branch, cases)}


def _read(branch: str, cases: Sequence[Case]) -> set[Case]:
    """What asv would select, and the operator that it starts with. If that is nothing, its closest reading."""
    written, named = as_written(branch, cases), starting_operators(branch, cases)
    if named and branch[0].islower():
        # `relu` is an operator's name, and so does not mean the end of `Prelu`.
        starts_word = re.compile(f"(?<![A-Za-z]){branch}").search
        written = {case for case in written if not case.operator or starts_word(case.name)}
    return written | named or _as_names(branch, cases, _full_names)


def starting_operators(branch: str, cases: Sequence[Case]) -> set[Case]:
    """The cases that an alternative means as an operator's whole name, perhaps followed by more."""
    first_word = re.match(r"\w+", branch)
    own = {case for case in cases if case.operator == branch} or _named(first_word[0], cases) if first_word else set()
    return own if first_word and first_word[0] == branch else _searched(branch, own, _full_names)


def of_operator(name: str, cases: Sequence[Case]) -> set[Case]:
    """The cases of the operators that a name, or a pattern for names, means."""
    return {case for case in cases if case.operator == name} or _as_names(name, cases, operator_names)


def operator_names(case: Case) -> tuple[str, ...]:
    return (case.operator, *case.benchmark.facts.aliases) if case.operator else ()


def unmatched_branches(pattern: str, find: Callable[[str], set[Case]]) -> list[str]:
    """The alternatives of a pattern that hold a word which finds nothing."""
    found = {branch: bool(find(branch)) for branch in branches(pattern)}
    # Not every combination of several groups exists. A word is fine if it finds something in any of them.
    good_words = {word for branch in found if found[branch] for word in re.findall(r"\w+", branch)}
    return [branch for branch in found if not found[branch] and not good_words.issuperset(re.findall(r"\w+", branch))]


def inside_other_words(pattern: str, cases: Sequence[Case]) -> list[str]:
    """The alternatives that start with an operator's name, and in which asv would also find other operators."""
    selected = matching(pattern, cases)
    return [branch for branch in branches(pattern) if not as_written(branch, cases) <= selected]


def partial_names(pattern: str, cases: Sequence[Case]) -> dict[str, list[str]]:
    """The words of a pattern that are only a part of operators' names, each with those operators."""
    words = (_NAMESPACE.sub("", branch) for branch in branches(pattern))
    found = {
        word: of_operator(word, cases) for word in words if _PLAIN_NAME.fullmatch(word) and not _named(word, cases)
    }
    return {word: sorted({str(case.operator) for case in own}) for word, own in found.items() if own}


def branches(pattern: str) -> list[str]:
    """Patterns that together match what this one does: `(a|b)c|d` gives `ac`, `bc` and `d`."""
    # Splitting would change the meaning of flags, references to groups, and groups that only look around.
    if not _is_regex(pattern) or re.search(r"\\\d|\(\?(?!:)", pattern):
        return [pattern]
    return list(dict.fromkeys(_expand(_TOKEN.findall(pattern)[::-1])))


def _expand(tokens: list[str]) -> list[str]:
    """Take tokens off the end of the list, up to the one that closes the current group."""
    finished: list[str] = []
    current = [""]
    while tokens and (token := tokens.pop()) != ")":
        if token == "|":
            finished, current = finished + current, [""]
            continue
        choices = [token]
        if token.startswith("("):
            choices = _expand(tokens)
            is_repeated = bool(tokens) and tokens[-1] in "*+?{"
            if is_repeated or len(current) * len(choices) > _MAX_BRANCHES:
                choices = [f"{token}{'|'.join(choices)})"]
        current = [start + end for start, end in product(current, choices)]
    return finished + current


def as_written(pattern: str, cases: Sequence[Case]) -> set[Case]:
    search = re.compile(pattern).search
    return {case for case in cases if pattern == case.operator or search(case.name)}


def _as_names(pattern: str, cases: Sequence[Case], spellings: _Spellings) -> set[Case]:
    """Each branch takes its closest reading, so that `softmax` does not bring `log_softmax` with it."""
    found: set[Case] = set()
    for branch in branches(pattern):
        name = _NAMESPACE.sub("", branch)
        found |= _named(name, cases) or _searched(name, cases, spellings) or _partly_named(name, cases)
    return found


def _named(name: str, cases: Sequence[Case]) -> set[Case]:
    """Our own name for an operator wins over a framework's name for another."""
    if not _PLAIN_NAME.fullmatch(name):
        return set()
    letters = _letters(name)
    own = {case for case in cases if case.operator and _letters(case.operator) == letters}
    return own or {case for case in cases if letters in map(_letters, case.benchmark.facts.aliases)}


def _searched(pattern: str, cases: Iterable[Case], spellings: _Spellings) -> set[Case]:
    if not _is_regex(pattern):
        return set()
    search = re.compile(pattern, re.IGNORECASE).search
    return {case for case in cases if any(map(search, spellings(case)))}


def _partly_named(part: str, cases: Sequence[Case]) -> set[Case]:
    if not _PLAIN_NAME.fullmatch(part):
        return set()
    letters = _letters(part)
    return {case for case in cases if any(letters in _letters(name) for name in operator_names(case))}


def _full_names(case: Case) -> Iterable[str]:
    """The case's name, also with its operator's names in place of the class, and its family in place of the module.

    A plain benchmark has none.
    """
    if not case.operator:
        return
    yield case.name
    owner, _, method = case.benchmark.name.rpartition(".")
    module, rest = owner.rpartition(".")[0], method + case.name.removeprefix(case.benchmark.name)
    places = {module, CATALOGUE_FAMILIES.get(case.operator, module)}
    for name in operator_names(case):
        yield from (name, f"{name}.{rest}", *(f"{place}.{name}.{rest}" for place in places))


def _letters(name: str) -> str:
    """The same for max_pool2d, MaxPool2d and max-pool-2d."""
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _is_regex(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True
