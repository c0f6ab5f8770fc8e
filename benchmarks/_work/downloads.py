"""Notes what a trial receives over HTTP.

A new file with exactly that content is a download, and later runs may keep it. Any other file might hold a result,
with which they would skip the very work that is to be timed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any

from .imports import ImportWatch


class _Body:
    def __init__(self) -> None:
        self.size, self.digest, self.is_being_read = 0, hashlib.sha256(), False


class Downloads:
    def __init__(self) -> None:
        self._bodies: list[_Body] = []

    def watch(self, imports: ImportWatch) -> None:
        imports.on_import["http.client"] = self._watch_responses

    def digests(self) -> list[tuple[int, str]]:
        return [(body.size, body.digest.hexdigest()) for body in self._bodies]

    def _watch_responses(self, client: Any) -> None:
        """urllib, requests and the frameworks' own helpers all read through this class."""
        for name in ("read", "read1", "readinto"):
            setattr(client.HTTPResponse, name, self._noting(getattr(client.HTTPResponse, name)))

    def _noting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def read(response: Any, *arguments: Any, **keywords: Any) -> Any:
            if not hasattr(response, "opwatch_body"):
                response.opwatch_body = _Body()
                self._bodies.append(response.opwatch_body)
            body = response.opwatch_body
            # One of these methods may call another.
            is_inner, body.is_being_read = body.is_being_read, True
            try:
                result = method(response, *arguments, **keywords)
            finally:
                body.is_being_read = is_inner
            if not is_inner:
                data = memoryview(arguments[0]).cast("B")[:result] if isinstance(result, int) else result
                body.size += len(data)
                body.digest.update(data)
            return result

        return read
