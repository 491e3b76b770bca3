"""Plans an element-wise expression: one launch for each part that fits the device's bindings."""

import math
from collections.abc import Sequence

from ..compiler.codegen.formula import Kind
from ..core.geometry import Shape, ceildiv, power_of_two, power_of_two_within
from .access import (
    LEAST_PACK,
    VECTOR_BYTES,
    Access,
    Arguments,
    Pattern,
    input_pattern,
    is_flat,
    output_patterns,
    packs_in_row,
    pattern_for,
    takes_packs,
    widest_pack,
)
from .accessors import Accessor, Expression, Space
from .elementwise_kernel import Linear, PackBody, Tiled
from .planner import Planner
from .target import Target

#: A job of this many elements or more gives a thread several packs. One kernel serves all others.
LARGE_JOB = 1 << 20
#: A GPU takes longer to start a workgroup than to move a few KiB, so in a large job each thread
#: gets this many bytes of its widest array. If the formula is short, their loads overlap.
THREAD_BYTES = 32
#: The limit on a formula's weight times the number of its copies in a thread's code.
_MOST_WEIGHT = 320
#: A gather among more rows than this misses the nearest cache.
_FEW_ROWS = 1024

#: A transposed input of this many elements or more goes through tiles of workgroup memory.
LEAST_TILED = 1 << 16
TILE_ELEMENTS, TILE_THREADS, _TILE_SIDE, _LEAST_TILED_ROW = 2048, 256, 64, 16


def plan_elementwise(
    plan: Planner, name: str, expression: Expression, outputs: Sequence[Accessor], shape: Shape
) -> None:
    """The accessors must be aligned, and an input is the first output or in another buffer."""
    if 0 in shape:
        return
    expression.check_iterations(plan.target, THREAD_BYTES)
    space = _in_storage_order(Space(shape, [*outputs, *expression.inputs])).collapsed()
    for part in space.parts(plan.target):
        _ElementwisePlanner(plan, name, expression, len(outputs), part.collapsed()).add()


def _in_storage_order(space: Space) -> Space:
    """Flip and permute the axes so that the first output's addresses rise."""
    for axis, stride in enumerate(space.accessors[0].strides):
        if stride < 0:
            last = tuple((n - 1) * (a == axis) for a, n in enumerate(space.shape))
            accessors = [
                x._replace(strides=tuple(-s if a == axis else s for a, s in enumerate(x.strides)))
                for x in space.part(last, space.shape).accessors
            ]
            space = Space(space.shape, accessors)
    strides = space.accessors[0].strides
    return space.permuted(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


class _ElementwisePlanner:
    def __init__(
        self, plan: Planner, name: str, expression: Expression, outputs: int, space: Space
    ) -> None:
        self._plan, self._name, self._expression = plan, name, expression
        self._count, self._space, self._formula = outputs, space, expression.formula
        self._width = plan.target.workgroup_width()

    def add(self) -> None:
        axis = _axis_across(self._space, self._count)
        if axis is None or not self._add_tiled(axis):
            self._add_linear()

    def _add_linear(self) -> None:
        shape, accessors = self._space
        outputs, size, weight = accessors[: self._count], math.prod(shape), self._formula.weight
        pack, is_large, widest = LEAST_PACK, size >= LARGE_JOB, widest_pack(accessors)
        if is_large:
            affordable = max(power_of_two_within(_MOST_WEIGHT // weight), LEAST_PACK)
            pack = min(widest, LEAST_PACK if self._is_scattered else affordable)
            pack = max(pack, 4 // min([accessor.itemsize for accessor in outputs]))
        is_dense = all(takes_packs(accessor, shape, pack) for accessor in outputs)
        row_pack, patterns = output_patterns(outputs, shape, pack)
        fits_rows_badly = row_pack < min(pack, LEAST_PACK) or patterns[0].access is Access.RUN
        straddles = is_dense and len(shape) > 1 and fits_rows_badly
        if straddles or (is_dense and len(shape) == 1):
            patterns = [Pattern(accessor.dtype, Access.VECTOR, straddles) for accessor in outputs]
        else:
            pack = row_pack
        body = self._body(pack, patterns, straddles)

        per_row = packs_in_row(shape[-1], pack, patterns[0])
        packs = ceildiv(size, pack) if straddles else math.prod(shape[:-1]) * per_row
        unroll = iterations = 1
        if is_large:
            pack_bytes = pack * (4 if self._is_scattered else VECTOR_BYTES // widest)
            unroll = max(min(THREAD_BYTES // pack_bytes, _MOST_WEIGHT // (weight * pack), 8), 1)
            iterations = max(min(THREAD_BYTES // pack_bytes, 8) // unroll, 1)
        arguments = Arguments(size=size, packs=packs, per_row=per_row, iterations=iterations)
        signature = Linear(self._name, self._width, body, unroll, straddles)
        self._finish(signature, ceildiv(packs, self._width * unroll * iterations), arguments)

    def _add_tiled(self, axis: int) -> bool:
        rank = len(self._space.shape)
        space = self._space.permuted([*(a for a in range(rank - 1) if a != axis), axis, rank - 1])
        shape, inputs = space.shape, space.accessors[self._count :]
        turned = [index for index, x in enumerate(inputs) if _lies_across(x, shape, rank - 2)]
        element_bytes = sum([max(inputs[index].itemsize, 4) for index in turned])
        rows, columns = _tile(self._plan.target, shape[-2], shape[-1], element_bytes)
        width = min(self._width, TILE_THREADS)
        if rows * columns < LEAST_PACK * width or self._formula.weight > _MOST_WEIGHT // 4:
            return False
        self._space = space
        pack, patterns = output_patterns(space.accessors[: self._count], shape, LEAST_PACK)
        body = self._body(pack, patterns, False)
        reads = list(body.inputs)
        for index in turned:
            reads[index] = pattern_for(inputs[index], shape, LEAST_PACK, -2)
        body = body._replace(inputs=tuple(reads))
        signature = Tiled(self._name, width, body, rows, columns, tuple(turned))
        across = ceildiv(shape[-1] + (pack - 1) * body.has_lead, signature.advance)
        down = ceildiv(shape[-2], rows)
        count = math.prod(shape[:-2]) * down * across
        self._finish(signature, count, Arguments(tiles=count, down=down, across=across))
        return True

    @property
    def _is_scattered(self) -> bool:
        """Whether it gathers short rows, for which long packs would only crowd the cache."""
        shape, accessors = self._space
        gathers = [accessor for accessor in accessors if accessor.rows > _FEW_ROWS]
        return any(shape[-1] < 16 or not gather.strides[-1] for gather in gathers)

    def _body(self, pack: int, outputs: list[Pattern], straddles: bool) -> PackBody:
        shape, inputs = self._space.shape, self._space.accessors[self._count :]
        patterns: list[Pattern | None] = []
        for accessor in inputs:
            pattern = input_pattern(accessor, shape, pack, outputs[0])
            if straddles and is_flat(accessor, shape) and not accessor.rows:
                whole = accessor._replace(strides=(accessor.itemsize,))
                pattern = pattern_for(whole, (math.prod(shape),), pack)._replace(is_flat=True)
            elif straddles and (any(accessor.strides) or accessor.rows) and not accessor.is_counter:
                pattern = pattern._replace(access=Access.EACH)
            patterns.append(None if accessor == self._space.accessors[0] else pattern)
        for step in self._formula.steps:
            if step.kind is Kind.GATHER:  # A pack is contiguous only if it comes from one row.
                sources = self._formula.inputs_of(step.operands[0])
                if any(inputs[source].strides[-1] for source in sources):
                    patterns[step.detail] = Pattern(step.dtype, Access.EACH)
        return PackBody(self._formula, len(shape), pack, tuple(outputs), tuple(patterns))

    def _finish(self, signature: Linear | Tiled, workgroups: int, arguments: Arguments) -> None:
        shape, accessors = self._space
        arguments.words("length", shape)
        arguments.accessors("out", accessors[: self._count], shape)
        arguments.accessors("in", accessors[self._count :], shape)
        arguments.uniforms |= self._expression.uniforms()
        self._plan.launch(signature, workgroups, arguments, math.prod(shape), self._formula.weight)


def _lies_across(accessor: Accessor, shape: Shape, axis: int) -> bool:
    stride = abs(accessor.strides[axis])
    is_array = not (accessor.is_counter or accessor.rows)
    return is_array and 0 < stride * shape[axis] <= abs(accessor.strides[-1])


def _axis_across(space: Space, outputs: int) -> int | None:
    """The axis along which some input is dense, if that is not the outputs' last."""
    shape, first = space.shape, space.accessors[0]
    is_worth_it = math.prod(shape) >= LEAST_TILED and shape[-1] >= _LEAST_TILED_ROW
    has_gather = any(accessor.rows for accessor in space.accessors)
    if not is_worth_it or first.strides[-1] != first.itemsize or has_gather:
        return None
    for accessor in space.accessors[outputs:]:
        axes = [axis for axis in range(len(shape) - 1) if _lies_across(accessor, shape, axis)]
        if axes:
            return min(axes, key=lambda axis: abs(accessor.strides[axis]))
    return None


def _tile(target: Target, down: int, across: int, element_bytes: int) -> tuple[int, int]:
    """The rows and columns of a tile, which is square unless one of the axes is short."""
    columns = min(power_of_two(across), _TILE_SIDE)
    rows = max(min(power_of_two(down), TILE_ELEMENTS // columns), LEAST_PACK)
    columns = min(power_of_two(across), TILE_ELEMENTS // rows)
    while rows * (columns + 1) * element_bytes > target.shared_bytes and columns > 1:
        rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
    return (rows, columns) if columns >= _LEAST_TILED_ROW else (0, 0)
