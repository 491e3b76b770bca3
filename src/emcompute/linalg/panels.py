"""Blocked Householder QR. A panel of columns is factored by a tree of small QRs, in which no
workgroup waits for another. Its Q becomes one block reflector, which matmul applies to the rest."""

from typing import Any, NamedTuple

from ..arrays.array import Array
from ..arrays.functions.creation import zeros
from ..arrays.functions.manipulation import pad
from ..arrays.functions.special_arrays import eye
from ..core.geometry import ceildiv
from ..errors import LimitError
from .small import QR, REFLECTOR

_PANEL, _TALLEST_TILE = 32, 256


def adjoint(x: Array) -> Array:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


class _Reflector(NamedTuple):
    """The unitary matrix `1 - basis @ kernel @ basisᴴ`."""

    basis: Array
    kernel: Array

    def applied(self, x: Array, is_adjoint: bool = False) -> Array:
        kernel = adjoint(self.kernel) if is_adjoint else self.kernel
        return x - self.basis @ (kernel @ (adjoint(self.basis) @ x))


def _tile(x: Array) -> tuple[int, int]:
    """The largest that fits a workgroup, among those that the tree shrinks to a quarter."""
    for columns in (_PANEL >> n for n in range(6)):
        for rows in (_TALLEST_TILE >> n for n in range(7)):
            if rows >= 4 * columns and QR["reduced"].takes(x, rows, columns):
                return rows, columns
    raise LimitError("qr: the device's workgroups are too small to factor a matrix")


def _by_tree(panel: Array, height: int) -> list[Array]:
    """R and Q. Rows of zeros at the end stay that in Q, since no reflection involves them."""
    *batch, rows, columns = panel.shape
    if rows <= height:
        return QR["reduced"](panel)
    tiles = ceildiv(rows, height)
    if rows % height:
        panel = pad(panel, [*[(0, 0)] * len(batch), (0, -rows % height), (0, 0)])
    tops, own = QR["reduced"](panel.reshape(*batch, tiles, height, columns))
    r, shared = _by_tree(tops.reshape(*batch, -1, columns), height)
    q = (own @ shared.reshape(tops.shape)).reshape(*batch, -1, columns)
    return [r, q[..., :rows, :]]


class Triangulation:
    """Reflects the first `count` columns of some matrices to a triangle, and the others along."""

    def __init__(self, x: Array, count: int) -> None:
        *batch, self._rows, columns = x.shape
        (height, width), count = _tile(x), min(count, self._rows)
        #: The first `count` rows of the result.
        self.top = zeros((*batch, count, columns), x.dtype, x.device)
        self._steps: list[tuple[int, _Reflector]] = []
        for start in range(0, count, width):
            size = min(width, count - start)
            r, q = _by_tree(x[..., :size], height)
            inverse, signs = REFLECTOR(q[..., :size, :])
            q[..., :size, :] -= signs[..., None] * eye(size, dtype=x.dtype, device=x.device)
            reflector = _Reflector(q, -signs[..., None] * adjoint(inverse))
            self._steps.append((start, reflector))
            x = reflector.applied(x[..., size:], is_adjoint=True)
            rows = self.top[..., start : start + size, start:]
            rows[..., :size], rows[..., size:] = signs[..., None] * r, x[..., :size, :]
            x = x[..., size:, :]
        #: The other rows of the other columns.
        self.rest = x

    def q(self, columns: int) -> Any:
        """The first columns of Q."""
        top = self.top
        found = zeros((*top.shape[:-2], self._rows, columns), top.dtype, top.device)
        found[..., :columns, :] = eye(columns, dtype=top.dtype, device=top.device)
        for start, reflector in reversed(self._steps):
            found[..., start:, start:] = reflector.applied(found[..., start:, start:])
        return found
