"""What the solvers share: their arguments, and the loop around the true residual."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array import Array, dispatch
from ..arrays.calls import real, whole
from ..arrays.conversion import operand_dtype
from ..arrays.functions.creation import asarray, zeros
from ..core.promotion import UINT, accumulator
from ..errors import ArgumentError
from ..linalg import vector_norm
from ..ops.linalg.factoring import float_dtype
from ..ops.sparse.recurrences import STAGE, Row, SolverKernel, table_shape
from ..runtime.capture import refuse_in_recording, tapes
from ..runtime.recording import record
from .matrices import csr_array, is_sparse
from .operators import LinearOperator
from .structure import MOST

#: SciPy's `info` for a breakdown.
BREAKDOWN = -10
#: The fewest steps between two reads of the control words. A long run takes an eighth of its steps
#: so far.
_FEWEST_STEPS = 8
#: A read takes as long as a step on about `_READ_UNKNOWNS` unknowns. So a smaller system takes more
#: steps for each read, up to `_MOST_STEPS_FOR_A_READ`.
_READ_UNKNOWNS, _MOST_STEPS_FOR_A_READ = 1 << 23, 32


class Correction(NamedTuple):
    """What a method makes of a residual of length 1."""

    change: Array
    steps: int
    has_broken_down: bool


class LinearSystem:
    def __init__(self, name: str, a: Any, b: Any, x0: Any, m: Any) -> None:
        refuse_in_recording(f"{name}, which waits for its residual,")
        homes = [x.device for x in (a, b, x0, m) if isinstance(x, Array | csr_array)]
        self.name, device = name, next(iter(homes), None)
        self._a = _operator(name, a, device)
        self._m: Any = None if m is None else _operator(name, m, device)
        b, shape = asarray(b, operand_dtype(b, [self._a, x0]), device), self._a.shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ArgumentError(f"{name}: A has shape {shape}; give a square matrix")
        if self._m is not None and self._m.shape != shape:
            raise ArgumentError(f"{name}: M has shape {self._m.shape}; any M has A's, {shape}")
        x0 = None if x0 is None else asarray(x0, operand_dtype(x0, [self._a, b]), b.device)
        for each in (b, x0):
            if each is not None and each.shape not in (shape[:1], (shape[0], 1)):
                raise ArgumentError(f"{name}: shape {each.shape} does not suit A, of {shape}")
        dtypes = [
            x.dtype for x in (self._a, b, x0, self._m) if x is not None and x.dtype is not None
        ]
        self.dtype = accumulator(float_dtype(name, *dtypes))
        self.b, self.order = b.reshape(-1).astype(self.dtype, copy=False), shape[0]
        self.x = (
            zeros(self.order, self.dtype, b.device)
            if x0 is None
            else x0.reshape(-1).astype(self.dtype)
        )
        #: The length of `b`, and that of the residual that a method is working on.
        self.size = self.scale = vector_norm(self.b).item()
        #: A function of the user's may read, or count its calls.
        self.can_replay = not any(isinstance(x, LinearOperator) for x in (self._a, self._m))

    def _product(self, matrix: Any, x: Array) -> Array:
        found: Array = matrix @ x
        if found.dtype.kind == "c" and self.dtype.kind != "c":
            raise ArgumentError(f"{self.name}: a product is complex; give its operator that dtype")
        # A function of the user's may give its argument, or any other view.
        return found.astype(self.dtype, copy=isinstance(matrix, LinearOperator))

    def times(self, x: Array) -> Array:
        return self._product(self._a, x)

    def preconditioned(self, x: Array) -> Array:
        return x if self._m is None else self._product(self._m, x)

    def solve(
        self, method: Callable[[Array, float, int], Correction], rtol: Any, atol: Any, most: Any
    ) -> tuple[Array, int]:
        """The method gets a residual of length 1, so no square overflows; the length to reach; and
        its most steps. Its own residual drifts from the true one, so it may be run again."""
        rtol, atol = real(rtol, f"{self.name}: rtol"), real(atol, f"{self.name}: atol")
        most = 10 * self.order + 1 if most is None else whole(most, f"{self.name}: maxiter")
        if not (rtol >= 0 and atol >= 0 and most > 0):
            raise ArgumentError(f"{self.name}: rtol and atol are 0 or more, and maxiter 1 or more")
        if not self.size:
            return zeros(self.order, self.dtype, self.b.device), 0
        goal, done, before, has_broken_down = max(atol, rtol * self.size), 0, math.inf, False
        while True:
            residual = self.b - self.times(self.x)
            self.scale = size = vector_norm(residual).item()
            if size <= goal < math.inf:
                return self.x, 0
            if not math.isfinite(size) or (has_broken_down and size >= before):
                return self.x, BREAKDOWN
            if done >= most or size >= before:  # Rounding keeps it from getting any nearer.
                return self.x, max(done, 1)
            # Below the dtype's epsilon a method's own residual says nothing of the true one.
            bound = max(goal / size, float(np.finfo(self.dtype).eps))
            change, steps, has_broken_down = method(residual / size, bound, most - done)
            self.x, done, before = self.x + size * change, done + max(steps, 1), size


def _operator(name: str, given: Any, device: Any) -> Any:
    if is_sparse(given):
        return csr_array(given, device=device)
    if isinstance(given, LinearOperator):
        return given
    if hasattr(given, "matvec"):  # SciPy's, which works on the host.
        return LinearOperator(given.shape, lambda x: given.matvec(x.numpy()), dtype=given.dtype)
    if callable(given):
        raise ArgumentError(
            f"{name}: a function has no shape; give LinearOperator(shape, function)"
        )
    return asarray(given, device=device)


class Recurrence:
    """The state that conjugate gradients and BiCGSTAB keep on the device, beside their vectors."""

    def __init__(self, system: LinearSystem, rho: Array | float, goal: float, most: int) -> None:
        self._system, device = system, system.b.device
        self._table = zeros(table_shape(system.order), system.dtype, device)
        self._table[Row.BOUND, 0], self._table[Row.RHO, 0] = goal**2, rho
        self._control = asarray([0, min(most, MOST), 1], UINT, device)

    def run(self, kernel: type[SolverKernel], *vectors: Array, row: Row = Row.NEXT_RHO) -> None:
        call = STAGE, self._system.name, kernel, int(row)
        dispatch(call, (self._table, self._control, *vectors))

    def iterate(
        self,
        step: Callable[[], None],
        change: Callable[[], Array],
        callback: Callable[[Array], Any] | None,
    ) -> Correction:
        """Take steps until the device says to stop. Later ones change nothing, so the host need not
        look after each."""
        system, steps, goes_on, recording = self._system, 0, True, None
        if system.can_replay and callback is None and not tapes:
            with record() as recording:
                step()
        patience = min(_READ_UNKNOWNS // system.order, _MOST_STEPS_FOR_A_READ)
        while goes_on:
            count = max(_FEWEST_STEPS, min(steps, patience), steps // 8) if callback is None else 1
            if recording is None:
                for _ in range(count):
                    step()
            else:
                recording.replay(count)
            before, (steps, _, goes_on) = steps, self._control.tolist()
            if callback is not None and steps > before:
                callback(system.x + system.scale * change())
        return Correction(change(), steps, has_broken_down=not steps)
