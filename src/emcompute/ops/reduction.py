"""Reductions over any axes, of an array or of a whole element-wise expression.

Threads fold a few values each, a workgroup folds their results as a tree, and further passes fold
the workgroups'. No step adds more than 32 values in a row, so a sum is as accurate as a pairwise
one; and with no atomics it is the same on every run.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ArgumentError, LimitError
from ..runtime import builtin
from ..runtime.copying import copy
from ..runtime.engine import Engine
from ..runtime.filling import fill
from ..runtime.geometry import Region, Shape, c_strides, collapse, cut_axis
from ..runtime.view import DType, View
from . import graph
from .elements import PACK, check_computable
from .elementwise import evaluate, within_limits
from .formula import Formula, flatten
from .graph import BOOL, FLOAT, INT, Node, leaf
from .launching import (
    Plan,
    element_strides,
    generate,
    make_plan,
    remembered,
)
from .operands import MOST_ELEMENTS, access, aligned
from .reduction_kernel import LOG_SUM, UNROLL, ReductionKernel, Signature, is_search, state_dtypes

#: Each reduction, and the operation that combines two of its partial results.
REDUCTIONS = {
    "sum": "add",
    "mean": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "any": "maximum",
    "all": "minimum",
    "argmax": "greater",
    "argmin": "less",
}

#: The most rounds of loads that a thread goes.
_MOST_LAPS = 8
#: How many workgroups it takes to keep a large GPU busy.
_BUSY = 2048


def reduce(name: str, node: Node, axes: Shape, keepdims: bool, dtype: DType | None = None) -> View:
    engine, shape = node.engine, node.shape
    engine.check()
    graph.check_numeric(name, node.dtype)
    count = math.prod(shape[axis] for axis in axes)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    node, result_dtype = _accumulated(name, node, dtype)
    combine = REDUCTIONS[name]
    if not count and name.endswith(("max", "min")):
        raise ArgumentError(f"{name}: axis {axes} of shape {shape} has no elements to choose from")
    if is_search(combine) and count > 1 << 31:
        raise LimitError(f"{name}: {count:,} elements are more than an int32 index can number")

    if 0 in shape:
        own = INT if is_search(combine) else node.dtype
        result = View.new(engine, tuple(shape[axis] for axis in kept), own)
        fill(result, np.array(name in ("prod", "all"), own).tobytes())
    else:
        formula, views, scalars = flatten([within_limits(node, 1 + is_search(combine))])
        order = (*kept, *sorted(axes))
        views = [aligned(view).broadcast(shape, name).permute(order) for view in views]
        lengths = tuple(shape[axis] for axis in order)
        counter = Region(0, (0,) * len(kept) + c_strides(lengths[len(kept) :], 1), 1)
        job = _Job(engine, name, combine, formula, scalars, len(kept))
        result = job.fold(lengths, views, counter if is_search(combine) else None)[-1]

    last = graph.apply("divide", leaf(result), float(count)) if name == "mean" else leaf(result)
    last = graph.cast(last, result_dtype)
    result = result if last.name == "input" else evaluate([last])[0]
    final = tuple(1 if axis in axes else n for axis, n in enumerate(shape)) if keepdims else None
    return (
        result if final is None else result.derive(final, c_strides(final, result_dtype.itemsize))
    )


def exponential_sums(view: View, axis: int, values: Node) -> list[View]:
    """Along an axis of `values`, a float32 node over one view: the largest, and the sum of the
    exponentials of the differences from it. The axis is kept, and must not be empty."""
    one = graph.as_node(view.engine, "softmax", 1.0, FLOAT)
    formula, _, scalars = flatten([values, one])
    moved = aligned(view).permute([*(a for a in range(len(view.shape)) if a != axis), axis])
    job = _Job(view.engine, "softmax sums", LOG_SUM, formula, scalars, len(view.shape) - 1)
    kept = (*view.shape[:axis], 1, *view.shape[axis + 1 :])
    return [part.derive(kept, c_strides(kept, 4)) for part in job.fold(moved.shape, [moved], None)]


def _accumulated(name: str, node: Node, dtype: DType | None) -> tuple[Node, DType]:
    """The node in a dtype of four or eight bytes to fold in, and the dtype of the result."""
    own = node.dtype
    if name in ("any", "all"):
        dtype = BOOL
    elif dtype is None and name == "mean" and own.kind != "f":
        dtype = np.dtype(np.float64) if own.itemsize == 8 else FLOAT
    elif dtype is None and name in ("sum", "prod") and own.kind != "f":
        dtype = np.dtype(np.uint64 if own.kind == "u" else np.int64)
    dtype = own if dtype is None else dtype
    if name == "mean" and dtype.kind != "f":
        raise ArgumentError(f"mean: dtype is {dtype}; a mean is a float")
    if name not in ("sum", "prod") or dtype.kind == "f":
        check_computable(node.engine, name, dtype)
    wide = graph.accumulator(dtype)
    return graph.cast(graph.cast(node, dtype), wide), INT if name.startswith("arg") else dtype


class _Job(NamedTuple):
    """One reduction, over views whose first `kept` axes stay."""

    engine: Engine
    name: str
    combine: str
    formula: Formula
    scalars: bytes
    kept: int

    @property
    def dtypes(self) -> list[DType]:
        return state_dtypes(self.combine, self.formula)

    def fold(self, shape: Shape, views: Sequence[View], counter: Region | None) -> list[View]:
        """The result, and for a search its index. `counter` gives each element's index."""
        kept = shape[: self.kept]
        size = self.dtypes[0].itemsize
        # Partial results are at most an eighth as many as the elements, or as many as the results.
        results = Region(0, c_strides(kept, size) + (0,) * (len(shape) - self.kept), size)
        most = min(MOST_ELEMENTS, builtin.reach(self.engine))
        regions = [results, *(view.region for view in views)]
        if cut := cut_axis(shape, regions, builtin.reach(self.engine), most):
            return self._fold_halves(shape, views, counter, *cut)
        key = (self.combine, self.formula, self.kept, shape, counter, *[v.form for v in views])
        plan, parts, across = remembered(
            self.engine, key, lambda: self._plan(shape, views, counter)
        )
        count = math.prod(kept)
        outputs = [View.new(self.engine, (count * parts,), dtype) for dtype in self.dtypes]
        plan.run([*outputs, *views], self.scalars)
        if parts > 1:
            steps = (1, count) if across else (parts, 1)
            outputs = self._fold_again(
                [
                    o.derive((count, parts), tuple(n * o.dtype.itemsize for n in steps))
                    for o in outputs
                ]
            )
        return [o.derive(kept, c_strides(kept, o.dtype.itemsize)) for o in outputs]

    def _fold_again(self, partial: list[View]) -> list[View]:
        """Fold partial results along their last axis."""
        formula, views, _ = flatten([leaf(view) for view in partial])
        job = self._replace(formula=formula, scalars=b"", kept=len(views[0].shape) - 1)
        return job.fold(views[0].shape, views, None)

    def _fold_halves(
        self, shape: Shape, views: Sequence[View], counter: Region | None, axis: int, middle: int
    ) -> list[View]:
        is_kept = axis < self.kept
        joined = shape[: self.kept] if is_kept else (*shape[: self.kept], 2)
        wholes = [View.new(self.engine, joined, dtype) for dtype in self.dtypes]
        for side, (start, stop) in enumerate(((0, middle), (middle, shape[axis]))):
            parts = self.fold(
                (*shape[:axis], stop - start, *shape[axis + 1 :]),
                [view.narrow(axis, start, stop) for view in views],
                counter and counter._replace(offset=counter.offset + start * counter.strides[axis]),
            )
            for whole, part in zip(wholes, parts, strict=True):
                copy(whole.narrow(axis, start, stop) if is_kept else whole.index((..., side)), part)
        return wholes if is_kept else self._fold_again(wholes)

    def _plan(
        self, shape: Shape, views: Sequence[View], counter: Region | None
    ) -> tuple[Plan, int, bool]:
        engine = self.engine
        regions = [view.region for view in views] + ([counter] if counter else [])
        (kept, outer), (reduced, inner) = (
            collapse(shape[part], [r._replace(strides=r.strides[part]) for r in regions])
            for part in (slice(self.kept), slice(self.kept, None))
        )
        regions = [
            a._replace(strides=a.strides + b.strides) for a, b in zip(outer, inner, strict=True)
        ]
        read = regions[: len(views)]
        main = max(read, key=lambda r: sum(map(abs, r.bounds(kept + reduced))), default=None)
        across = reduced[-1] == 1 or (
            main is not None
            and kept[-1] > 1
            and 0 < abs(main.strides[len(kept) - 1]) < abs(main.strides[-1])
        )
        reads = tuple(access(kept + reduced, r, len(kept) - 1 if across else -1) for r in read)
        signature = Signature(
            self.combine, self.formula, (len(kept), len(reduced)), across, reads, bool(counter)
        )
        self.formula.check_laps(engine, PACK * UNROLL * _MOST_LAPS)
        width = builtin.workgroup_width(engine, shared_bytes=48)
        program = generate(
            engine,
            signature,
            self.name,
            width,
            lambda b: ReductionKernel(b, signature, width).build(),
        )

        packs = -(-(kept if across else reduced)[-1] // PACK)
        rows = math.prod(kept[:-1]) * (packs if across else kept[-1])
        depth = math.prod(reduced[:-1]) * (reduced[-1] if across else packs)
        lanes, laps = _geometry(rows, depth, width, across)
        parts = -(-depth // (lanes * laps * UNROLL))
        count = math.prod(kept)
        words = [rows, depth, lanes.bit_length() - 1, laps, parts, packs]
        words += [*((1, count) if across else (parts, 1)), *kept, *reduced]
        words += [n for region in regions for n in element_strides(region)]
        words += [counter.offset] if counter else []
        grid = builtin.folded(-(-rows // (width // lanes)) * parts)
        plan = make_plan(
            program,
            views,
            words,
            grid,
            len(self.scalars),
            outputs=[count * parts * d.itemsize for d in self.dtypes],
        )
        return plan, parts, across


def _geometry(rows: int, depth: int, width: int, across: bool) -> tuple[int, int]:
    """How many of a workgroup's threads share a row, and how many rounds each goes."""

    def power_of_two(count: int) -> int:
        return 1 << (max(count, 1) - 1).bit_length()

    rounds = -(-depth // UNROLL)
    if across:  # Up to 32 neighbouring threads take neighbouring rows, and the rest go deep.
        lanes = min(width // min(32, width, power_of_two(rows)), power_of_two(rounds))
    else:
        lanes = min(width, power_of_two(min(rounds, max(32, -(-rounds // _MOST_LAPS)))))
        lanes = lanes if rows * lanes >= _BUSY * width else min(width, power_of_two(rounds))
    needed = -(-rounds // lanes)
    workgroups = -(-rows // (width // lanes)) * needed
    return lanes, needed if needed <= _MOST_LAPS else min(max(workgroups // _BUSY, 2), _MOST_LAPS)
