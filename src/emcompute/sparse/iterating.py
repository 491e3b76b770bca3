"""What the solvers share: their arguments, and the loop around the true residual."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays.array import Array
from ..arrays.calls import real, whole
from ..arrays.functions.creation import asarray, zeros
from ..arrays.functions.products import vecdot
from ..arrays.fusion import eval
from ..core.promotion import accumulator
from ..errors import ArgumentError
from ..linalg import vector_norm
from ..ops.linalg.factoring import float_dtype
from ..runtime.capture import refuse_in_recording, tapes
from ..runtime.recording import record
from .matrices import csr_array, is_sparse
from .operators import LinearOperator

#: SciPy's `info` for a breakdown.
BREAKDOWN = -10
#: The steps between two looks at the device: at least this many, and an eighth of those so far.
#: A small system takes more, since a look costs as much as ten of its steps.
_LOOK = 8
#: A recorded block has a step for each this many unknowns, and two to `_LOOK`. Each step takes
#: time to record, and each block ends by copying the state.
_UNKNOWNS_PER_STEP = 1 << 17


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
        self._a = _operator(a, device)
        self._m: Any = None if m is None else _operator(m, device)
        b, shape = asarray(b, device=device), self._a.shape
        if len(shape) != 2 or shape[0] != shape[1] or getattr(self._m, "shape", shape) != shape:
            raise ArgumentError(f"{name}: A has shape {shape}; it is square, and so is any M")
        x0 = None if x0 is None else asarray(x0, device=b.device)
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
        if found.dtype.kind == "c" != self.dtype.kind:
            raise ArgumentError(f"{self.name}: a product is complex; give its operator that dtype")
        return found.astype(self.dtype, copy=False)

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


def _operator(given: Any, device: Any) -> Any:
    if is_sparse(given):
        return csr_array(given, device=device)
    if isinstance(given, LinearOperator):
        return given
    if hasattr(given, "matvec"):  # SciPy's, which works on the host.
        return LinearOperator(given.shape, lambda x: given.matvec(x.numpy()), dtype=given.dtype)
    return asarray(given, device=device)


def square(x: Array) -> Any:
    return vecdot(x, x).real


#: The change so far, the count of steps, whether it goes on, and then a method's own arrays.
IterationState: TypeAlias = Sequence[Array]


def iterate(
    system: LinearSystem,
    step: Callable[..., IterationState],
    state: IterationState,
    callback: Callable[[Array], Any] | None,
) -> IterationState:
    """Take steps until the state says to stop. Later ones change nothing, so the host need not look
    after each. Blocks of steps are replayed where they can be."""
    state, done, block = [asarray(each.copy()) for each in state], 0, None
    length = min(max(system.order // _UNKNOWNS_PER_STEP, 2), _LOOK)
    while not done or state[2]:
        count = max(_LOOK, min(done, _LOOK**2 // length), done // 8)
        if callback is not None:
            state, done = step(*state), done + 1
            if int(state[1]) == done:
                callback(system.x + system.scale * state[0])
        elif tapes or not system.can_replay:
            state, done = _after(count, step, state), done + count
        else:
            if block is None:
                with record() as block:
                    for own, value in zip(state, _after(length, step, state), strict=True):
                        own[...] = value
            block.replay(count // length)
            done += count // length * length
    return state


def _after(
    count: int, step: Callable[..., IterationState], state: IterationState
) -> IterationState:
    for _ in range(count):
        eval(state := step(*state))  # So each step has the same kernels.
    return state
