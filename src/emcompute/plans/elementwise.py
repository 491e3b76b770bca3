"""Plans an element-wise expression: one launch for each part that fits the device's bindings."""

import math
from collections.abc import Sequence

from ..compiler.codegen.formula import Formula, Kind
from ..core.geometry import Shape, ceildiv, power_of_two, power_of_two_within
from .access import (
    LEAST_PACK,
    VECTOR_BYTES,
    Access,
    Arguments,
    Pattern,
    is_flat,
    output_patterns,
    pattern_for,
    takes_packs,
    unaligned,
    widest_pack,
)
from .accessors import Accessor, Expression, Space
from .elementwise_kernel import Linear, PackBody, Tiled
from .planner import Planner
from .target import Target

#: From so many elements on, a thread takes several packs. Below, one kernel serves every size.
LARGE_JOB = 1 << 20
#: A GPU starts workgroups more slowly than it moves a few KiB, so in a large job each thread gets
#: so many bytes of its widest array, whose loads are under way together if the formula is short.
THREAD_BYTES = 32
#: The most weight of formula that a thread's code repeats.
_MOST_WEIGHT = 320
#: A gather among more rows than this misses the nearest cache.
_FEW_ROWS = 1024

#: An input of so many elements that lies across the rows goes through tiles of workgroup memory.
LEAST_TILED = 1 << 16
TILE_ELEMENTS, TILE_THREADS, _TILE_SIDE, _LEAST_TILED_ROW = 2048, 256, 64, 16


def plan_elementwise(
    plan: Planner, name: str, expression: Expression, outputs: Sequence[Accessor], shape: Shape
) -> None:
    """The windows are aligned, and an input is either the first output or in another buffer."""
    if 0 in shape:
        return
    expression.check_iterations(plan.target, THREAD_BYTES)
    space = _in_storage_order(Space(shape, [*outputs, *expression.inputs])).collapsed()
    for part in space.parts(plan.target):
        _ElementwisePlanner(plan, name, expression, len(outputs), part.collapsed()).add()


def _in_storage_order(space: Space) -> Space:
    """The axes turned so that the first output's addresses rise."""
    for axis, stride in enumerate(space.windows[0].strides):
        if stride < 0:
            last = tuple((n - 1) * (a == axis) for a, n in enumerate(space.shape))
            windows = [
                w._replace(strides=tuple(-s if a == axis else s for a, s in enumerate(w.strides)))
                for w in space.part(last, space.shape).windows
            ]
            space = Space(space.shape, windows)
    strides = space.windows[0].strides
    return space.permuted(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


class _ElementwisePlanner:
    def __init__(
        self, plan: Planner, name: str, expression: Expression, outputs: int, space: Space
    ) -> None:
        self._plan, self._name, self._expression = plan, name, expression
        self._count, self._space = outputs, space
        self._width = plan.target.workgroup_width()

    def add(self) -> None:
        axis = _axis_across(self._space, self._count)
        if axis is None or not self._add_tiled(axis):
            self._add_linear()

    def _add_linear(self) -> None:
        shape, windows = self._space
        outputs, size, weight = windows[: self._count], math.prod(shape), self._formula.weight
        pack, is_large = LEAST_PACK, size >= LARGE_JOB
        if is_large:
            affordable = max(power_of_two_within(_MOST_WEIGHT // weight), LEAST_PACK)
            pack = min(widest_pack(windows), LEAST_PACK if self._is_scattered else affordable)
            pack = max(pack, 4 // min([window.itemsize for window in outputs]))
        is_dense = all(takes_packs(window, shape, pack) for window in outputs)
        row_pack, patterns = output_patterns(outputs, shape, pack)
        straddles = is_dense and len(shape) > 1 and row_pack < min(pack, LEAST_PACK)
        straddles |= is_dense and len(shape) > 1 and patterns[0].access is Access.RUN
        if straddles or (is_dense and len(shape) == 1):
            patterns = [Pattern(window.dtype, Access.VECTOR, straddles) for window in outputs]
        else:
            pack = row_pack
        body = self._body(self._space, pack, patterns, straddles)

        per_row = ceildiv(shape[-1] + (pack - 1) * body.has_lead, pack)
        packs = ceildiv(size, pack) if straddles else math.prod(shape[:-1]) * per_row
        unroll = iterations = 1
        if is_large:
            pack_bytes = pack * (4 if self._is_scattered else VECTOR_BYTES // widest_pack(windows))
            unroll = max(min(THREAD_BYTES // pack_bytes, _MOST_WEIGHT // (weight * pack), 8), 1)
            iterations = max(min(THREAD_BYTES // pack_bytes, 8) // unroll, 1)
        arguments = Arguments(size=size, packs=packs, per_row=per_row, iterations=iterations)
        signature = Linear(self._name, self._width, body, unroll, straddles)
        self._finish(signature, ceildiv(packs, self._width * unroll * iterations), arguments)

    def _add_tiled(self, axis: int) -> bool:
        rank = len(self._space.shape)
        space = self._space.permuted([*(a for a in range(rank - 1) if a != axis), axis, rank - 1])
        shape, inputs = space.shape, space.windows[self._count :]
        turned = [index for index, w in enumerate(inputs) if _lies_across(w, shape, rank - 2)]
        element_bytes = sum([max(inputs[index].itemsize, 4) for index in turned])
        rows, columns = _tile(self._plan.target, shape[-2], shape[-1], element_bytes)
        width = min(self._width, TILE_THREADS)
        if rows * columns < LEAST_PACK * width or self._formula.weight > _MOST_WEIGHT // 4:
            return False
        self._space = space
        pack, patterns = output_patterns(space.windows[: self._count], shape, LEAST_PACK)
        body = self._body(space, pack, patterns, False)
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
        """Whether it gathers short rows, of which long packs would only crowd the cache."""
        shape, windows = self._space
        return any(w.rows > _FEW_ROWS and (shape[-1] < 16 or not w.strides[-1]) for w in windows)

    @property
    def _formula(self) -> Formula:
        return self._expression.formula

    def _body(self, space: Space, pack: int, outputs: list[Pattern], straddles: bool) -> PackBody:
        shape, inputs = space.shape, space.windows[self._count :]
        patterns: list[Pattern | None] = []
        for window in inputs:
            pattern = pattern_for(window, shape, pack)
            if straddles and is_flat(window, shape) and not window.rows:
                whole = window._replace(strides=(window.itemsize,))
                pattern = pattern_for(whole, (math.prod(shape),), pack)._replace(is_flat=True)
            elif straddles and (any(window.strides) or window.rows) and not window.is_counter:
                pattern = pattern._replace(access=Access.EACH)
            elif outputs[0].access is Access.RUN:
                pattern = unaligned(pattern)
            patterns.append(None if window == space.windows[0] else pattern)
        for step in self._formula.steps:
            if step.kind is Kind.GATHER:  # Its pack is one piece only if the rows are the same.
                sources = self._formula.inputs_of(step.operands[0])
                if any(inputs[source].strides[-1] for source in sources):
                    patterns[step.detail] = Pattern(step.dtype, Access.EACH)
        return PackBody(self._formula, len(shape), pack, tuple(outputs), tuple(patterns))

    def _finish(self, signature: Linear | Tiled, workgroups: int, arguments: Arguments) -> None:
        shape, windows = self._space
        arguments.words("length", shape)
        arguments.windows("out", Space(shape, windows[: self._count]))
        arguments.windows("in", Space(shape, windows[self._count :]))
        uniforms = arguments.uniforms | self._expression.uniforms()
        self._plan.launch(
            signature,
            workgroups,
            arguments.buffers,
            uniforms,
            math.prod(shape),
            self._formula.weight,
        )


def _lies_across(window: Accessor, shape: Shape, axis: int) -> bool:
    stride = abs(window.strides[axis])
    is_array = not (window.is_counter or window.rows)
    return is_array and 0 < stride * shape[axis] <= abs(window.strides[-1])


def _axis_across(space: Space, outputs: int) -> int | None:
    """The axis along which some input is dense, if that is not the outputs' last."""
    shape, first = space.shape, space.windows[0]
    is_worth = math.prod(shape) >= LEAST_TILED and shape[-1] >= _LEAST_TILED_ROW
    if not is_worth or first.strides[-1] != first.itemsize or any(w.rows for w in space.windows):
        return None
    for window in space.windows[outputs:]:
        axes = [axis for axis in range(len(shape) - 1) if _lies_across(window, shape, axis)]
        if axes:
            return min(axes, key=lambda axis: abs(window.strides[axis]))
    return None


def _tile(target: Target, down: int, across: int, element_bytes: int) -> tuple[int, int]:
    """Square, unless one of the axes is short."""
    columns = min(power_of_two(across), _TILE_SIDE)
    rows = max(min(power_of_two(down), TILE_ELEMENTS // columns), LEAST_PACK)
    columns = min(power_of_two(across), TILE_ELEMENTS // rows)
    while rows * (columns + 1) * element_bytes > target.shared_bytes and columns > 1:
        rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
    return (rows, columns) if columns >= _LEAST_TILED_ROW else (0, 0)
