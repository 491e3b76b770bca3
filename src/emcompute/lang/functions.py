"""The functions of `emcompute.lang` as Python sees them. The compiler knows each by its name.

Those on vectors also work on the host, for constants and for testing a kernel's helpers.
"""

from typing import Any, NoReturn

import numpy as np

from ..arrays.conversion import host_array
from ..errors import ArgumentError

__all__ = [
    "atomic_add",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "barrier",
    "cross",
    "dot",
    "local",
    "local_id",
    "mat",
    "norm",
    "normal",
    "random",
    "shared",
    "thread_id",
    "vec",
    "workgroup_id",
    "workgroup_max",
    "workgroup_min",
    "workgroup_sum",
]


def _outside(name: str) -> NoReturn:
    raise ArgumentError(f"lang.{name} works only in a function under @kernel; launch that with run")


def thread_id() -> Any:
    """This thread's number, or a tuple of its indices if `run` was given a shape."""
    _outside("thread_id")


def local_id() -> Any:
    """Like `thread_id`, within the workgroup."""
    _outside("local_id")


def workgroup_id() -> Any:
    """Like `thread_id`, of the workgroup among the others."""
    _outside("workgroup_id")


def shared(shape: Any, dtype: Any = np.float32) -> Any:
    """An array of zeros that the threads of a workgroup share. Its shape is a constant."""
    _outside("shared")


def local(shape: Any, dtype: Any = np.float32) -> Any:
    """An array of zeros of this thread's own. Its shape is a constant."""
    _outside("local")


def barrier() -> None:
    """Wait for all the threads of the workgroup, and see what they have written."""
    _outside("barrier")


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """`array[index] += value` as one step, which gives the old value. `index` may be a tuple."""
    _outside("atomic_add")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Like `atomic_add`, keeping the smaller value."""
    _outside("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Like `atomic_add`, keeping the larger value."""
    _outside("atomic_max")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Like `atomic_add`, keeping `value`."""
    _outside("atomic_exchange")


def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Like `atomic_exchange`, if the element has the bits of `expected`. It never fails by
    chance."""
    _outside("atomic_compare_exchange")


def workgroup_sum(value: Any) -> Any:
    """The sum over the workgroup's threads, all of which must make this call."""
    _outside("workgroup_sum")


def workgroup_max(value: Any) -> Any:
    """Like `workgroup_sum`: the largest value, or NaN if there is one."""
    _outside("workgroup_max")


def workgroup_min(value: Any) -> Any:
    """Like `workgroup_sum`: the smallest value, or NaN if there is one."""
    _outside("workgroup_min")


def random(seed: Any, counter: Any) -> Any:
    """A float from 0 up to 1, by Philox. It depends only on the integer `seed` and on `counter`,
    which is an integer or a tuple of up to four, such as `(thread, step)`."""
    _outside("random")


def normal(seed: Any, counter: Any) -> Any:
    """Like `random`, from the standard normal distribution."""
    _outside("normal")


def vec(*components: Any) -> Any:
    """A vector of some numbers. On the host it is a NumPy array."""
    return host_array(components)


def mat(*rows: Any) -> Any:
    """A matrix of some vectors or tuples. `@` multiplies it, and `.T` transposes it."""
    return host_array(rows)


def dot(a: Any, b: Any) -> Any:
    """The sum of the products of two vectors' components."""
    return np.dot(a, b)


def cross(a: Any, b: Any) -> Any:
    """The cross product of two vectors of three."""
    return np.cross(a, b)


def norm(v: Any) -> Any:
    """A vector's length, as `sqrt(dot(v, v))`."""
    return np.sqrt(np.vdot(v, v).real)
