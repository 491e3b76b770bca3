"""Matrix products of any shape, layout and size, with a fused last step."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..errors import ArgumentError
from ..runtime import builtin
from ..runtime.copying import contiguous, copy
from ..runtime.engine import Engine
from ..runtime.filling import fill
from ..runtime.geometry import Region, Shape, c_strides, collapse, cut_axis
from ..runtime.view import DType, View
from ..wgsl.types import round_up
from . import graph, matmul_tiles
from .elements import PACK, check_computable
from .elementwise import evaluate
from .formula import Formula, flatten
from .graph import FLOAT, Node, leaf
from .launching import generate, make_plan
from .matmul_kernel import Signature, build_product, build_total
from .operands import MOST_ELEMENTS, access
from .reduction import reduce

#: An activation, on the sums after the bias has been added.
Activation: TypeAlias = Callable[[Node], Node]


def matmul(
    a: View,
    b: View,
    bias: View | None = None,
    activation: Activation | None = None,
    name: str = "matmul",
) -> View:
    """As in NumPy. `bias` has a value for each column."""
    if not a.shape or not b.shape:
        raise ArgumentError(f"{name}: shapes {a.shape} and {b.shape} include a scalar; use *")
    left = a if len(a.shape) > 1 else a.index(None)
    right = b if len(b.shape) > 1 else b.index((..., None))
    (*_, m, depth), (*_, other_depth, n) = left.shape, right.shape
    if depth != other_depth:
        raise ArgumentError(
            f"{name}: shapes {a.shape} and {b.shape} differ in their inner size, "
            f"{depth} and {other_depth}"
        )
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise ArgumentError(
            f"{name}: the batches of {a.shape} and {b.shape} do not broadcast"
        ) from None
    dtypes = [view.dtype for view in (a, b, bias) if view is not None]
    graph.check_numeric(name, *dtypes)
    dtype = graph.promote(*dtypes)
    check_computable(a.engine, name, dtype)
    product = _Product(name, dtype, activation)

    # Against a single matrix, a batch is just more rows.
    rows = left.reshaped((math.prod(left.shape[:-1]), depth)) if len(right.shape) == 2 else None
    result = product.run(rows or left, right, bias)
    shape = (*batch, *[m][: len(a.shape) - 1], *[n][: len(b.shape) - 1])
    return result.derive(shape, c_strides(shape, result.dtype.itemsize))


class _Product:
    def __init__(self, name: str, dtype: DType, activation: Activation | None) -> None:
        self._name, self._dtype, self._activation = name, dtype, activation
        #: What the sums are kept in.
        self._wide = graph.accumulator(dtype)

    def _last_step(self, sums: Node, bias: View | None) -> Node:
        if bias is not None:
            sums = graph.apply("add", sums, graph.cast(leaf(bias), self._wide))
        if self._activation is None:
            return graph.cast(sums, self._dtype)
        if self._dtype.kind == "f":
            return graph.cast(self._activation(sums), self._dtype)
        return self._activation(graph.cast(sums, self._dtype))

    def _finished(self, sums: View, bias: View | None) -> View:
        node = self._last_step(leaf(sums), bias)
        return sums if node.name == "input" else evaluate([node])[0]

    def run(self, a: View, b: View, bias: View | None) -> View:
        """A contiguous result, from operands of at least two axes."""
        engine = a.engine
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        if 0 in shape or not a.shape[-1]:
            sums = View.new(engine, shape, self._wide)
            fill(sums, bytes(self._wide.itemsize))
            return self._finished(sums, bias)
        if 1 in shape[-2:] and len(shape) < 8:  # Memory bound, so a fused reduction is fastest.
            x, y = (
                graph.cast(leaf(v), self._wide)
                for v in (a.index((..., None)), b.index((..., None, slice(None), slice(None))))
            )
            sums = reduce(
                "sum", graph.apply("multiply", x, y), (len(shape) - 1,), False, self._wide
            )
            return self._finished(sums, bias)
        if cut := self._cut(a, b, shape):
            return self._in_halves(a, b, bias, shape, *cut)
        return self._tiled(a, b, bias, shape)

    def _cut(self, a: View, b: View, shape: Shape) -> tuple[int, int] | None:
        """Where to cut (batches..., rows, columns, depth) if an operand, the padded copy that it
        may need or the result is too large for a binding."""
        size, batch = self._wide.itemsize, shape[:-2]
        regions = []
        for view, absent in ((a, -2), (b, -3), (None, -1)):
            own = shape if view is None else view.shape
            padded = c_strides((*own[:-1], round_up(own[-1], PACK)), size)
            for strides in [padded] if view is None else [padded, view.strides]:
                lead = [s if n > 1 else 0 for n, s in zip(own[:-2], strides, strict=False)]
                last = list(strides[-2:] if view is not b else strides[:-3:-1])
                last.insert(3 + absent, 0)
                regions.append(
                    Region(0, (*[0] * (len(batch) - len(lead)), *lead, *last), PACK * size)
                )
        reach = min(builtin.reach(a.engine), MOST_ELEMENTS * 2)
        return cut_axis((*shape, a.shape[-1]), regions, reach, 1 << 62)

    def _in_halves(
        self, a: View, b: View, bias: View | None, shape: Shape, axis: int, middle: int
    ) -> View:
        from_end = axis - len(shape)  # 0 is the depth, -1 the columns and -2 the rows.
        axes = {0: (-1, -2), -1: (None, -1), -2: (-2, None)}.get(from_end, (from_end, from_end))

        def part(view: View, own: int | None, start: int, stop: int) -> View:
            if own is None or -own > len(view.shape) or view.shape[own] == 1:
                return view
            return view.narrow(own % len(view.shape), start, stop)

        bounds = (0, middle), (middle, (*shape, a.shape[-1])[axis])
        halves = [(part(a, axes[0], *ends), part(b, axes[1], *ends)) for ends in bounds]
        if from_end == 0:
            plain = _Product(self._name, self._wide, None)
            first, second = (leaf(plain.run(*pair, None)) for pair in halves)
            return evaluate([self._last_step(graph.apply("add", first, second), bias)])[0]
        result = None
        for ends, pair in zip(bounds, halves, strict=True):
            piece = self.run(*pair, bias and part(bias, -1 if from_end == -1 else None, *ends))
            result = result or View.new(a.engine, shape, piece.dtype)
            copy(result.narrow(axis, *ends), piece)
        assert result is not None
        return result

    def _in_packs(self, view: View) -> tuple[View, int]:
        """An operand in a dtype that the kernel reads, with whole packs along one of its last two
        axes, and which. The copy that an odd size needs is cheap beside the product."""
        if view.dtype != self._wide and not (view.dtype == np.float16 and self._wide == FLOAT):
            (view,) = evaluate([graph.cast(leaf(view), self._wide)])
        for axis in (-1, -2)[: len(view.shape)]:
            if access(view.shape, view.region, axis) == "vector" and min(view.strides) >= 0:
                return view, axis
        padded = padded_rows(view.engine, view.shape, view.dtype)
        copy(padded, view)
        return padded, -1

    def _tiled(self, a: View, b: View, bias: View | None, shape: Shape) -> View:
        engine, wide = a.engine, self._wide
        (*batch, m, n), depth = shape, a.shape[-1]
        (a, a_axis), (b, b_axis) = self._in_packs(a), self._in_packs(b)
        bias = bias and self._in_packs(bias)[0]
        a, b = (view.broadcast((*batch, *view.shape[-2:]), self._name) for view in (a, b))
        lengths, steps = collapse(
            tuple(batch), [v.region._replace(strides=v.strides[:-2]) for v in (a, b)]
        )
        batches, stride = math.prod(batch), round_up(n, PACK)

        tile, parts = matmul_tiles.choose(engine, batches, m, n, depth, wide.itemsize)
        room = builtin.reach(engine) // (batches * m * stride * wide.itemsize)
        if parts > max(room, 1) and engine.info.device_type == "software":
            return self._in_halves(a, b, bias, shape, len(shape), depth // 2)
        chunk = round_up(-(-depth // max(1, min(parts, room))), tile.depth)
        parts = -(-depth // chunk)

        sums = Node(engine, "input", wide, shape, value=_Sums)
        last_step, _, scalars = flatten([self._last_step(sums, bias)])
        result = padded_rows(engine, shape, last_step.results[0])
        whole = result.derive((batches * m * stride,), (result.dtype.itemsize,))
        finishing = [whole, bias] if bias else [whole]
        partial = View.new(engine, (parts * whole.size,), wide) if parts > 1 else None

        signature = Signature(
            tile,
            ((a.dtype, a_axis == -1), (b.dtype, b_axis == -2)),
            depth % tile.depth != 0,
            len(lengths),
            flatten([sums])[0] if partial else last_step,
        )
        program = generate(
            engine,
            signature,
            "matmul",
            tile.threads,
            lambda bench: build_product(bench, signature),
            checked=False,
        )
        across, down = -(-n // tile.columns), -(-m // tile.rows)
        groups = across * down * batches * parts
        words = [m, n, depth, chunk, across, down, batches, groups]
        words += [
            v.strides[-3 - axis] // v.dtype.itemsize for v, axis in ((a, a_axis), (b, b_axis))
        ]
        words += [stride, *lengths[1:], *(s // r.itemsize for r in steps for s in r.strides)]
        views, own = ([partial, a, b], b"") if partial else ([*finishing, a, b], scalars)
        make_plan(program, views, words, builtin.folded(groups), len(own)).run(views, own)
        if partial:
            _add_parts(last_step, scalars, [*finishing, partial], parts, stride)
        return contiguous(result)


class _Sums:
    """Stands for the kernel's sums among the inputs of its last step."""

    key = "sums"


def padded_rows(engine: Engine, shape: Shape, dtype: DType) -> View:
    """New memory in which every row starts a pack."""
    whole = View.new(engine, (*shape[:-1], round_up(shape[-1], PACK)), dtype)
    return whole.narrow(len(shape) - 1, 0, shape[-1])


def _add_parts(
    last_step: Formula, scalars: bytes, views: list[View], parts: int, stride: int
) -> None:
    engine, packs = views[0].engine, views[0].size // PACK
    width = builtin.workgroup_width(engine, shared_bytes=32)
    program = generate(
        engine,
        ("total", last_step),
        "matmul total",
        width,
        lambda bench: build_total(bench, last_step, width),
    )
    slots = max(1, width >> min(max(parts // 4, 1).bit_length() - 1, 5))
    words = [packs, parts, stride, slots.bit_length() - 1]
    make_plan(program, views, words, builtin.folded(-(-packs // slots)), len(scalars)).run(
        views, scalars
    )
