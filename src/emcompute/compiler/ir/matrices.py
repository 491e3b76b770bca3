"""The checks of operations on subgroup matrices, and their product."""

from ...errors import ArgumentError
from .module import ModuleBuilder
from .nodes import Op
from .types import SubgroupMatrix
from .values import Memory, Value, ValueLike


def layout_name(column_major: bool) -> str:
    return "col_major" if column_major else "row_major"


def check_transfer(name: str, kind: object, memory: object) -> None:
    if not isinstance(kind, SubgroupMatrix):
        raise ArgumentError(f"ir: {name} takes a subgroup matrix, not {kind}")
    if not isinstance(memory, Memory) or memory._is_atomic or memory._name._block is not None:
        raise ArgumentError(f"ir: {name} takes a buffer or workgroup memory, without atomics")


def multiply_add(module: ModuleBuilder, *operands: ValueLike) -> Value:
    values = [x for x in operands if isinstance(x, Value) and isinstance(x.type, SubgroupMatrix)]
    parts = [x.type.parts for x in values if isinstance(x.type, SubgroupMatrix)]
    if [each[0] for each in parts] != ["left", "right", "result"]:
        raise ArgumentError("ir: fma takes a left, a right and a result matrix, in that order")
    (_, first, m, k), (_, second, other_k, n), (*_, rows, columns) = parts
    if (first, m, n, k) != (second, rows, columns, other_k):
        raise ArgumentError(f"ir: {', '.join(str(x.type) for x in values)} make no product")
    return module.value(values[2].type, Op.CALL, "subgroupMatrixMultiplyAccumulate", *values)
