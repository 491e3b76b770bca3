"""emc_sparse_*: each function returns 0 or raises."""

from ...errors import ArgumentError
from ...sparse import csr_array
from ...webgpu.native import CData
from .. import expressions
from ..arguments import read_variables
from ..pointers import result, text
from ..tables import arrays, matrices


def emc_sparse_create(
    data: CData, indices: CData, indptr: CData, rows: int, columns: int, out: CData
) -> int:
    parts = arrays[data], arrays[indices], arrays[indptr]
    return matrices.put(result(out), csr_array(parts, (rows, columns)))


def emc_sparse_assemble(
    data: CData, down: CData, across: CData, rows: int, columns: int, out: CData
) -> int:
    parts = arrays[data], (arrays[down], arrays[across])
    return matrices.put(result(out), csr_array(parts, (rows, columns)))


def emc_sparse_from_array(dense: CData, out: CData) -> int:
    return matrices.put(result(out), csr_array(arrays[dense]))


def emc_sparse_evaluate(source: CData, arguments: CData, count: int, out: CData) -> int:
    result(out)
    found = expressions.evaluate(text(source, "expression"), read_variables(arguments, count))
    if not isinstance(found, csr_array):
        raise ArgumentError("expression: its result is no sparse matrix")
    return matrices.put(out, found)


def emc_sparse_shape(matrix: CData, out: CData) -> int:
    result(out)[0:2] = matrices[matrix].shape
    return 0


emc_sparse_free = matrices.free
