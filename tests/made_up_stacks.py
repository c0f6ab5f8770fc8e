"""The stacks of a script whose sort has changed, as a sampler would see them under the harness."""

import random

from opwatch.model.explanation import Frame, StackTime

NUMPY = "_multiarray_umath.cpython-311-x86_64-linux-gnu.so"
HARNESS = tuple(Frame(f"harness{number}", "worker.py", number + 1) for number in range(12))
STEP = Frame("step", "order.py", 7)
NEW = Frame(f"aquicksort_<npy::long_tag&, <img src=x onerror=alert(1)></script>'\"{', long' * 30}>", library=NUMPY)
OLD = Frame("avx512_argsort<long>", "sort.cpp", 40, NUMPY)
MALLOC = Frame("malloc", library="libc.so.6")


def compiled(name, count):
    return tuple(Frame(f"{name}{number}", library=NUMPY) for number in range(count))


def changed_sort():
    """The base takes 10 ms and the head 15 ms. A thousand callers share the 1 ms that `malloc` adds."""
    chance, top = random.Random(0), (*HARNESS, STEP)
    sort = (*top, Frame("argsort", "numpy/fromnumeric.py", 1100), *compiled("dispatch", 130))
    layers = [(*top, Frame(f"layer{number}", "model.py", number + 1)) for number in range(10)]
    return (
        StackTime((*sort, NEW), 0, 6e-3),
        StackTime((*sort, OLD), 2e-3, 0),
        StackTime((*top, Frame("(waiting)")), 1e-3, 1e-3),
        *(StackTime((*layer, *compiled("gemm", 20)), 6e-4, 6e-4) for layer in layers),
        *(StackTime((*chance.choice(layers), *compiled(f"op{at}_", 8), MALLOC), 1e-6, 2e-6) for at in range(1000)),
    )


def reversed_sides(stacks):
    return tuple(StackTime(frames, head, base) for frames, base, head in stacks)
