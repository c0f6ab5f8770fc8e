"""Recognises a secret in text: by its issuer's prefix, by the name that it is given, or by its place in a URL."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,20}://"
ENDS_URL = r'\s"<>\\`'
SECRET_PARAMETER = re.compile(r"token|secret|pass|pwd|auth|credential|jwt|sig|key", re.IGNORECASE)


def login_pattern(stop: str) -> str:
    """Matches up to the `@` before the host. The second form allows an unescaped `/`, `?` or `#` in a password."""
    return rf"(?:[^/?#{stop}]*@|[^/?#:@\[{stop}]*:(?!\d*(?:[/?#]|$))[^{stop}]*@)"


URL_IN_TEXT = re.compile(rf"(?P<scheme>{SCHEME})(?P<user>{login_pattern(ENDS_URL)})?(?P<place>[^'{ENDS_URL}]*)")
# Hugging Face, GitHub, GitLab, OpenAI and Anthropic, Slack, AWS, Google, PyPI and npm.
ISSUED_TOKEN = re.compile(
    r"hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|\bsk-(?=[\w-]*[A-Z])(?=[\w-]*\d)[\w-]{20,}|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}"
    r"|pypi-AgE[\w-]{20,}|npm_[A-Za-z0-9]{30,}"
)
# A JWT or a private key. Unlike an issued token, it may be a benchmark's made-up input.
_SIGNED = re.compile(
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=\s\\]*-----END [A-Z ]*PRIVATE KEY-----|[\w+/=\n\\]*)"
)

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{2,80})"
_QUOTED = r"""[rb]?(?P<quote>['"])(?P<value>[^'"\n]{1,4096})(?P=quote)"""
# Each only looks ahead at the value, since a harmless value may hold another pair.
_NAMED = tuple(
    re.compile(pattern)
    for pattern in (
        # --token VALUE
        r"""(?<![\w-])--?(?P<name>[A-Za-z][\w.-]{1,80})(?=(?: +|=)(?P<value>[^\s'"-][^\s'"]*))""",
        # --token 'VALUE', and ['--token', 'VALUE']
        rf"""(?<![\w-])--?(?P<name>[A-Za-z][\w.-]{{1,80}})(?=(?: +|['"], ){_QUOTED})""",
        # token="VALUE", token: str = "VALUE", {"token": "VALUE"}, environ["TOKEN"] = "VALUE", and ("TOKEN", "VALUE")
        rf"""{_NAME}(?=(?:(?:['"]\]|: str)? *=|['"]:|(?<=[A-Z])['"],) *{_QUOTED})""",
        # TOKEN=VALUE, as a word of its own. In code, what follows would be a comma or a bracket.
        rf"""{_NAME}(?==(?P<value>[^\s'"=,()\[\]][^\s'",()\[\]]*)(?:[\s'"]|$))""",
        # auth=("me", "VALUE")
        rf"""\b(?P<name>auth)(?= *= *\(['"][^'"\n]*['"], *{_QUOTED})""",
        # HTTP's headers.
        r"""(?<![\w-])(?P<name>[A-Za-z]+(?:-[A-Za-z]+)+)(?=: (?P<value>[^\s'"]{8,}))""",
        r"""\b(?P<name>Bearer|[Aa]uthorization)(?=(?:: (?:[Bb]asic|[Tt]oken))? (?P<value>(?=\S*\d)[\w.~+/=-]{8,}))""",
    )
)
# A name that ends in one of these says that its value is a secret.
_SECRET_NAME = re.compile(
    r"(token|secret|password|passwd|passphrase|credentials?|creds|authorization|cookie"
    r"|(^|_)(auth|jwt|bearer|pwd|pw)|_pat|(db|pg|sql|redis|smtp|ftp|proxy|user|admin|root)_?pass|(api|access|secret|private|license|account|app)_?key)(_?\d+)?$"
)
# With one of these anywhere in the name, the value must be more than plain words and numbers.
_HINTING_NAME = re.compile(r"(^|_)(token|secret|password|pass|pw|key|pat|auth|sig|signature|sas|webhook)s?(_|$)")
# The tokens of a language model.
_MODELS_TOKEN = re.compile(r"(^|_)(pad|eos|bos|unk|sep|cls|mask|stop|start|end|next|first|last|per|max|min|num)_token$")
# A switch, a count, a placeholder, or a path.
_NO_SECRET = re.compile(
    r"(?i:true|false|none|null|yes|no|on|off|auto|basic|bearer)|[\d.]{0,5}|\*+\W*|\$[{(].*|\$[A-Z_]+|\{.*\}|<.*>|\[.*\]"
    r"|[~.]*/[\w./ -]*\.\w+"
)
_NAMES_A_DIGEST = re.compile(r"rev(ision)?$|commit|sha\d*$|md5|hash|digest|checksum", re.IGNORECASE)
_SHORTEST_PASSWORD, _SHORTEST_RANDOM = 6, 16
# Letters and digits that are drawn at random make runs of about two characters. Words make longer ones.
_RUNS, _LONGEST_MEAN_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+"), 2.8


class Secret(NamedTuple):
    """Its place in a text, and a name for it."""

    start: int
    end: int
    name: str


def secrets_in(text: str) -> Iterator[Secret]:
    """They may overlap."""
    for found in (found for pattern in _NAMED for found in pattern.finditer(text)):
        if "://" not in found["value"] and is_secret(found["name"], found["value"]):
            yield Secret(*found.span("value"), found["name"])
    for url in URL_IN_TEXT.finditer(text):
        yield from _in_login_and_query(url)
        yield from _in_path(url)
    for pattern in (ISSUED_TOKEN, _SIGNED):
        yield from (Secret(*found.span(), "token") for found in pattern.finditer(text))


def is_secret(name: str, value: str) -> bool:
    """Whether the whole value of a variable, an option or a keyword is a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")
    is_named = (_SECRET_NAME.search(words) and not _MODELS_TOKEN.search(words)) or (
        _HINTING_NAME.search(words) and (_is_like_a_key(value) or _is_like_a_password(value))
    )
    # Such as `--auth kerberos`.
    if not is_named or (words.endswith("auth") and value.isalpha() and value.islower()):
        return bool(ISSUED_TOKEN.fullmatch(value) or _SIGNED.fullmatch(value.strip()))
    return not _NO_SECRET.fullmatch(value) and not (os.path.isabs(value) and os.path.exists(value))


def is_bare_key(option: str, value: str) -> bool:
    """Whether a script's argument has the form of a key, though nothing names it as one. `option` may be empty."""
    has_form = re.fullmatch(r"(?=.*[a-f])(?=.*\d)[a-f\d]{32,}", value.lower()) or (
        re.fullmatch(r"[\w+-]+=*", value) and _is_random(value)
    )
    return bool(has_form) and not _NAMES_A_DIGEST.search(option) and not os.path.exists(value)


def _in_login_and_query(url: re.Match[str]) -> Iterator[Secret]:
    # ssh needs the account's name, which is no secret. Elsewhere a name alone may be a token.
    if url["user"] and (":" in url["user"] or "ssh" not in url["scheme"].lower()):
        yield Secret(url.start("user"), url.end("user") - 1, "url_login")
    for parameter in re.finditer(r"[?&]([^=&]+)=([^&#]+)", url["place"]):
        if SECRET_PARAMETER.search(parameter[1]) and not _NO_SECRET.fullmatch(parameter[2]):
            start = url.start("place")
            yield Secret(start + parameter.start(2), start + parameter.end(2), f"url_{parameter[1]}")


def _in_path(url: re.Match[str]) -> Iterator[Secret]:
    """Webhooks and some package indexes have their token there."""
    host, slash, path = url["place"].partition("?")[0].partition("/")
    start = url.start("place") + len(host + slash)
    # A file's URL has no host, and leads to no service.
    for part in re.finditer(r"[\w-]+", path if host else ""):
        if _is_random(part[0]) or (path[: part.start()].endswith(("token/", "/t/")) and _is_like_a_key(part[0])):
            yield Secret(start + part.start(), start + part.end(), "url_token")


def _is_like_a_key(value: str) -> bool:
    is_mixed = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    return bool(is_mixed and re.fullmatch(r"[\w+/=:.-]+", value) and re.search(r"[A-Za-z\d+/-]{16}", value))


def _is_like_a_password(value: str) -> bool:
    """A name such as `created_at_2024` or `layer4.weight` is not, nor is a sentence."""
    is_name = all(re.fullmatch(r"[A-Za-z]*\d{0,2}|\d*", word) for word in re.split(r"[_./:, -]", value))
    return len(value) >= _SHORTEST_PASSWORD and not is_name and not re.search(r"\s", value)


def _is_random(word: str) -> bool:
    """A digest or a commit's id is not, since it has letters of only one case."""
    runs = _RUNS.findall(word)
    is_mixed = word not in (word.lower(), word.upper()) and re.search(rf"[A-Za-z\d]{{{_SHORTEST_RANDOM}}}", word)
    return bool(is_mixed) and len("".join(runs)) / len(runs) < _LONGEST_MEAN_RUN
