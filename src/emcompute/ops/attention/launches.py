"""Plans the launches of attention."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...compiler.codegen.reducers import Reducer, State
from ...compiler.ir import Builder
from ...core.geometry import Region, Shape, ceildiv, power_of_two, round_up
from ...core.promotion import FLOAT, HALF
from ...graph.nodes import SCALARS, Node, cast, leaf
from ...graph.primitives import Routine, Uniform
from ...graph.schedule import evaluate_into
from ...plans.access import Access, Arguments, pattern_for, single_pattern
from ...plans.accessors import Accessor, Space
from ...plans.copying import clone
from ...plans.planner import Operand, Planner, Signature
from ...plans.splitter import fitting_tile, span, tiles
from ...plans.target import Target
from ..reduce.reductions import Axes
from .head import LOWEST, NAME, PACK, Limit, Operands, decay
from .one_query_kernel import OneQueryKernel
from .tensor_core_kernel import MULTIPLE, MatrixAttention, blocks_for
from .tiled_kernel import AttentionTile, TiledKernel

#: The first tile that fits the device is used. They are sorted by their speed on an H100.
_TILES = (
    AttentionTile(64, 32, 8, separates=True),
    AttentionTile(64, 16, 8),
    AttentionTile(32, 16, 16),
    AttentionTile(24, 16, 16),
    AttentionTile(16, 16, 16),
    AttentionTile(8, 8, 8),
    AttentionTile(4, 8, 8),
)
_LARGEST_HEAD = 256
#: The operands that have no axis for the queries.
_PER_HEAD = ("key", "value", "limit")
#: Fewer queries than this get a workgroup each.
_LEAST_TILED = 8
#: Keys are split until there are `_BUSY` workgroups, but a part keeps at least `_LEAST_KEYS`.
_BUSY, _LEAST_KEYS = 256, 1024
#: The most keys of a part, which keeps a workgroup short. Old llvmpipe also ends a thread's loops
#: after 65,535 iterations in all.
_MOST_KEYS, _MOST_ITERATIONS = 1 << 18, 60_000


def _merge(k: Builder, a: State, b: State) -> State:
    top = k.binary("max", a[0], b[0])
    first, second = (each[1] * decay(k, each[0], top) for each in (a, b))
    total = first + second
    return [top, total, k.select(total == 0.0, 0.0, (a[2] * first + b[2] * second) / total)]


#: Joins parts of the keys. A part's state is its largest score, its sum of weights and its result.
_PARTS = Reducer(lambda low, high: [LOWEST, 0.0, 0.0], _merge)


def _tile(target: Target, packs: tuple[int, int]) -> AttentionTile | None:
    for tile in _TILES:
        if tile.threads <= target.most_threads and tile.shared_bytes(packs) <= target.shared_bytes:
            return tile
    return None


class _Method(NamedTuple):
    """A kernel, with a workgroup's queries, the keys of a block, and what it rounds heads up to."""

    kernel: Callable[[Operands], Signature]
    queries: int
    keys: int
    multiple: int = PACK


def _method(target: Target, rows: int, packs: tuple[int, int], is_half: bool) -> _Method:
    tile = _tile(target, packs)
    if rows < _LEAST_TILED or tile is None:
        width = target.workgroup_width(OneQueryKernel.BYTES)
        return _Method(partial(OneQueryKernel, NAME, width), 1, OneQueryKernel.block(width, packs))
    sizes = target.dialect.matrices
    if is_half and sizes and (blocks := blocks_for(target, sizes, packs)):
        kernel = partial(MatrixAttention, NAME, blocks.subgroups * sizes.lanes, blocks=blocks)
        return _Method(kernel, blocks.queries(sizes), blocks.keys, MULTIPLE)
    return _Method(partial(TiledKernel, NAME, tile.threads, tile=tile), tile.queries, tile.keys)


class Attention(Routine):
    """Attention in fused kernels. Each array broadcasts to the batch, and has two more axes."""

    batch: Shape
    is_causal: bool
    scale: float
    query: Node
    key: Node
    value: Node
    mask: Node | None
    limit: Node | None

    @property
    def _packs(self) -> tuple[int, int]:
        return ceildiv(self.key.shape[-1], PACK), ceildiv(self.value.shape[-1], PACK)

    @property
    def arrays(self) -> list[Node]:
        is_scalar = self.limit is not None and self.limit.kind in SCALARS
        others = self.mask, None if is_scalar else self.limit
        return [self.query, self.key, self.value, *[x for x in others if x is not None]]

    def fits_kernels(self) -> bool:
        target, keys = self.key.target, self.key.shape[-2]
        size = max(self.key.shape[-1], self.value.shape[-1])
        return (
            all(x.dtype.itemsize <= 4 and x.size for x in (self.query, self.key, self.value))
            and size <= _LARGEST_HEAD
            and 4 * keys * size <= target.reach
            and power_of_two(max(self._packs)) <= target.workgroup_width(OneQueryKernel.BYTES)
            and _tile(target, self._packs) is not None
        )

    def plan(self, plan: Planner, result: Operand, *arrays: Operand) -> None:
        """Launches take whole heads of keys, and as many heads and queries as fit a binding."""
        target, rank = plan.target, len(self.batch)
        rows, keys = result.shape[-2], self.key.shape[-2]
        names = ["query", "key", "value", *["mask"] * (self.mask is not None), "limit"]
        given = {"out": result}
        for name, x in zip(names, arrays, strict=False):
            last = (rows, keys) if name == "mask" else (1, 1) if name == "limit" else x.shape[-2:]
            inner = x.shape[-1:] if name == "mask" else x.shape[-2:]
            region = Region(0, x.strides[len(x.shape) - len(inner) :], 8)
            is_usable = x.layout.is_aligned and span(region, inner) <= target.reach
            given[name] = (x if is_usable else clone(plan, x)).broadcast((*self.batch, *last), NAME)

        regions = []
        for name, x in given.items():
            kept = rank if name in _PER_HEAD else rank + 1
            inner_bytes = span(Region(0, x.strides[kept:], x.dtype.itemsize), x.shape[kept:])
            regions.append(Region(0, (*x.strides[:kept], 0)[: rank + 1], inner_bytes))
        tile = fitting_tile(result.shape[:-1], regions, target.reach, 1 << 24)
        self._launch_tiles(plan, given, tile, 0)

    def _launch_tiles(
        self, plan: Planner, given: dict[str, Operand], tile: Shape, first_query: int
    ) -> None:
        for origin, lengths in tiles(given["out"].shape[:-1], tile):
            key = tuple([slice(at, at + n) for at, n in zip(origin, lengths, strict=True)])
            part = {
                name: x.index(key[:-1] if name in _PER_HEAD else key) for name, x in given.items()
            }
            self._launch(plan, part, first_query + origin[-1])

    def _launch(self, plan: Planner, given: dict[str, Operand], first_query: int) -> None:
        target, result, packs = plan.target, given["out"], self._packs
        (*batch, rows, width), (keys, size) = result.shape, given["key"].shape[-2:]
        is_half = all(given[name].dtype == HALF for name in ("query", "key", "value"))
        method = _method(target, rows, packs, is_half)
        down, block = ceildiv(rows, method.queries), method.keys
        groups = math.prod(batch) * down
        chunk = _chunk(target, groups, keys, block, packs)
        parts = ceildiv(keys, chunk)
        if parts > 1:  # The parts' results, and their pairs of sums, must each fit a binding too.
            most_queries = target.reach // (parts * FLOAT.itemsize * max(width, 2))
            tile = fitting_tile((*batch, rows), [], 0, most_queries)
            if tile != (*batch, rows):
                self._launch_tiles(plan, given, tile, first_query)
                return
        del given["out"]
        outputs = {"out": result.broadcast((1, *result.shape), NAME)}
        if parts > 1:
            outputs["out"] = plan.new((parts, *result.shape), FLOAT)
            outputs["sums"] = plan.new((parts, *batch, rows, 2), FLOAT)

        arguments = Arguments(chunk=chunk, parts=parts, down=down, groups=groups * parts)
        arguments.add(first_query=first_query)
        arguments.words("size", (rows, keys, size, width))
        arguments.scalar("scale", np.float32(self.scale).tobytes())
        accessors = [Accessor.on(x) for x in given.values()]
        accessors += [Accessor.on(x.index(0)) for x in outputs.values()]
        space = Space((*batch, 1, 1), accessors).collapsed(0, len(batch))
        merged, patterns = space.shape[:-2], {}
        arguments.words("length", merged)
        for (name, x), accessor in zip((given | outputs).items(), space.accessors, strict=True):
            shape = (*merged, *x.shape[-2:])
            if name in outputs:
                shape = (parts, *shape)
                accessor = accessor._replace(strides=(x.strides[0], *accessor.strides))
            arguments.accessor(name, accessor, shape)
            patterns[name] = pattern_for(accessor, shape, PACK)
            is_vector = patterns[name].access is Access.VECTOR and not width % PACK
            if name == "mask" or (name == "out" and not is_vector):
                patterns[name] = single_pattern(accessor)
        operands = Operands(
            patterns["query"],
            patterns["key"],
            patterns["value"],
            patterns["out"],
            patterns.get("mask"),
            self._limit(arguments),
            len(merged),
            packs,
            bool(size % method.multiple or width % method.multiple),
            self.is_causal,
            parts > 1,
        )
        scores, work = math.prod(batch) * rows * keys, 2 * (size + width)
        plan.launch(method.kernel(operands), groups * parts, arguments, scores, work)
        if parts > 1:
            _join_parts(plan, result, outputs["out"], outputs["sums"])

    def _limit(self, arguments: Arguments) -> Limit | None:
        if self.limit is None:
            return None
        value = self.limit.primitive.value if isinstance(self.limit.primitive, Uniform) else None
        if isinstance(value, bytes):
            arguments.scalar("limit", value)
        elif value is not None:
            arguments.uniforms["limit"] = value
        return Limit(self.limit.dtype, value is None, isinstance(value, bytes))


def _chunk(target: Target, groups: int, keys: int, block: int, packs: tuple[int, int]) -> int:
    """How many keys a workgroup takes."""
    most = _MOST_KEYS
    if target.is_software:
        most = _MOST_ITERATIONS // (4 * sum(packs) + block + 8) * block
    return round_up(min(max(ceildiv(keys, ceildiv(_BUSY, groups)), _LEAST_KEYS), most), block)


def _join_parts(plan: Planner, result: Operand, parts: Operand, sums: Operand) -> None:
    tops, totals = (sums.narrow(len(sums.shape) - 1, n, n + 1) for n in range(2))
    state = [leaf(plan.target, x.broadcast(parts.shape, NAME)) for x in (tops, totals, parts)]
    joined = Axes(NAME, parts.shape, (0,), False).reduce(_PARTS, *state)
    evaluate_into(plan, cast(joined, result.dtype), result, NAME)
