"""Runs the kernels that factor batches of small matrices."""

import math
from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.functions.manipulation import concat
from ..core.geometry import ceildiv
from ..graph.functions import Function
from ..graph.nodes import Node
from ..ops.linalg.householder import BlockReflector, SmallQR
from ..ops.linalg.jacobi import Jacobi
from ..ops.linalg.teams import TeamRoutine
from ..plans.target import Target


class SmallFactoring:
    """Call it with matrices for the results of a routine, which are views of one array."""

    def __init__(self, routine: TeamRoutine) -> None:
        def build(x: Node) -> Node:
            return routine.of(x)

        self._routine, self._call = routine, (Function(routine.name, build),)

    def takes(self, x: Array, rows: int, columns: int) -> bool:
        """Whether matrices of a shape fit a workgroup, with the dtype and the device of `x`."""
        return self._routine.fits(target_of(x), x.dtype, rows, columns)

    def __call__(self, x: Array) -> list[Array]:
        batch, sides = x.shape[:-2], x.shape[-2:]
        x, shapes = x.reshape(-1, *sides), self._routine.shapes(*sides)
        each = max(abs(x.strides[0]), sum(map(math.prod, shapes)) * x.itemsize)
        span = sum([abs(stride) * n for stride, n in zip(x.strides[1:], sides, strict=True)])
        reach = target_of(x).reach // 2
        if span > reach:
            return self(x.copy().reshape(*batch, *sides))
        most = ceildiv(reach, each)
        parts = [self._results(x[n : n + most], shapes) for n in range(0, len(x), most)]
        whole = [concat(each) if parts[1:] else each[0] for each in zip(*parts, strict=True)]
        return [each.reshape(*batch, *each.shape[1:]) for each in whole]

    def _results(self, x: Array, shapes: list[Any]) -> list[Array]:
        flat, found = dispatch(self._call, (x,)), []
        for shape in shapes:
            size = len(x) * math.prod(shape)
            found.append(flat[:size].reshape(len(x), *shape))
            flat = flat[size:]
        return found


def target_of(x: Array) -> Target:
    target: Target = x._view.engine.target
    return target


QR = {mode: SmallFactoring(SmallQR("qr", mode)) for mode in ("reduced", "complete", "r")}
REFLECTOR = SmallFactoring(BlockReflector("block reflector"))
#: By whether they give vectors.
EIGH = [SmallFactoring(Jacobi(name, True, bool(n))) for n, name in enumerate(("eigvalsh", "eigh"))]
SVD = [SmallFactoring(Jacobi(name, False, bool(n))) for n, name in enumerate(("svdvals", "svd"))]
#: By whether the matrices are Hermitian.
SWEEP = [
    SmallFactoring(Jacobi(name, bool(n), True, True)) for n, name in enumerate(("svd", "eigh"))
]
