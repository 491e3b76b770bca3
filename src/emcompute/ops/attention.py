"""Plans scaled dot-product attention."""

import math
from typing import NamedTuple

import numpy as np

from ..codegen import operations as op
from ..codegen import reducers
from ..codegen.formula import Kind
from ..codegen.reducers import Reducer, State
from ..errors import ArgumentError
from ..ir import Builder
from ..memory.geometry import Region, Shape, broadcasts_to, ceildiv, check_rank, power_of_two
from ..plans.planner import Operand, Planner, Signature
from ..plans.splitter import fitting_tile, tiles
from ..plans.target import Target
from ..wgsl.types import round_up
from . import access, graph, products, views
from .access import Access, Arguments, Port, port_for, single_port
from .attention_kernel import (
    LOWEST,
    NAME,
    PACK,
    Limit,
    OneQueryKernel,
    Operands,
    Tile,
    TiledKernel,
    decay,
)
from .copying import clone
from .graph import Node, apply, cast, leaf, where
from .indexing import checked_positions, reshape
from .promotion import FLOAT, accumulator, promote
from .reductions import Axes
from .schedule import evaluate_into
from .windows import Space, Window

#: The first that fits the device is taken.
_TILES = (Tile(64, 32, 8), Tile(32, 32, 8), Tile(16, 16, 16), Tile(8, 8, 8), Tile(4, 8, 8))
_LARGEST_HEAD = 256
#: Fewer queries than this get a workgroup each.
_LEAST_TILED = 8
#: Keys are split until there are so many workgroups, but not in parts of fewer than so many.
_BUSY, _LEAST_KEYS = 256, 1024
#: The most keys of a part, which keeps a workgroup short. Old llvmpipe also ends a thread's loops
#: after 65,535 iterations in all.
_MOST_KEYS, _MOST_ITERATIONS = 1 << 18, 60_000


class Options(NamedTuple):
    is_causal: bool
    scale: float | None
    is_grouped: bool
    has_mask: bool
    has_limit: bool


def attention(options: Options, query: Node, key: Node, value: Node, *others: Node) -> Node:
    """`others` are the mask and `key_length`, those that there are."""
    mask = others[0] if options.has_mask else None
    limit = others[-1] if options.has_limit else None
    batch, group = _checked_batch(options, query, key, value)
    (rows, size), (keys, width) = query.shape[-2:], value.shape[-2:]
    dtype, shape = promote(query.dtype, key.dtype, value.dtype), (*batch, rows, width)
    if mask is not None:
        _check_mask(mask, (*batch, rows, keys))
    if limit is not None:
        limit = _checked_limit(limit, batch)
    if group > 1:
        heads = batch[-1]
        query, key, value = (_grouped(x, heads, group) for x in (query, key, value))
        mask, limit = (x and _grouped(x, heads, group) for x in (mask, limit))
        batch = (*batch[:-1], heads // group, group)
    check_rank((1, *batch, rows, width))  # The first axis is for the parts of the keys.
    scale = 1 / math.sqrt(size or 1) if options.scale is None else options.scale
    job = _Job(batch, options.is_causal, scale, query, key, value, mask, limit)
    if job.fits_kernels():
        mask = mask if mask is None or mask.dtype.itemsize <= 4 else cast(mask, FLOAT)
        job = job._replace(mask=mask)
        result = graph.call(job.plan, *job.arrays, shape=(*batch, rows, width), dtype=dtype)
    else:
        result = cast(job.with_stored_scores(), dtype)
    return reshape(shape, True, views.stored(result)) if group > 1 else result


def _checked_batch(options: Options, query: Node, key: Node, value: Node) -> tuple[Shape, int]:
    """The axes before the last two, and how many heads of queries share one of keys."""

    def refusal(reason: str) -> ArgumentError:
        return ArgumentError(
            f"{NAME}: query has shape {query.shape}, key {key.shape} and value {value.shape}; "
            + reason
        )

    if any(x.dtype.kind != "f" for x in (query, key, value)):
        raise refusal(f"give floats, not {query.dtype}, {key.dtype} and {value.dtype}")
    shapes = [x.shape for x in (query, key, value)]
    if (
        min(map(len, shapes)) < 2
        or shapes[0][-1] != shapes[1][-1]
        or shapes[1][-2] != shapes[2][-2]
    ):
        raise refusal("they must be (..., queries, size), (..., keys, size) and (..., keys, any)")
    batches, group = [shape[:-2] for shape in shapes], 1
    if options.is_grouped:
        if not all(batches) or batches[1][-1] != batches[2][-1]:
            raise refusal("with enable_gqa, key and value need equally many heads, along axis -3")
        group, rest = divmod(batches[0][-1], batches[1][-1] or 1)
        if rest:
            raise refusal("the heads of query must be a multiple of those of key")
        batches[1:] = [(*each[:-1], each[-1] * group) for each in batches[1:]]
    try:
        return np.broadcast_shapes(*batches), group
    except ValueError:
        hint = "" if options.is_grouped else ". For grouped heads, pass enable_gqa=True"
        raise refusal(f"their batches and heads do not broadcast{hint}") from None


def _check_mask(mask: Node, scores: Shape) -> None:
    if mask.dtype.kind not in "bf" or not broadcasts_to(mask.shape, scores):
        raise ArgumentError(
            f"{NAME}: attn_mask is {mask.dtype} of shape {mask.shape}; "
            f"give bools or floats that broadcast to {scores}"
        )


def _checked_limit(limit: Node, batch: Shape) -> Node:
    """Its axes are the first of the batch. It gets the others."""
    shape = limit.shape * (limit.size != 1)
    shape += (1,) * (len(batch) - len(shape))
    if limit.dtype.kind not in "iu" or not broadcasts_to(shape, batch):
        raise ArgumentError(
            f"{NAME}: key_length is {limit.dtype} of shape {limit.shape}; "
            f"give one integer, or one for each place along the first axes of {batch}"
        )
    return views.with_unit_axes(limit, (*shape, 1, 1)) if limit.shape else limit


def _grouped(x: Node, heads: int, group: int) -> Node:
    """With its axis of heads, if it has one, as those of the keys and the place in a group."""
    if len(x.shape) < 3:
        return x
    own = (heads // group, group) if x.shape[-3] == heads else (x.shape[-3], 1)
    return reshape((*x.shape[:-3], *own, *x.shape[-2:]), True, x)


def _merge(k: Builder, a: State, b: State) -> State:
    top = k.binary("max", a[0], b[0])
    first, second = (each[1] * decay(k, each[0], top) for each in (a, b))
    total = first + second
    return [top, total, k.select(total == 0.0, 0.0, (a[2] * first + b[2] * second) / total)]


#: Of a part of the keys: its largest score, the sum of its weights, and its result.
_PARTS = Reducer(lambda low, high: [LOWEST, 0.0, 0.0], _merge)


def _tile(target: Target, packs: tuple[int, int]) -> Tile | None:
    fitting = (
        tile
        for tile in _TILES
        if tile.threads <= target.most_threads
        and 4 * PACK * sum(tile.shared_packs(packs)) <= target.shared_bytes
    )
    return next(fitting, None)


class _Job(NamedTuple):
    """Its arrays broadcast to the batch, with two more axes."""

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
    def _has_scalar_limit(self) -> bool:
        return self.limit is not None and self.limit.kind in (Kind.NUMBER, Kind.CONSTANT)

    @property
    def arrays(self) -> list[Node]:
        others = self.mask, None if self._has_scalar_limit else self.limit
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

    def with_stored_scores(self) -> Node:
        """For float64, and sizes that the kernels cannot hold."""
        target, rows, keys = self.key.target, self.query.shape[-2], self.key.shape[-2]
        wide = accumulator(promote(self.query.dtype, self.key.dtype, self.value.dtype))
        query, key, value = (cast(x, wide) for x in (self.query, self.key, self.value))
        scores = products.matmul(query, views.moved(key, -1, -2)) * self.scale
        column = graph.counter(target, (keys,), (1,))
        if self.mask is not None and self.mask.dtype.kind == "b":
            scores = where(self.mask, scores, -math.inf)
        elif self.mask is not None:
            scores = scores + cast(self.mask, wide)
        if self.is_causal:
            scores = where(column <= graph.counter(target, (rows, 1), (1, 0)), scores, -math.inf)
        if self.limit is not None:
            limit = checked_positions(f"{NAME}: key_length", self.limit, keys + 1)
            scores = where(column < limit, scores, -math.inf)
            value = where(graph.counter(target, (keys, 1), (1, 0)) < limit, value, 0)
        over = Axes(NAME, scores.shape, (len(scores.shape) - 1,), True)
        top = apply(op.MAXIMUM, over.fold(reducers.MAXIMUM, scores), float(np.finfo(wide).min))
        weights = apply(op.EXP, scores - top)
        total = over.fold(reducers.SUM, weights)
        return products.matmul(where(apply(op.EQUAL, total, 0), 0, weights / total), value)

    def plan(self, plan: Planner, result: Operand, *arrays: Operand) -> None:
        """Launches take whole heads of keys, and as many heads and queries as fit a binding."""
        target, rank = plan.target, len(self.batch)
        rows, keys = result.shape[-2], self.key.shape[-2]
        names = ["query", "key", "value", *["mask"] * (self.mask is not None), "limit"]
        given = {"out": result}
        for name, x in zip(names, arrays, strict=False):
            last = (rows, keys) if name == "mask" else (1, 1) if name == "limit" else x.shape[-2:]
            inner = x.shape[-1:] if name == "mask" else x.shape[-2:]
            low, high = Region(0, x.strides[len(x.shape) - len(inner) :], 8).bounds(inner)
            is_usable = x.layout.is_aligned and high - low <= target.reach
            given[name] = (x if is_usable else clone(plan, x)).broadcast((*self.batch, *last), NAME)

        regions = []
        for name, x in given.items():
            kept = rank if name in ("key", "value", "limit") else rank + 1
            low, high = Region(0, x.strides[kept:], x.dtype.itemsize).bounds(x.shape[kept:])
            regions.append(Region(0, (*x.strides[:kept], 0)[: rank + 1], high - low))
        whole = (*self.batch, rows)
        for origin, lengths in tiles(whole, fitting_tile(whole, regions, target.reach, 1 << 24)):
            key = tuple([slice(at, at + n) for at, n in zip(origin, lengths, strict=True)])
            part = {
                name: x.index(key[:rank] if name in ("key", "value", "limit") else key)
                for name, x in given.items()
            }
            self._launch(plan, part, origin[-1])

    def _launch(self, plan: Planner, given: dict[str, Operand], first_query: int) -> None:
        target, result, packs = plan.target, given.pop("out"), self._packs
        (*batch, rows, width), (keys, size) = result.shape, given["key"].shape[-2:]
        tile = _tile(target, packs) if rows >= _LEAST_TILED else None
        block = tile.keys if tile else target.workgroup_width(OneQueryKernel.BYTES)
        down = ceildiv(rows, tile.queries if tile else 1)
        groups = math.prod(batch) * down
        chunk = _chunk(target, groups, keys, block, packs)
        parts = ceildiv(keys, chunk)
        outputs = {"out": result.broadcast((1, *result.shape), NAME)}
        if parts > 1:
            outputs["out"] = plan.new((parts, *result.shape), FLOAT)
            outputs["sums"] = plan.new((parts, *batch, rows, 2), FLOAT)

        arguments = Arguments(chunk=chunk, parts=parts, down=down, groups=groups * parts)
        arguments.uniforms["first_query"] = first_query
        arguments.words("size", (rows, keys, size, width))
        arguments.scalar("scale", np.float32(self.scale).tobytes())
        windows = [Window.on(x) for x in given.values()]
        windows += [Window.on(x.index(0)) for x in outputs.values()]
        space = Space((*batch, 1, 1), windows).collapsed(0, len(batch))
        merged, ports = space.shape[:-2], {}
        arguments.words("length", merged)
        for (name, x), window in zip((given | outputs).items(), space.windows, strict=True):
            shape = (*merged, *x.shape[-2:])
            if name in outputs:
                shape = (parts, *shape)
                window = window._replace(strides=(x.strides[0], *window.strides))
            arguments.window(name, window, shape)
            ports[name] = single_port(window) if name == "mask" else port_for(window, shape, PACK)
        is_vector = ports["out"].access is Access.VECTOR and not width % PACK
        operands = Operands(
            ports["query"],
            ports["key"],
            ports["value"],
            ports["out"] if is_vector else Port(ports["out"].dtype, Access.EACH),
            ports.get("mask"),
            self._limit(arguments),
            len(merged),
            packs,
            self.is_causal,
            parts > 1,
        )
        signature: Signature = (
            TiledKernel(operands, tile, access.ALWAYS_CHECKED)
            if tile
            else OneQueryKernel(operands, block, access.ALWAYS_CHECKED)
        )
        scores, work = math.prod(batch) * rows * keys, 2 * (size + width)
        plan.launch(signature, groups * parts, arguments.buffers, arguments.uniforms, scores, work)
        if parts > 1:
            _join_parts(plan, result, outputs["out"], outputs["sums"])

    def _limit(self, arguments: Arguments) -> Limit | None:
        if self.limit is None:
            return None
        is_known = self.limit.kind is Kind.CONSTANT
        if is_known:
            arguments.scalar("limit", self.limit.detail)
        elif self._has_scalar_limit:
            arguments.uniforms["limit"] = self.limit.detail
        return Limit(self.limit.dtype, not self._has_scalar_limit, is_known)


def _chunk(target: Target, groups: int, keys: int, block: int, packs: tuple[int, int]) -> int:
    """How many keys a workgroup takes."""
    most = _MOST_KEYS
    if target.is_software:
        most = _MOST_ITERATIONS // (4 * sum(packs) + block + 8) * block
    return round_up(min(max(ceildiv(keys, ceildiv(_BUSY, groups)), _LEAST_KEYS), most), block)


def _join_parts(plan: Planner, result: Operand, parts: Operand, sums: Operand) -> None:
    tops, totals = (sums.narrow(len(sums.shape) - 1, n, n + 1) for n in range(2))
    state = [leaf(plan.target, x.broadcast(parts.shape, NAME)) for x in (tops, totals, parts)]
    joined = Axes(NAME, parts.shape, (0,), False).fold(_PARTS, *state)
    evaluate_into(plan, cast(joined, result.dtype), result, NAME)
