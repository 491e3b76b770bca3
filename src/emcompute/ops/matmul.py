"""Plans a tiled matrix product, which reads through two loaders and writes through an epilogue."""

import math
from typing import NamedTuple

from ..codegen import reducers
from ..codegen.formula import Formula, Kind, Step
from ..codegen.operations import ADD
from ..memory.geometry import Region, Shape, c_strides, ceildiv
from ..plans.planner import Planner
from ..plans.splitter import MOST_ELEMENTS, fitting_tile, tiles
from ..wgsl.types import round_up
from . import access, matmul_tiles
from .access import Access, Arguments, Port, port_for
from .copying import copy_windows
from .folding import plan_fold
from .matmul_kernel import PACK, ProductKernel, Side
from .windows import Expression, Space, Window

#: The last axes of a product's space, after those of its batch.
_M, _N, _K = -3, -2, -1


def plan_product(
    plan: Planner,
    loaders: tuple[Expression, Expression],
    shape: Shape,
    epilogue: Expression,
    output: Window,
) -> None:
    """`shape` is (batches..., m, n, K), and all windows are over it. Each loader has one input."""
    a, b = (loader.inputs[0] for loader in loaders)
    space = Space(shape, [output, *epilogue.inputs, a, b])
    # Against a single matrix, a batch is just more rows.
    space = space.collapsed(0, len(shape) + _N)
    if space.windows[-1].strides[_M]:
        windows = [w._replace(strides=(*w.strides[:_N], 0, *w.strides[_N:])) for w in space.windows]
        space = Space((*space.shape[:_N], 1, *space.shape[_N:]), windows)
    _Product(plan, loaders, epilogue).run(space.collapsed(0, len(space.shape) + _M))


def _without(shape: Shape, axis: int) -> Shape:
    return tuple(length for a, length in enumerate(shape) if a != axis % len(shape))


def _stored_shape(window: Window, shape: Shape, absent: int) -> Shape:
    """The lengths of an operand, without the batches along which it repeats."""
    lengths = [n if stride else 1 for n, stride in zip(shape[:_M], window.strides, strict=False)]
    own = [*shape[_M:]]
    own[absent] = 1
    return (*lengths, *own)


def _padded_strides(window: Window, shape: Shape, absent: int) -> Shape:
    """Those of a copy in which every row starts a pack. A row of `b` lies along n."""
    lengths, inner = [*_stored_shape(window, shape, absent)], _K if absent == _N else _N
    order = [*range(len(shape) + _M), *((_M, _N, _K) if inner == _K else (_M, _K, _N))]
    padded = [round_up(lengths[a], PACK) if a == inner else lengths[a] for a in order]
    strides = [0] * len(shape)
    for axis, stride in zip(order, c_strides(tuple(padded), window.itemsize), strict=True):
        strides[axis] = stride if lengths[axis] > 1 or axis == inner else 0
    return tuple(strides)


class _Product(NamedTuple):
    """The windows of its spaces are the output, the epilogue's inputs, `a` and `b`."""

    plan: Planner
    loaders: tuple[Expression, Expression]
    epilogue: Expression

    def run(self, space: Space) -> None:
        shape, target = space.shape, self.plan.target
        regions = [window.region for window in space.windows if not window.is_counter]
        for window, absent in zip(space.windows[-2:], (_N, _M), strict=True):
            regions.append(
                Region(0, _padded_strides(window, shape, absent), PACK * window.itemsize)
            )
        largest = (*shape[:_K], min(shape[_K], matmul_tiles.most_k(target)))
        tile = fitting_tile(largest, regions, min(target.reach, 2 * MOST_ELEMENTS), 1 << 62)
        for origin, lengths in tiles(shape, (*tile[:_K], shape[_K])):
            part = space.part(origin, lengths)
            if tile[_K] == shape[_K]:
                self._launch(part)
            else:
                self._accumulate(part, tile[_K])

    def _accumulate(self, space: Space, k_length: int) -> None:
        """One product for each part of K, whose epilogue adds the sums so far."""
        shape, sums = space.shape, None
        wide = self.loaders[0].formula.results[0]
        steps = (Step(Kind.RESULT, wide, (), 0), Step(Kind.INPUT, wide, (), 0))
        adding = Formula((*steps, Step(Kind.APPLY, wide, (0, 1), ADD)), (2,))
        for origin, lengths in tiles(shape, (*shape[:_K], k_length)):
            earlier: list[Window] = [] if sums is None else [sums]
            sums = self._partial(shape, 1)
            sums = sums._replace(strides=(*sums.strides[:_K], 0))
            product = (
                self._replace(epilogue=Expression(adding, earlier, {}))
                if earlier
                else self._plain()
            )
            product.run(Space(lengths, [sums, *earlier, *space.part(origin, lengths).windows[-2:]]))
        assert sums is not None
        self._add_up(space, sums, 1)

    def _partial(self, shape: Shape, count: int) -> Window:
        """Memory for the sums over so many parts of K, which lie along its last axis."""
        memory = Window.on(self.plan.new((count, *shape[:_K]), self.loaders[0].formula.results[0]))
        return memory._replace(strides=(*memory.strides[1:], memory.strides[0]))

    def _plain(self) -> "_Product":
        return self._replace(epilogue=Expression.of_results(self.loaders[0].formula.results))

    def _add_up(self, space: Space, partial: Window, count: int) -> None:
        output, *extras = space.windows[:-2]
        plan_fold(
            self.plan,
            "matmul total",
            reducers.SUM,
            Expression.of_inputs([partial]),
            (*space.shape[:_K], count),
            [len(space.shape) - 1],
            self.epilogue._replace(inputs=extras),
            [output],
        )

    def _in_packs(self, window: Window, shape: Shape, absent: int) -> tuple[Window, bool]:
        """An operand with whole packs along one of its axes, and whether that is K. The copy that
        an odd size needs is cheap beside the product."""
        own, side = _stored_shape(window, shape, absent), _M if absent == _N else _N
        for axis in (_K, _M) if absent == _N else (_N, _K):
            is_vector = port_for(window, own, PACK, axis).access is Access.VECTOR
            if is_vector and min(window.strides) >= 0:
                return window, axis != side
        strides = _padded_strides(window, shape, absent)
        size = round_up(Region(0, strides, window.itemsize).bounds(own)[1], PACK * window.itemsize)
        memory = self.plan.new((size // window.itemsize,), window.dtype)
        padded = Window.on(memory)._replace(strides=strides)
        copy_windows(self.plan, Space(own, [padded, window]))
        return padded, absent == _N

    def _launch(self, space: Space) -> None:
        plan, shape = self.plan, space.shape
        (*batch, m, n, k_length), wide = shape, self.loaders[0].formula.results[0]
        batches = math.prod(batch)
        tile, parts = matmul_tiles.choose(plan.target, batches, m, n, k_length, wide.itemsize)
        room = plan.target.reach // (batches * m * n * wide.itemsize)
        chunk = round_up(ceildiv(k_length, max(1, min(parts, room))), tile.k)
        parts = ceildiv(k_length, chunk)
        across, down = ceildiv(n, tile.columns), ceildiv(m, tile.rows)
        groups = across * down * batches * parts
        arguments = Arguments(chunk=chunk, across=across, down=down, batches=batches, groups=groups)
        arguments.words("length", shape)

        sides = []
        operands = zip("ab", space.windows[-2:], (_N, _M), self.loaders, strict=True)
        for name, given, absent, loader in operands:
            window, is_deep = self._in_packs(given, shape, absent)
            own = window._replace(strides=_without(window.strides, absent))
            arguments.window(name, own, _without(shape, absent))
            arguments.uniforms |= loader.uniforms(f"{name}_scalar")
            sides.append(Side(window.dtype, loader.formula, is_deep))

        product, finals = self, space.windows[:-2]
        if parts > 1:
            partial = self._partial(shape, parts)
            product, finals = self._plain(), [partial]
        output, *extras = (window._replace(strides=window.strides[:_K]) for window in finals)
        arguments.windows("extra", Space(shape[:_K], extras))
        arguments.window("out", output, shape[:_K])
        arguments.uniforms["part_step"] = batches * m * n
        if parts > 1:
            arguments.buffers["out"] = partial.extent((*shape[:_K], parts))
        store = port_for(output, shape[:_K], PACK)
        is_vector = store.access is Access.VECTOR and not n % PACK
        signature = ProductKernel(
            tile,
            (sides[0], sides[1]),
            k_length % tile.k != 0 or not is_vector,
            len(batch),
            product.epilogue.formula,
            tuple([port_for(window, shape[:_K], PACK) for window in extras]),
            store if is_vector else Port(output.dtype, Access.EACH),
            access.ALWAYS_CHECKED,
        )
        uniforms = arguments.uniforms | product.epilogue.uniforms("last")
        work = 2 if wide.itemsize == 4 else 16
        plan.launch(signature, groups, arguments.buffers, uniforms, math.prod(shape), work)
        if parts > 1:
            self._add_up(space, partial, parts)
