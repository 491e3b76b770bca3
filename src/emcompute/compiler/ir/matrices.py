"""The operations on subgroup matrices, with their checks."""

from ...errors import ArgumentError
from .module import ModuleBuilder
from .nodes import Effect, Op
from .types import SubgroupMatrix, Type
from .values import Memory, Value, ValueLike


def _order(column_major: bool) -> str:
    return "col_major" if column_major else "row_major"


def _check(name: str, kind: object, memory: object) -> None:
    if not isinstance(kind, SubgroupMatrix):
        raise ArgumentError(f"ir: {name} takes a subgroup matrix, not {kind}")
    if not isinstance(memory, Memory) or memory._is_atomic or memory._name._block is not None:
        raise ArgumentError(f"ir: {name} takes a buffer or workgroup memory, without atomics")


def load(
    module: ModuleBuilder,
    kind: Type,
    memory: Memory,
    offset: Value,
    stride: Value,
    column_major: bool,
) -> Value:
    _check("load_matrix", kind, memory)
    text, operands = f"{module.held(kind)}, {_order(column_major)}", (memory._name, offset, stride)
    return module.value(kind, Op.LOAD_MATRIX, text, *operands, effect=Effect.READS)


def store(
    module: ModuleBuilder,
    matrix: Value,
    memory: Memory,
    offset: Value,
    stride: Value,
    column_major: bool,
) -> None:
    _check("store_matrix", getattr(matrix, "type", matrix), memory)
    if not memory._writable:
        raise ArgumentError(f"ir: {memory._name._text} is read-only; pass writable=True")
    module.statement(Op.STORE_MATRIX, _order(column_major), memory._name, offset, matrix, stride)


def multiply_add(module: ModuleBuilder, *operands: ValueLike) -> Value:
    values = [x for x in operands if isinstance(x, Value) and isinstance(x.type, SubgroupMatrix)]
    parts = [x.type.parts for x in values if isinstance(x.type, SubgroupMatrix)]
    if [each[0] for each in parts] != ["left", "right", "result"]:
        raise ArgumentError("ir: fma takes a left, a right and a result matrix, in that order")
    (_, first, m, k), (_, second, other_k, n), (*_, rows, columns) = parts
    if (first, m, n, k) != (second, rows, columns, other_k):
        raise ArgumentError(f"ir: {', '.join(str(x.type) for x in values)} make no product")
    return module.value(values[2].type, Op.CALL, "subgroupMatrixMultiplyAccumulate", *values)
