"""Keeps the credentials in URLs out of everything that opwatch prints or stores.

A URL is passed to `protect` as it enters the program, and from then on only its public form is used. The few calls that
must log in get the full form from `with_credentials`. Text from other programs goes through `hide`.
"""

import re
from urllib.parse import unquote


def _user_pattern(stop: str) -> str:
    """Matches up to the `@` before the host. The second form allows an unescaped `/`, `?` or `#` in a password."""
    return rf"(?:[^/?#{stop}]*@|[^/?#:@\[{stop}]*:(?!\d*(?:[/?#]|$))[^{stop}]*@)"


_SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,20}://"
_USER = _user_pattern(stop=r"\x00")
_WHOLE_URL = re.compile(rf"(?s)(?P<scheme>{_SCHEME})(?P<user>{_USER})?(?P<place>[^?]*)(?:\?(?P<query>.*))?")
_ENDS_URL = r'\s"<>\\`'
URL_IN_TEXT = re.compile(rf"{_SCHEME}{_user_pattern(_ENDS_URL)}?[^'{_ENDS_URL}]*")
_LOGIN_IN_TEXT = re.compile(rf"(?P<scheme>{_SCHEME})(?P<user>{_user_pattern(_ENDS_URL)})(?P<place>)")
_SECRET_PARAMETER = re.compile(r"token|secret|pass|pwd|auth|credential|jwt|sig|key", re.IGNORECASE)
# A shorter secret is hidden only inside a URL, because the same letters may well be an ordinary word.
_SHORTEST_HIDDEN_ALONE = 8

_full_urls: dict[str, str] = {}
_secrets: set[str] = set()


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
        _secrets.update(_secrets_in(url))
    elif without_scheme := re.match(r"[^/:@]+:([^/@]+)@", url):
        # This is no valid location, so an error message is about to quote it.
        _secrets.add(without_scheme[1])
    return public


def with_credentials(url: str) -> str:
    """The full form of a URL that `protect` returned. Give it only to the program that logs in."""
    return _full_urls.get(url, url)


def hide(text: str) -> str:
    """The text without the credentials of any URL in it, and without any secret that `protect` has seen."""
    for public, full in _full_urls.items():
        text = text.replace(full, public)
    text = URL_IN_TEXT.sub(lambda found: hide_in_link(found[0]), text)
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_HIDDEN_ALONE:
            text = text.replace(secret, "***")
    return text


def hide_in_link(url: str) -> str:
    """Like `without_credentials`, for a URL that may need its query: only parameters that seem secret are dropped."""
    found = _WHOLE_URL.fullmatch(url)
    if not found:
        return url
    public = _without_login(found)
    parameters = [] if found["query"] is None else found["query"].split("&")
    if kept := [one for one in parameters if not _SECRET_PARAMETER.search(one.partition("=")[0])]:
        public += f"?{'&'.join(kept)}"
    # One URL may hold another, as in a proxy's address or a list without spaces.
    return _LOGIN_IN_TEXT.sub(_without_login, public)


def _without_login(url: re.Match[str]) -> str:
    user = url["user"] or ""
    # ssh needs the account's name, which is no secret. Elsewhere a name alone may be a token.
    kept = f"{re.split('[:@]', user)[0]}@" if user and "ssh" in url["scheme"].lower() else ""
    return f"{url['scheme']}{kept}{url['place']}"


def _secrets_in(url: str) -> set[str]:
    found = _WHOLE_URL.fullmatch(url)
    assert found is not None
    name, _, password = (found["user"] or "").removesuffix("@").partition(":")
    # GitHub also takes the token as the name, with this fixed word as the password.
    login = name if password in ("", "x-oauth-basic") and "ssh" not in found["scheme"].lower() else password
    values = {login, *(one.split("=", 1)[-1] for one in (found["query"] or "").split("&"))}
    return values | set(map(unquote, values))
