"""Runs a kernel's function in Python, one thread after another."""

import numpy as np
import pytest

import emcompute as emc
from emcompute import lang


def _atomic(combine):
    def update(array, index, *values):
        old = np.copy(array[index])[()]
        array[index] = combine(old, *values)
        return old

    return update


_STAND_INS = {
    "vec": lambda *parts: np.float32(parts),
    "mat": lambda *rows: np.array(rows),
    "cross": np.cross,
    "norm": np.linalg.norm,
    "local": lambda shape, dtype=np.float32: np.zeros(shape, dtype),
    "atomic_add": _atomic(np.add),
    "atomic_min": _atomic(np.minimum),
    "atomic_max": _atomic(np.maximum),
    "atomic_exchange": _atomic(lambda _, value: value),
}


def in_python(function, threads, *arguments, **stand_ins):
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        for name, stand_in in (_STAND_INS | stand_ins).items():
            patch.setattr(lang, name, stand_in)
        for index in np.ndindex(threads):
            own = index if isinstance(threads, tuple) else index[0]
            patch.setattr(lang, "thread_id", lambda own=own: own)
            function(*arguments)


def assert_as_in_python(device, function, threads, *arguments, rtol=0, **options):
    """Every array ends as it does in Python."""
    is_array = [isinstance(x, np.ndarray) for x in arguments]
    ours, theirs = (
        [move(x) if wanted else x for x, wanted in zip(arguments, is_array, strict=True)]
        for move in (lambda x: emc.asarray(x, device=device), np.copy)
    )
    emc.kernel(function, **options).run(threads, *ours)
    in_python(function, threads, *theirs)
    for found, expected, wanted in zip(ours, theirs, is_array, strict=True):
        if wanted and rtol and expected.dtype.kind in "fc":
            np.testing.assert_allclose(found.numpy(), expected, rtol, rtol)
        elif wanted:
            np.testing.assert_array_equal(found.numpy(), expected)
