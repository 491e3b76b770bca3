"""Softmax and its logarithm, stable for any values because the row's largest is subtracted."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from ..ir import Builder, Value, f32
from ..runtime import builtin
from ..runtime.view import View
from . import functions, graph
from .elements import PACK
from .elementwise import evaluate
from .graph import FLOAT, leaf
from .launching import Workbench, generate, make_plan
from .operands import access, halves
from .reduction import exponential_sums
from .reduction_kernel import pairwise

#: The most values of a row that one thread keeps in registers.
_MOST_VALUES = 64
#: Eight threads with a pack each read a whole cache line.
_LEAST_LANES = 8
_RADIX = 16


def softmax(name: str, x: View, axis: int) -> View:
    dtype = graph.signature("exp", x.dtype)[-1]
    if not x.size:
        return View.new(x.engine, x.shape, dtype)
    length = x.shape[axis]
    width = builtin.workgroup_width(x.engine, shared_bytes=16)
    is_dense = math.prod(x.shape[axis + 1 :]) == 1 and x.contiguous and not x.offset % 4
    if (
        dtype == x.dtype == FLOAT
        and is_dense
        and length <= min(width * _MOST_VALUES, builtin.reach(x.engine) // 4)
    ):
        result = View.new(x.engine, x.shape, FLOAT)
        rows = [view.derive((x.size // length, length), (4 * length, 4)) for view in (result, x)]
        _in_registers(name, rows, width)
        return result

    # Two passes, for any axis, length and layout.
    values = graph.cast(leaf(x), FLOAT if dtype.itemsize < 4 else dtype)
    if values.dtype != FLOAT:
        raise graph.no_double(name)
    top, total = map(leaf, exponential_sums(x, axis, values))
    total = graph.apply("where", graph.apply("isfinite", top), total, math.nan)
    shifted = graph.apply("subtract", values, top)
    if name == "softmax":
        scale = leaf(evaluate([graph.apply("reciprocal", total)])[0])
        node = graph.apply("multiply", graph.apply("exp", shifted), scale)
    else:
        node = graph.apply("subtract", shifted, leaf(evaluate([graph.apply("log", total)])[0]))
    return evaluate([graph.cast(node, dtype)])[0]


class _Signature(NamedTuple):
    name: str
    packed: bool
    #: The threads of a row, and the loads of each.
    lanes: int
    loads: int


def _in_registers(name: str, views: list[View], width: int) -> None:
    """One pass: each row is read once, into the registers of a few threads."""
    rows, length = views[0].shape
    if cut := halves(views, whole=(1,)):
        for ends in ((0, cut[1]), (cut[1], rows)):
            _in_registers(name, [view.narrow(0, *ends) for view in views], width)
        return
    packed = not length % PACK and all(access(v.shape, v.region) == "vector" for v in views)
    # At least two values, or a compiler would fold `x - largest` to 0 even for NaN.
    slots = 1 << max(length // PACK - 1 if packed else length - 1, not packed).bit_length()
    lanes = min(width, max(1, slots // (4 if packed else 8), min(_LEAST_LANES, slots // 2)))
    signature = _Signature(name, packed, lanes, slots // lanes)
    program = generate(
        views[0].engine, signature, name, width, lambda b: _build(b, signature, width)
    )
    make_plan(program, views, [rows, length], builtin.folded(-(-rows // (width // lanes)))).run(
        views
    )


def _build(bench: Workbench, signature: _Signature, width: int) -> None:
    name, packed, lanes, loads = signature
    k, elements, step = bench.k, bench.elements, PACK if packed else 1
    target, target_start = bench.buffer("out", FLOAT, packed, writable=True)
    source, source_start = bench.buffer("x", FLOAT, packed)
    rows, length = bench.word("rows"), bench.word("length")
    row = bench.workgroup() * (width // lanes) + k.local_id[0] / lanes
    first = k.binary("min", row, rows - 1) * length
    columns = [(k.local_id[0] % lanes + load * lanes) * step for load in range(loads)]

    # Past its end a row repeats its last values, which leaves its largest as it is.
    packs = []
    for column in columns:
        at = source_start + first + k.binary("min", column, length - step)
        packs.append(
            elements.load_pack(source, at, FLOAT) if packed else [elements.load(source, at, FLOAT)]
        )
    # `max` may drop a NaN, but the sum then has it.
    largest = functools.partial(k.binary, "max")
    top = _across(
        k, "tops", pairwise(largest, [x for pack in packs for x in pack]), largest, lanes, width
    )
    shifted = [[x - top for x in pack] for pack in packs]
    powers = [[functions.exponential(k, x) for x in pack] for pack in shifted]
    add = functools.partial(k.binary, "+")
    sums = [
        k.select(c < length, pairwise(add, pack), 0)
        for c, pack in zip(columns, powers, strict=True)
    ]
    total = _across(k, "totals", pairwise(add, sums), add, lanes, width)

    scale, offset = 1.0 / total, functions.logarithm(k, total, math.e)
    for column, pack, power in zip(columns, shifted, powers, strict=True):
        values = [p * scale for p in power] if name == "softmax" else [x - offset for x in pack]
        with k.when((row < rows) & (column < length)):
            if packed:
                elements.store_pack(target, target_start + first + column, values, FLOAT)
            else:
                elements.store(target, target_start + first + column, values[0], FLOAT)


def _across(
    k: Builder,
    name: str,
    value: Value,
    combine: Callable[[Value, Value], Value],
    lanes: int,
    width: int,
) -> Value:
    """Combine a value over the threads of a row, for all of them, in at most two steps."""
    if lanes == 1:
        return value
    thread, shared = k.local_id[0], k.shared(name, f32, width)
    first, few = thread - thread % lanes, min(lanes, _RADIX)
    shared[thread] = value
    k.barrier()
    if lanes > few:
        with k.when(thread % lanes < few):
            shared[thread] = pairwise(combine, [shared[thread + n] for n in range(0, lanes, few)])
        k.barrier()
    return pairwise(combine, [shared[first + n] for n in range(few)])
