"""Records one call of a function, on the framework under test."""

from collections.abc import Callable
from typing import Any

from .._contract.facts import Pass
from .._contract.own_work import RecordedCall, Recording
from .._frameworks import under_test
from .array_calls import ArrayDispatcher
from .calls import Call
from .chainer_calls import ChainerDispatcher
from .dispatcher import Dispatcher, Tally
from .torch_calls import TorchDispatcher

# A function that indexes an array in a loop can make thousands of distinct calls. The longest are kept.
_MOST_CALLS = 400


def dispatcher_under_test() -> Dispatcher:
    framework = under_test()
    kind = {"torch": TorchDispatcher, "chainer": ChainerDispatcher}.get(framework.name, ArrayDispatcher)
    return kind(framework.load())


def short_name(call: Call) -> str:
    """Such as convolution, linalg.solve or LinearFunction."""
    parts = call.name.split(".")
    if call.made_with is not None:
        return parts[-1]
    return ".".join(parts[1:] if parts[0] in ("numpy", "cupy") else parts[1:2])


def record(function: Callable[[], Any], namespace: dict[str, Any]) -> Recording:
    """Each call in the recording has been replayed once."""
    dispatcher, tally = dispatcher_under_test(), Tally()
    dispatcher.record(function, namespace, tally)
    longest = set(sorted(tally.calls, key=lambda key: -tally.seconds.get(key, 0.0))[:_MOST_CALLS])
    calls, left_out = [], dict(tally.left_out)
    for key, call in tally.calls.items():
        if key not in longest:
            left_out.setdefault(call.name, f"only the {_MOST_CALLS} longest calls are kept")
            continue
        try:
            dispatcher.replay(call).run()
        except Exception as error:
            left_out[call.name] = f"it fails on other values: {type(error).__name__}: {error}"
            continue
        calls.append(
            RecordedCall(
                name=short_name(call) if call.made_with is not None else call.name.removesuffix(".default"),
                pass_=Pass(call.direction),
                shapes=tuple(one.shape for one in call.arrays),
                dtypes=tuple(one.dtype for one in call.arrays),
                calls=call.times,
                seconds=tally.seconds.get(key, 0.0),
                label=call.label,
                source=repr(call),
            )
        )
    return Recording(tuple(calls), left_out, dispatcher.threads(), dispatcher.flags())
