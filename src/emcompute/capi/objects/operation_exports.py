"""emc_array_apply and emc_array_evaluate: each returns 0 or raises."""

from typing import Any

import numpy as np

from ...arrays import fusion
from ...arrays.array import Array
from ...arrays.functions.creation import constant
from ...errors import ArgumentError
from ...webgpu.native import CData
from .. import expressions, operations
from ..arguments import read_arguments, read_variables
from ..pointers import ffi, items, text
from ..tables import arrays

_NAMES = {name.encode(): name for name in operations.ALL}
_string = ffi.string


def emc_array_apply(name: CData, arguments: CData, count: int, out: CData, wanted: int) -> int:
    operation = (name and _NAMES.get(_string(name))) or text(name, "name")
    if not (out and wanted == 1):
        items(out, wanted, "results")
    values, names = read_arguments(arguments, count, operation)
    named = {}
    for key in reversed(names):
        named[key] = values.pop()
    if ("out" in named and wanted != 1) or operation in operations.IN_PLACE:
        if wanted:  # Found before anything is written.
            raise _count_error(operation, int("out" in named), wanted)
        operations.apply(operation, values, named)
        return 0
    result = operations.in_c_order(operations.apply(operation, values, named))
    if wanted == 1 and type(result) is Array:
        return arrays.put(out, result)
    return _hand_over(operation, result, out, wanted)


def emc_array_evaluate(source: CData, arguments: CData, count: int, out: CData, wanted: int) -> int:
    expression = text(source, "expression")
    items(out, wanted, "results")
    variables = read_variables(arguments, count)
    # An expression that reads `out` and asks for its results uses it as any other variable.
    if not expressions.has_result(expression):
        if wanted:  # Found before anything is written.
            raise _count_error("statements alone", 0, wanted)
        result = expressions.evaluate(expression, variables)
    elif "out" not in variables or (wanted and expressions.reads(expression, "out")):
        result = expressions.evaluate(expression, variables)
    elif wanted > 1:
        raise _count_error("an expression with `out`", 1, wanted)
    else:
        result = expressions.evaluate_into(expression, variables)
        if not wanted:
            return 0
    return _hand_over("expression", result, out, wanted)


def emc_array_eval(handles: CData, count: int) -> int:
    fusion.eval(*[arrays[handle] for handle in items(handles, count, "arrays")])
    return 0


def _hand_over(what: str, result: Any, out: CData, wanted: int) -> int:
    results = result if isinstance(result, tuple | list) else () if result is None else (result,)
    results = [constant(np.array(x), None) if isinstance(x, np.generic) else x for x in results]
    if not all(isinstance(array, Array) for array in results):
        raise ArgumentError(
            f"{what}: a result is no array; emc_sparse_evaluate gives a sparse matrix"
        )
    if len(results) != wanted:
        raise _count_error(what, len(results), wanted)
    for index, array in enumerate(results):
        arrays.put(out + index, array)
    return 0


def _count_error(what: str, found: int, wanted: int) -> ArgumentError:
    return ArgumentError(f"{what} gives {found} result(s), but result_count is {wanted}")
