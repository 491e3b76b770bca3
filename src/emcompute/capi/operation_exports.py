"""emc_array_apply and emc_array_evaluate: each returns 0 or raises."""

from typing import Any

from ..arrays.array import Array
from ..errors import ArgumentError
from ..webgpu.native import CData
from . import expressions, operations
from .arguments import read_arguments
from .pointers import items, text
from .tables import arrays


def emc_array_apply(name: CData, arguments: CData, count: int, out: CData, wanted: int) -> int:
    operation = text(name, "name")
    items(out, wanted, "results")
    values, names = read_arguments(items(arguments, count, "arguments"), operation)
    first = len(values) - len(names)
    if "out" in names and wanted > 1:  # Found before `out` is written.
        raise _count_error(operation, 1, wanted)
    named = dict(zip(names, values[first:], strict=True)) if names else {}
    result = operations.apply(operation, values[:first], named)
    return _hand_over(operation, result, out, wanted) if wanted or "out" not in names else 0


def emc_array_evaluate(source: CData, arguments: CData, count: int, out: CData, wanted: int) -> int:
    expression = text(source, "expression")
    items(out, wanted, "results")
    values, names = read_arguments(items(arguments, count, "arguments"), "expression")
    if len(names) < len(values):
        raise ArgumentError("expression: every argument needs a name")
    result = expressions.evaluate(expression, dict(zip(names, values, strict=True)))
    return _hand_over("expression", result, out, wanted)


def _hand_over(what: str, result: Any, out: CData, wanted: int) -> int:
    if wanted == 1 and type(result) is Array:
        return arrays.put(out, result)
    results = result if isinstance(result, tuple) else (result,)
    if not all(isinstance(array, Array) for array in results):
        raise ArgumentError(f"{what}: a result is no array")
    if len(results) != wanted:
        raise _count_error(what, len(results), wanted)
    for index, array in enumerate(results):
        arrays.put(out + index, array)
    return 0


def _count_error(what: str, found: int, wanted: int) -> ArgumentError:
    return ArgumentError(f"{what} gives {found} result(s), but result_count is {wanted}")
