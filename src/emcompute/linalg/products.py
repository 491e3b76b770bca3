"""Products, in the standard's forms: on the last axes, and without flattening."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..arrays import calls
from ..arrays.array import Array
from ..arrays.functions import products, shapes, special_arrays
from ..arrays.functions.creation import asarray, together
from ..errors import ArgumentError
from ..ops.linalg.factoring import check_square
from .solving import inv

F = TypeVar("F", bound=Callable[..., Any])


def _alias(function: F) -> F:
    """Wraps a top-level function, so that publishing it here leaves its own `__module__` alone."""
    return functools.wraps(function)(lambda *args, **options: function(*args, **options))  # type: ignore[return-value]


cross, matmul = _alias(products.cross), _alias(products.matmul)
tensordot, vecdot = _alias(products.tensordot), _alias(products.vecdot)
matrix_transpose = _alias(shapes.matrix_transpose)


def outer(x1: Any, x2: Any, /) -> Array:
    """The product of each element of one vector with each of another.

    Example:
        emc.linalg.outer([1, 2], [1, 10])  # [[1, 10], [2, 20]]
    """
    a, b = together(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ArgumentError(f"outer: shapes {a.shape} and {b.shape} are not both vectors")
    return a[:, None] * b


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A view of a diagonal of each matrix.

    Example:
        emc.linalg.diagonal([[1, 2], [3, 4]], offset=1)  # [2]
    """
    return special_arrays.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of a diagonal of each matrix.

    Example:
        emc.linalg.trace([[1, 2], [3, 4]])  # 5
    """
    return products.trace(x, offset, -2, -1, dtype)


def multi_dot(arrays: Sequence[Any], /) -> Array:
    """The product of a chain of matrices, whose ends may be vectors. The neighbours with the
    smallest product go first.

    Example:
        emc.linalg.multi_dot([[1, 2], [[1, 0], [0, 2]], [1, 1]])  # 5
    """
    chain = together(*arrays)
    if (
        len(chain) < 2
        or any(x.ndim != 2 for x in chain[1:-1])
        or not {x.ndim for x in chain} <= {1, 2}
    ):
        raise ArgumentError(
            "multi_dot: give two or more matrices, of which the ends may be vectors"
        )
    while len(chain) > 1:
        sizes = [math.prod(a.shape[:-1] + b.shape[1:]) for a, b in itertools.pairwise(chain)]
        at = sizes.index(min(sizes))
        chain[at : at + 2] = [chain[at] @ chain[at + 1]]
    return chain[0]


def matrix_power(x: Any, n: int, /) -> Array:
    """Each matrix to a whole power, by repeated squaring. A negative power inverts it first.

    Example:
        emc.linalg.matrix_power([[1, 1], [0, 1]], 5)  # [[1, 5], [0, 1]]
    """
    x, power = asarray(x), calls.whole(n, "matrix_power: n")
    check_square("matrix_power", x.shape)
    if not power:
        identity = special_arrays.identity(x.shape[-1], x.dtype, device=x.device)
        return identity._broadcast(x.shape).copy()
    base = result = inv(x) if power < 0 else x
    for bit in f"{abs(power):b}"[1:]:
        result = result @ result
        result = result @ base if bit == "1" else result
    return x.copy() if power == 1 else result
