"""The sparse matrix."""

from typing import Any, NoReturn

import numpy as np

from ..arrays.array import Array
from ..arrays.calls import whole
from ..arrays.conversion import is_number, operand_dtype, storable
from ..arrays.functions.composite import where
from ..arrays.functions.creation import asarray, together, zeros
from ..arrays.functions.indexing import flatnonzero, nonzero
from ..arrays.functions.manipulation import concat
from ..arrays.functions.shapes import ndim
from ..core.geometry import checked_axis, checked_shape
from ..core.layout import DType
from ..core.promotion import INT, check_numeric, promote, total_dtype
from ..errors import ArgumentError
from ..runtime.capture import refuse_in_recording
from ..runtime.device import Device
from ..runtime.pickling import pickle_format
from .structure import Structure, assembled, carries_gradient, checked_places


class csr_array:
    """A matrix in compressed sparse rows, as in SciPy. Making one waits, to check its indices.

    Args:
        arg1: A sparse matrix of SciPy's or ours, a dense one, a shape, `(data, indices, indptr)`,
            or `(data, (rows, columns))`, in which the values for one place are added up.
        copy: Whether to copy `data` if it is an Array. The indices are always copied.

    Example:
        emc.sparse.csr_array(([2.0, 3.0], ([0, 1], [1, 1]))) @ [1.0, 10.0]  # [20.0, 30.0]
    """

    _structure: Structure
    _data: Array
    ndim = 2
    #: So that NumPy's arrays, and ours, leave their operators to this class.
    __array_ufunc__ = None

    def __init__(
        self,
        arg1: Any,
        shape: Any = None,
        dtype: Any = None,
        copy: bool = False,
        *,
        device: Device | None = None,
    ) -> None:
        shape = None if shape is None else _two_sides(shape)
        if isinstance(arg1, csr_array) and device in (None, arg1.device):
            structure, data = arg1._structure, arg1._data
        else:
            refuse_in_recording("making a sparse matrix")
            structure, data = _read(arg1, shape, dtype, device)
        if shape not in (None, structure.shape):
            raise ArgumentError(f"csr_array: the matrix has shape {structure.shape}, not {shape}")
        check_numeric("csr_array", data.dtype)
        self._structure = structure
        self._data = data.astype(data.dtype if dtype is None else dtype, copy=bool(copy))

    @classmethod
    def _of(cls, structure: Structure, data: Array) -> "csr_array":
        found = cls.__new__(cls)
        found._structure, found._data = structure, data
        return found

    def _with(self, data: Array) -> "csr_array":
        return self._of(self._structure, data)

    @property
    def shape(self) -> tuple[int, int]:
        return self._structure.shape

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def device(self) -> Device:
        return self._data.device

    @property
    def nnz(self) -> int:
        """The count of stored entries, with any zeros and duplicates."""
        return len(self._data)

    @property
    def data(self) -> Array:
        """The entries' values, which may be written or replaced."""
        return self._data

    @data.setter
    def data(self, values: Any) -> None:
        values = asarray(values, operand_dtype(values, [self]), self.device)
        check_numeric("csr_array", values.dtype)
        if values.shape != self._data.shape:
            raise ArgumentError(f"csr_array: data has shape {self._data.shape}, not {values.shape}")
        self._data = values

    @property
    def indices(self) -> Array:
        """A copy of each entry's column."""
        return self._structure.indices.copy()

    @property
    def indptr(self) -> Array:
        """A copy of where each row's entries start, and where the last end."""
        return self._structure.starts.copy()

    def __repr__(self) -> str:
        return f"<csr_array of {self.dtype}, shape {self.shape}, {self.nnz:,} entries>"

    def __reduce__(self) -> Any:
        return csr_array_v1, (self._data, self.indices, self.indptr, self.shape)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise ArgumentError("a csr_array is not dense; use its toarray() or to_scipy()")

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` on the host."""
        import scipy.sparse

        parts = self._data, self._structure.indices, self._structure.starts
        return scipy.sparse.csr_array(tuple([each.numpy() for each in parts]), self.shape)

    def toarray(self) -> Array:
        """The dense matrix, on the device."""
        found, own = zeros(self.shape, self.dtype, self.device), self._canonical()
        found[own._structure.rows, own._structure.indices] = own._data
        return found

    def _canonical(self) -> "csr_array":
        structure, adder = self._structure.canonical
        return self._of(structure, adder.times(None, self._data))

    def sum_duplicates(self) -> None:
        """Sort each row's entries, and add up those of one place."""
        own = self._canonical()
        if own.nnz < self.nnz or (own._structure.indices != self._structure.indices).any():
            vars(self).update(vars(own))  # Otherwise `data` stays the same array, as in SciPy.

    def eliminate_zeros(self) -> None:
        """Drop the entries that are 0."""
        old, kept = self._structure, flatnonzero(self._data)
        if len(kept) < self.nnz:
            self._structure = Structure.of_sorted(self.shape, old.rows[kept], old.indices[kept])
            self._data = self._data[kept]

    def copy(self) -> "csr_array":
        return self._with(self._data.copy())

    def astype(self, dtype: Any, *, copy: bool = True) -> "csr_array":
        return csr_array(self, dtype=storable(dtype), copy=copy)

    def conj(self) -> "csr_array":
        return self._with(self._data.conj())

    def transpose(self) -> "csr_array":
        """A copy. The order of its entries is worked out once for all matrices of a structure."""
        return self._of(*self._structure.transposed(self._data))

    T = property(transpose)

    def diagonal(self, k: int = 0) -> Array:
        """The `k`-th diagonal above the main one."""
        (rows, columns), k, structure = self.shape, whole(k, "diagonal: k"), self._structure
        if not -rows < k < columns:
            return zeros(0, self.dtype, self.device)
        on_it = self._with(where(structure.indices - structure.rows == k, self._data, False))
        return on_it._row_sums(self.dtype)[max(-k, 0) : min(rows, columns - k)]

    def _row_sums(self, dtype: DType) -> Array:
        return self._structure.row_sums(self._data.astype(dtype, copy=False))

    def sum(self, axis: int | None = None, dtype: Any = None) -> Array:
        """The sum of all entries, or those along an axis."""
        dtype = total_dtype(self.dtype) if dtype is None else storable(dtype)
        if axis is None:
            return self._data.sum(dtype=dtype)
        rows = self if checked_axis(axis, 2, "sum") else self.T
        working = self.dtype if self.dtype.kind == "f" and dtype.kind in "iub" else dtype
        return rows._row_sums(working).astype(dtype, copy=False)

    def __matmul__(self, x: Any) -> Array:
        if is_sparse(x):
            raise ArgumentError("matmul: only one side can be sparse; use toarray() on the other")
        x = x if type(x) is Array and x.device is self.device else self._beside(x)
        if x.ndim not in (1, 2) or x.shape[0] != self.shape[1]:
            raise ArgumentError(f"matmul: a sparse matrix of {self.shape} does not suit {x.shape}")
        check_numeric("matmul", x.dtype)
        return self._structure.times(self._data, x)

    dot = __matmul__

    def __rmatmul__(self, x: Any) -> Array:
        x = self._beside(x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.shape[0]:
            raise ArgumentError(f"matmul: {x.shape} does not suit a sparse matrix of {self.shape}")
        found: Array = (self.T @ x.T).T
        return found

    def _beside(self, x: Any) -> Array:
        return x if isinstance(x, Array) else together(self._data, x)[1]

    def __mul__(self, other: Any) -> "csr_array":
        """By a number, or by a dense array that broadcasts to its shape."""
        if is_number(other):
            return self._with(self._data * other)
        if is_sparse(other):
            raise ArgumentError("multiply: only one side can be sparse; use toarray() on the other")
        other, structure = self._beside(other), self._structure
        places = structure.rows, structure.indices
        return self._with(
            self._data * (other._broadcast(self.shape)[places] if other.ndim else other)
        )

    __rmul__ = multiply = __mul__

    def __truediv__(self, other: Any) -> "csr_array":
        if not is_number(other) and np.ndim(other):
            raise ArgumentError("a sparse matrix is divided by one number; multiply by reciprocals")
        return self._with(self._data / other)

    def __imul__(self, other: Any) -> "csr_array":
        if not is_number(other) and ndim(other):  # As in SciPy, only a number changes it in place.
            return self.multiply(other)
        self._data[...] = _same_kind((self * other)._data, self.dtype)
        return self

    def __itruediv__(self, other: Any) -> "csr_array":
        self._data[...] = _same_kind((self / other)._data, self.dtype)
        return self

    def _refuse_truth(self, *_: object) -> NoReturn:
        raise ArgumentError("a sparse matrix is not compared; use its data, nnz or toarray()")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = _refuse_truth
    __hash__ = object.__hash__

    def __neg__(self) -> "csr_array":
        return self._with(-self._data)

    def __abs__(self) -> "csr_array":
        own = self._canonical()  # The entries of one place may differ in sign.
        return own._with(abs(own._data))

    def __add__(self, other: Any) -> Any:
        """With a dense array the sum is dense. A sparse sum has no entries that are 0."""
        if is_number(other):
            if other:
                raise ArgumentError("adding a number makes a sparse matrix dense; use toarray()")
            return self.copy()
        if not is_sparse(other):
            return self.toarray() + self._beside(other)
        other = csr_array(other, device=self.device)
        if other.shape != self.shape:
            raise ArgumentError(f"add: sparse matrices of shapes {self.shape} and {other.shape}")
        refuse_in_recording("adding sparse matrices")
        parts = [(x._structure.rows, x._structure.indices, x._data) for x in (self, other)]
        rows, columns, data = map(concat, zip(*parts, strict=True))
        found = self._of(*_summed(self.shape, rows, columns, data))
        if not carries_gradient(data):  # An entry that is 0 has a derivative all the same.
            found.eliminate_zeros()
        return found

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if is_number(other):
            return self + other
        if not is_sparse(other):
            return self.toarray() - self._beside(other)
        # In its own dtype, the negative of an unsigned value would wrap around.
        other = csr_array(other, device=self.device)
        return self + -other.astype(promote(self.dtype, other.dtype), copy=False)

    def __rsub__(self, other: Any) -> Any:
        if is_number(other):
            return -self + other
        if not is_sparse(other):
            return self._beside(other) - self.toarray()
        return csr_array(other, device=self.device) - self


@pickle_format(csr_array)
def csr_array_v1(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> csr_array:
    return csr_array((data, indices, indptr), shape)


def is_sparse(value: Any) -> bool:
    """Whether it is a sparse matrix of ours or of SciPy's."""
    return isinstance(value, csr_array) or hasattr(value, "tocsr")


def _same_kind(values: Array, dtype: DType) -> Array:
    return values.astype(dtype, casting="same_kind", copy=False)


def _two_sides(shape: Any) -> tuple[int, int]:
    if len(sides := checked_shape(shape)) != 2:
        raise ArgumentError(f"csr_array: a sparse matrix has two axes, and not shape {sides}")
    return sides[0], sides[1]


def _summed(shape: Any, rows: Array, columns: Array, data: Array) -> tuple[Structure, Array]:
    structure, adder = assembled(shape, rows, columns)
    return structure, adder.times(None, data)


def _read(given: Any, shape: Any, dtype: Any, device: Device | None) -> tuple[Structure, Array]:
    if is_sparse(given):
        given = given if isinstance(given, csr_array) else given.tocsr()
        shape, given = _two_sides(given.shape), (given.data, given.indices, given.indptr)
    if not isinstance(given, tuple):
        dense = asarray(given, dtype, device)
        check_numeric("csr_array", dense.dtype)
        shape, (rows, columns) = _two_sides(dense.shape), nonzero(dense)
        checked_places(shape, 0, 0)
        return Structure.of_sorted(shape, rows, columns), dense[rows, columns]
    if len(given) == 2 and all(map(is_number, given)):
        shape, given = _two_sides(given), (np.zeros(0, dtype or np.float32), ([], []))
    is_coordinates = len(given) == 2 and hasattr(given[1], "__len__") and len(given[1]) == 2
    if not (is_coordinates or len(given) == 3):
        raise ArgumentError("csr_array: give (data, indices, indptr) or (data, (rows, columns))")
    data, *places = (given[0], *given[1]) if is_coordinates else given
    homes = [each.device for each in (data, *places) if isinstance(each, Array)]
    data = asarray(data, dtype, device or next(iter(homes), None))
    check_numeric("csr_array", data.dtype)
    first, second = (_indices(each, data.device) for each in places)
    if data.shape != first.shape or (is_coordinates and data.shape != second.shape):
        raise ArgumentError(f"csr_array: data of shape {data.shape} needs an index for each entry")
    if is_coordinates:
        return _summed(checked_places(shape, first, second), first, second, data)
    structure = Structure.checked(shape, first, second)
    return structure, data[: structure.count]


def _indices(given: Any, device: Device) -> Array:
    found = asarray(given, device=device)
    if found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
        raise ArgumentError(
            f"csr_array: indices are vectors of integers, not {found.dtype} of shape {found.shape}"
        )
    return found if found.size else found.astype(INT)
