"""Keeps secrets out of everything that opwatch prints or stores.

A run learns its secrets as they enter: from its variables, its arguments and the user's code, and from the URL of a
repository or an index, with `protect`. Such a URL is then used only in its public form, and the few calls that must log
in get the full one from `with_credentials`.

Text that another program wrote goes through `hide` as it comes in. Whatever goes out is `masked`.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote, unquote

from .secret_patterns import (
    ENDS_URL,
    ISSUED_TOKEN,
    SCHEME,
    SECRET_PARAMETER,
    URL_IN_TEXT,
    Secret,
    is_bare_key,
    is_secret,
    login_pattern,
    secrets_in,
)

MASK = "***"
_USER = login_pattern(stop=r"\x00")
_WHOLE_URL = re.compile(rf"(?s)(?P<scheme>{SCHEME})(?P<user>{_USER})?(?P<place>[^?]*)(?:\?(?P<query>.*))?")
_LOGIN_IN_TEXT = re.compile(rf"(?P<scheme>{SCHEME})(?P<user>{login_pattern(ENDS_URL)})(?P<place>)")
# Such a secret may well be an ordinary word too, as the password `postgres` is. It must not change a case's name.
_ORDINARY = re.compile(r"(?s).{0,7}|[A-Za-z]{0,15}")
# In a message it is hidden as a whole word, unless it is shorter than this.
_SHORTEST_HIDDEN_WORD = 6

_full_urls: dict[str, str] = {}
_secrets: set[str] = set()
# By secret: the environment variable that holds it.
_variables: dict[str, str] = {}


def remember_secrets(texts: Iterable[str]) -> None:
    """Learn the secrets in a user's arguments or code. They are then known wherever they turn up."""
    for text in texts:
        for secret in secrets_in(text):
            _remember(text[secret.start : secret.end])
        for url in URL_IN_TEXT.finditer(text):
            _remember(_password_in(url))


def remember_arguments(words: Sequence[str], are_of_script: bool = False) -> None:
    """A word may be a command line itself, as the value of --script is. Only there can a bare word be a key."""
    for before, word in pairwise(["", *words]):
        # A pattern holds the name of a case, and the parameters in that are data.
        if before in ("--bench", "-b"):
            continue
        option, _, value = (f"{before}={word}" if before.startswith("-") else word).partition("=")
        if option.startswith("-") and not value.startswith("--") and is_secret(option, value):
            _remember(value)
        # A key in base64 may end with the sign that joins an option and its value.
        name, bare = (option, value) if value.strip("=") else ("", word)
        if are_of_script and is_bare_key(name, bare):
            _remember(bare)
        remember_secrets([word])
        with suppress(ValueError):
            if len(inner := shlex.split(word)) > 1:
                remember_arguments(inner, are_of_script or option == "--script")


def remember_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if is_secret(name, value):
            _remember(value)
            _variables[value] = name
    remember_secrets(variables.values())


def _remember(secret: str) -> None:
    """Programs also print it escaped, or a line at a time, or without the word before it, as in `Bearer`."""
    if secret.strip("*"):
        escaped = (
            quote(os.fsencode(secret), safe=""),
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            secret.replace("'", "'\"'\"'"),
        )
        _secrets.update([secret, unquote(secret), *escaped])
        _secrets.update(part for part in secret.split() if not _ORDINARY.fullmatch(part))


def known_secrets_in(text: str) -> list[Secret]:
    """Those of this run, and tokens with an issuer's prefix. They are in order, and do not overlap."""
    return _joined(_known_secrets_in(text))


def _known_secrets_in(text: str) -> Iterator[Secret]:
    if present := [secret for secret in _secrets if secret and secret in text]:
        yield from (one for one in secrets_in(text) if text[one.start : one.end] in _secrets)
    for secret in (secret for secret in present if not _ORDINARY.fullmatch(secret)):
        yield from (Secret(*found.span(), "secret") for found in re.finditer(re.escape(secret), text))
    yield from (Secret(*found.span(), "token") for found in ISSUED_TOKEN.finditer(text))


def variable_holding(secret: str) -> str | None:
    return _variables.get(secret)


def masked(text: str) -> str:
    """The text without the secrets of this run. Nothing else changes, so it may be a name or a command."""
    return _with_masks(text, _known_secrets_in(text))


def hide(text: str) -> str:
    """For a message or another program's output: it also takes out whatever only looks like a secret."""
    for public, full in _full_urls.items():
        text = text.replace(full, public)
    # First, since a URL's pattern could take a part of a secret and leave the rest.
    text = URL_IN_TEXT.sub(lambda found: hide_in_link(found[0]), masked(text))
    suspects = list(secrets_in(text))
    for secret in (secret for secret in _secrets if len(secret) >= _SHORTEST_HIDDEN_WORD and secret in text):
        whole_word = rf"(?<![A-Za-z\d]){re.escape(secret)}(?![A-Za-z\d])"
        suspects += (Secret(*found.span(), "secret") for found in re.finditer(whole_word, text))
    return _with_masks(text, suspects)


def _with_masks(text: str, secrets: Iterable[Secret]) -> str:
    parts, done = [], 0
    for secret in _joined(secrets):
        parts.append(text[done : secret.start])
        done = secret.end
    return MASK.join([*parts, text[done:]])


def _joined(secrets: Iterable[Secret]) -> list[Secret]:
    joined: list[Secret] = []
    for secret in sorted(secrets, key=lambda one: one.start):
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(secret.end, joined[-1].end))
        else:
            joined.append(secret)
    return joined


def without_credentials(url: str) -> str:
    """The public form of a repository's or index's URL. Any query may hold a token, so all of it is dropped."""
    found = _WHOLE_URL.fullmatch(url)
    return _without_login(found) if found else url


def protect(url: str, replace: bool = True) -> str:
    """Remember the URL's credentials for this process, and return its public form."""
    public = without_credentials(url)
    if public != url:
        if replace or public not in _full_urls:
            _full_urls[public] = url
        parts = _WHOLE_URL.fullmatch(url)
        assert parts is not None
        for secret in (_password_in(parts), *(one.split("=", 1)[-1] for one in (parts["query"] or "").split("&"))):
            _remember(secret)
    elif without_scheme := re.match(r"[^/:@]+:([^/@]+)@", url):
        # This is no valid location, so an error message is about to quote it.
        _remember(without_scheme[1])
    remember_secrets([url])
    return public


def with_credentials(url: str) -> str:
    """The full form of a URL that `protect` returned. Give it only to the program that logs in."""
    return _full_urls.get(url, url)


def hide_in_link(url: str) -> str:
    """Like `without_credentials`, for a URL that may need its query: only parameters that seem secret are dropped."""
    found = _WHOLE_URL.fullmatch(url)
    if not found:
        return url
    public = _without_login(found)
    parameters = [] if found["query"] is None else found["query"].split("&")
    if kept := [one for one in parameters if not SECRET_PARAMETER.search(one.partition("=")[0])]:
        public += f"?{'&'.join(kept)}"
    # One URL may hold another, as in a proxy's address or a list without spaces.
    return _LOGIN_IN_TEXT.sub(_without_login, public)


def _without_login(url: re.Match[str]) -> str:
    user = url["user"] or ""
    # ssh needs the account's name, which is no secret. Elsewhere a name alone may be a token.
    kept = f"{re.split('[:@]', user)[0]}@" if user and "ssh" in url["scheme"].lower() else ""
    return f"{url['scheme']}{kept}{url['place']}"


def _password_in(url: re.Match[str]) -> str:
    name, _, password = (url["user"] or "").removesuffix("@").partition(":")
    # GitHub also takes the token as the name, with this fixed word as the password.
    return name if password in ("", "x-oauth-basic") and "ssh" not in url["scheme"].lower() else password
