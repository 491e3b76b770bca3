"""Conjugate gradients, BiCGSTAB and GMRES."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.array import Array
from ..arrays.calls import whole
from ..arrays.functions.composite import where
from ..arrays.functions.creation import asarray, zeros
from ..arrays.functions.products import vecdot
from ..arrays.functions.special_arrays import zeros_like
from ..core.promotion import DOUBLE, promote
from ..errors import ArgumentError
from ..linalg import vector_norm
from ..ops.sparse.recurrences import (
    InnerProduct,
    ResidualStep,
    Row,
    StabilisedTurn,
    Stabilising,
    Turn,
)
from .iterating import Correction, LinearSystem, Recurrence

#: GMRES looks at its residual after this many steps.
_ARNOLDI_STEPS = 10


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` for a Hermitian, positive definite `A`, by conjugate gradients.

    Args:
        A, M: Sparse or dense matrices, or LinearOperators. `M` is near the inverse of `A`.
        rtol, atol: It ends once `norm(b - A @ x) <= max(rtol * norm(b), atol)`.
        maxiter: By default ten times the order.
        callback: It gets the solution after each iteration, which then waits.

    Returns:
        `x`, and `info`. That is 0 if the true residual meets the tolerance, and negative after a
        breakdown or NaN. Otherwise it counts the iterations until `maxiter`, or until rounding
        kept the residual from falling.

    Example:
        emc.sparse.linalg.cg([[2.0, 1.0], [1.0, 2.0]], [4.0, 5.0])[0]  # [1.0, 2.0]
    """
    system = LinearSystem("cg", A, b, x0, M)

    def method(r: Array, goal: float, most: int) -> Correction:
        x, p = zeros_like(r), system.preconditioned(r).copy()
        state = Recurrence(system, vecdot(r, p), goal, most)

        def step() -> None:
            state.run(InnerProduct, p, v := system.times(p), row=Row.DIVISOR)
            state.run(ResidualStep, r, v)
            if (z := system.preconditioned(r)) is not r:
                state.run(InnerProduct, r, z)
            state.run(Turn, x, p, z, row=Row.SQUARE if z is r else Row.NEXT_RHO)

        return state.iterate(step, lambda: x, callback)

    return system.solve(method, rtol, atol, maxiter)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], Any] | None = None,
) -> tuple[Array, int]:
    """`cg` for any square `A`, by stabilised biconjugate gradients. It restarts after a breakdown.

    Example:
        emc.sparse.linalg.bicgstab([[2.0, 1.0], [0.0, 2.0]], [4.0, 4.0])[0]  # [1.0, 2.0]
    """
    system = LinearSystem("bicgstab", A, b, x0, M)

    def method(r: Array, goal: float, most: int) -> Correction:
        """It solves with `A @ M`, so the change is M times `y`."""
        y, p, first = zeros_like(r), r.copy(), r.copy()
        state = Recurrence(system, 1.0, goal, most)

        def step() -> None:
            v = system.times(system.preconditioned(p))
            state.run(InnerProduct, first, v, row=Row.DIVISOR)
            state.run(ResidualStep, r, v)
            t = system.times(system.preconditioned(r))
            state.run(InnerProduct, t, r, row=Row.DIVIDEND)
            state.run(InnerProduct, t, t, row=Row.DIVISOR)
            state.run(Stabilising, y, r, t, first)
            state.run(StabilisedTurn, y, p, r, v)

        return state.iterate(step, lambda: system.preconditioned(y), callback)

    return system.solve(method, rtol, atol, maxiter)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], Any] | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """`cg` for any square `A`, by restarted GMRES. `M` is applied on the right.

    Args:
        restart: The iterations of a cycle, by default 20. `maxiter` and `info` count cycles.
        callback_type: "x" gives the callback the solution after each cycle, and "pr_norm" each
            iteration's residual, as a share of `norm(b)`.

    Example:
        emc.sparse.linalg.gmres([[0.0, 1.0], [2.0, 0.0]], [2.0, 2.0])[0]  # [1.0, 2.0]
    """
    system = LinearSystem("gmres", A, b, x0, M)
    length = min(20 if restart is None else whole(restart, "gmres: restart"), system.order or 1)
    if length < 1 or (callback is not None and callback_type not in ("x", "pr_norm")):
        raise ArgumentError('gmres: restart is 1 or more, and a callback_type "x" or "pr_norm"')

    def cycle(residual: Array, goal: float, _: int) -> Correction:
        basis = zeros((length + 1, system.order), system.dtype, residual.device)
        hessenberg = zeros((length, length + 1), system.dtype, residual.device)
        basis[0] = residual
        for start, stop in itertools.pairwise([*range(0, length, _ARNOLDI_STEPS), length]):
            for step in range(start, stop):
                _arnoldi(system, basis[: step + 2], hessenberg[step, : step + 2])
            known: Any = (
                hessenberg[:stop, : stop + 1].numpy().T.astype(promote(system.dtype, DOUBLE))
            )
            if not np.isfinite(known).all():
                return Correction(zeros_like(residual), 1, True)
            first = np.linalg.qr(known, "complete").Q[0]
            sizes = np.sqrt(np.cumsum(abs(first[:0:-1]) ** 2))[::-1]
            if sizes[-1] <= goal:
                break
        count = min(int(np.count_nonzero(sizes > goal)) + 1, stop)
        weights = np.linalg.lstsq(known[: count + 1, :count], np.eye(count + 1, 1))[0][:, 0]
        change = system.preconditioned(asarray(weights, system.dtype, basis.device) @ basis[:count])
        if callback is not None and callback_type == "x":
            callback(system.x + system.scale * change)
        elif callback is not None:
            for size in sizes[:count]:
                callback(float(size * system.scale / system.size))
        return Correction(change, 1, False)

    return system.solve(cycle, rtol, atol, maxiter)


def _arnoldi(system: LinearSystem, basis: Array, column: Array) -> None:
    """Fill the basis's last row. Classical Gram-Schmidt takes few launches, and done twice it is as
    accurate as any."""
    known, weights = basis[:-1], []
    w = system.times(system.preconditioned(known[-1]))
    for _ in range(2):
        weights.append(vecdot(known, w))
        w = w - weights[-1] @ known
    size = vector_norm(w)
    column[:-1], column[-1], basis[-1] = weights[0] + weights[1], size, where(size > 0, w / size, 0)
