"""Secrets in a config. asv names environments, results and a site's folders after every value in `matrix`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from asv.config import Config

from ..system.console import say
from ..system.credentials import remember_secrets, remember_variables
from ..system.errors import OpwatchError
from ..system.secret_patterns import is_secret, secrets_in

_VARIABLE_KINDS = ("env", "env_nobuild")
_COMMAND_KEYS = ("build_command", "install_command", "uninstall_command")


def remember_config_secrets(conf: Config) -> None:
    for kind, name, value in _entries(conf.matrix, conf.include):
        if kind in _VARIABLE_KINDS:
            remember_variables({name: value})
        else:
            remember_secrets([name, value])
    remember_secrets(command for key in _COMMAND_KEYS for command in _as_texts(getattr(conf, key, None)))


def take_secrets_out_of_matrix(conf: Config) -> None:
    """Call this before an environment is opened. A variable that all environments share is inherited instead."""
    entries = list(_entries(conf.matrix, conf.include))
    in_rules = {name for _, name, _ in _entries(conf.include, conf.exclude)}
    shared = {}
    for kind, name, value in entries:
        if kind not in _VARIABLE_KINDS or not is_secret(name, value):
            _refuse_if_inside(kind, name, value)
        elif name in in_rules or conf.matrix[kind][name] not in (value, [value]):
            raise OpwatchError(
                f"{name} in the config's `matrix` or `include` is a secret, and results would be named after its "
                f"value. Take it out of the config, and set it in the shell: `export {name}=...`."
            )
        else:
            shared[kind, name] = value
    for (kind, name), value in shared.items():
        # A copy, since the config as it was written goes to Dask's workers.
        conf.matrix = {**conf.matrix, kind: {key: one for key, one in conf.matrix[kind].items() if key != name}}
        os.environ[name] = value
        say(f"{name} in the config's `matrix` is a secret. It is set for builds and benchmarks, and is not stored.")


def _refuse_if_inside(kind: str, name: str, value: str) -> None:
    if any(secrets_in(name)) or any(secrets_in(value)):
        remember_secrets([name, value])
        remedy = f"Set {name} in the shell instead, or put" if kind in _VARIABLE_KINDS else "Put"
        raise OpwatchError(
            f"'{name}' in the config's `matrix` or `include` holds a secret, and results would be named after it. "
            f"{remedy} a URL's login in ~/.netrc, pip's settings or a git credential helper."
        )


def _entries(*settings: Any) -> Iterator[tuple[str, str, str]]:
    """The kind, the name and each value. In asv's older form, a requirement stands at the top of its table."""
    tables = (table for setting in settings for table in _as_list(setting))
    for table in (table for table in tables if isinstance(table, Mapping)):
        for key, content in table.items():
            kind, named = (key, content) if isinstance(content, Mapping) else ("req", {key: content})
            for name, values in named.items():
                yield from ((kind, name, value) for value in _as_texts(values) or [""])


def _as_texts(values: Any) -> list[str]:
    return [str(value) for value in _as_list(values) if value is not None]


def _as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]
