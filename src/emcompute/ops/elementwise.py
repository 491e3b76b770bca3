"""Runs element-wise expressions, each as one kernel where the device's bindings allow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import LimitError
from ..ir import Value
from ..runtime import builtin
from ..runtime.copying import clone, copy, is_transposed
from ..runtime.engine import Engine
from ..runtime.geometry import collapse
from ..runtime.view import View
from .elements import PACK
from .formula import MOST_SCALAR_BYTES, Evaluator, Formula, flatten, in_order
from .graph import Node, leaf
from .launching import (
    Plan,
    Workbench,
    address,
    coordinates,
    element_strides,
    generate,
    make_plan,
    remembered,
)
from .operands import access, aligned, halves

#: A GPU starts workgroups more slowly than it moves a few KiB, so large jobs give each 16 KiB.
PACKS_PER_THREAD = 4
_SMALL_JOB_WORKGROUPS = 2048


def evaluate(roots: Sequence[Node]) -> list[View]:
    """New arrays with the values of some nodes."""
    results = [View.new(root.engine, root.shape, root.dtype) for root in roots]
    groups: dict[object, list[int]] = {}
    for index, root in enumerate(roots):
        groups.setdefault((root.engine, root.shape), []).append(index)
    for chosen in groups.values():
        evaluate_into([roots[i] for i in chosen], [results[i] for i in chosen])
    return results


def evaluate_into(roots: Sequence[Node], outputs: Sequence[View]) -> None:
    """Write nodes to views of their dtypes and of one shape, to which they broadcast."""
    engine = outputs[0].engine
    engine.check()
    formula, inputs, scalars = flatten(roots)
    if not _fits(engine, len(inputs) + len(outputs), len(scalars)):
        if len(roots) > 1:
            evaluate_into(roots[: len(roots) // 2], outputs[: len(roots) // 2])
            evaluate_into(roots[len(roots) // 2 :], outputs[len(roots) // 2 :])
            return
        formula, inputs, scalars = flatten([within_limits(roots[0], 1)])
    run(formula, inputs, scalars, outputs)


def _fits(engine: Engine, buffers: int, scalar_bytes: int) -> bool:
    # Beyond 32, the strides would crowd the uniform.
    most = min(engine.limits["max_storage_buffers_per_shader_stage"], 32)
    return buffers <= most and scalar_bytes <= MOST_SCALAR_BYTES


def within_limits(root: Node, outputs: int) -> Node:
    """The same expression, with as many of its parts worked out first as it takes for the rest to
    fit one kernel beside so many outputs."""
    engine = root.engine
    rebuilt: dict[Node, Node] = {}
    leaves: dict[Node, frozenset[Node]] = {}

    def fits(found: frozenset[Node], spare: int) -> bool:
        arrays = {node.value.key for node in found if node.name == "input"}
        return _fits(engine, len(arrays) + spare, sum(8 for node in found if node.name == "scalar"))

    for node in in_order([root]):
        spare = outputs if node is root else 1
        for operand in sorted(node.operands, key=lambda operand: -len(leaves[operand])):
            if fits(frozenset().union(*[leaves[o] for o in node.operands]), spare):
                break
            if len(leaves[operand]) > 1:
                rebuilt[operand] = leaf(evaluate([rebuilt[operand]])[0])
                leaves[operand] = frozenset([rebuilt[operand]])
        leaves[node] = frozenset().union(*[leaves[o] for o in node.operands]) or frozenset([node])
        if not fits(leaves[node], spare):
            raise LimitError(
                f"{node.name} needs more buffers than the device's "
                "max_storage_buffers_per_shader_stage allows"
            )
        operands = tuple(rebuilt[operand] for operand in node.operands)
        rebuilt[node] = Node(engine, node.name, node.dtype, node.shape, operands, node.value)
    return rebuilt[root]


def run(formula: Formula, inputs: Sequence[View], scalars: bytes, outputs: Sequence[View]) -> None:
    """Run a formula that fits the device's bindings, on views of any size, layout and overlap."""
    shape = outputs[0].shape
    if 0 in shape:
        return
    ready = []
    for view in inputs:
        # An input may be an output, but not lie elsewhere in an output's buffer.
        # A transposed one is faster copied through tiles than read across its rows.
        is_beside = any(view.allocation is o.allocation and view.key != o.key for o in outputs)
        if is_beside or is_transposed(view):
            view = clone(view)
        ready.append(aligned(view).broadcast(shape, formula.title))
    _run_in_parts(formula, ready, scalars, outputs)


def _run_in_parts(
    formula: Formula, inputs: Sequence[View], scalars: bytes, outputs: Sequence[View]
) -> None:
    if cut := halves([*outputs, *inputs]):
        axis, middle = cut
        for bounds in ((0, middle), (middle, outputs[0].shape[axis])):
            ins, outs = (
                [view.narrow(axis, *bounds) for view in side] for side in (inputs, outputs)
            )
            _run_in_parts(formula, ins, scalars, outs)
        return
    engine = outputs[0].engine
    targets = [o if takes_packs(o) else View.new(engine, o.shape, o.dtype) for o in outputs]
    keys = [target.key for target in targets]
    twins = tuple(keys.index(view.key) if view.key in keys else None for view in inputs)
    key = (formula, twins, *[view.form for view in inputs], targets[0].shape)
    plan = remembered(engine, key, lambda: plan_for(formula, inputs, targets, twins, len(scalars)))
    own = [view for view, twin in zip(inputs, twins, strict=True) if twin is None]
    plan.run([*targets, *own], scalars)
    for output, target in zip(outputs, targets, strict=True):
        if target is not output:
            copy(output, target)


def takes_packs(view: View) -> bool:
    """Whether whole packs can be stored to it. The last may spill into a buffer's spare bytes."""
    size = PACK * view.dtype.itemsize
    end = view.offset + view.nbytes
    is_last = end == view.allocation.size
    return view.contiguous and not view.offset % size and (is_last or not end % size)


class _Signature(NamedTuple):
    formula: Formula
    rank: int
    #: Whether a pack can straddle two rows, so that each of its elements has its own coordinates.
    straddles: bool
    #: For each input: `access`'s answer, "flat" if it lies as the outputs do, or which one it is.
    reads: tuple[str | int, ...]


def plan_for(
    formula: Formula,
    inputs: Sequence[View],
    outputs: Sequence[View],
    twins: Sequence[int | None],
    scalar_bytes: int,
) -> Plan:
    """The launch for aligned inputs of the outputs' shape, which fit their bindings."""
    engine = outputs[0].engine
    shape, (dense, *regions) = collapse(outputs[0].shape, [v.region for v in (outputs[0], *inputs)])
    straddles = len(shape) > 1 and shape[-1] % PACK != 0
    reads: list[str | int] = []
    strides: list[int] = []
    for region, twin in zip(regions, twins, strict=True):
        is_dense = element_strides(region) == element_strides(dense)
        if twin is not None:
            reads.append(twin)
        elif is_dense and not region.offset % (PACK * region.itemsize):
            reads.append("flat")
        else:
            reads.append("each" if straddles else access(shape, region))
            strides += element_strides(region)
    signature = _Signature(formula, len(shape), straddles, tuple(reads))
    formula.check_laps(engine, PACK * PACKS_PER_THREAD)
    width = builtin.workgroup_width(engine)
    program = generate(
        engine, signature, formula.title, width, lambda b: _build(b, signature, width)
    )
    count = math.prod(shape)
    workgroups = -(-count // (PACK * width))
    laps = 1 if workgroups <= _SMALL_JOB_WORKGROUPS else PACKS_PER_THREAD
    own = [view for view, twin in zip(inputs, twins, strict=True) if twin is None]
    words = [count, laps, *shape[1:], *strides]
    grid = builtin.folded(-(-workgroups // laps))
    return make_plan(program, [*outputs, *own], words, grid, scalar_bytes)


def _build(bench: Workbench, signature: _Signature, width: int) -> None:
    formula, rank, straddles, reads = signature
    k, elements = bench.k, bench.elements
    outputs = [
        bench.buffer(f"out{index}", dtype, packed=True, writable=True)
        for index, dtype in enumerate(formula.results)
    ]
    inputs = [
        outputs[read]
        if isinstance(read, int)
        else bench.buffer(f"in{i}", dtype, read in ("flat", "vector"))
        for i, (read, dtype) in enumerate(zip(reads, formula.inputs, strict=True))
    ]
    count, laps, lengths = bench.word("count"), bench.word("laps"), bench.words("length", rank - 1)
    strides = {
        index: bench.words(f"in{index}_stride", rank)
        for index, read in enumerate(reads)
        if read in ("vector", "same", "each")
    }
    evaluator = Evaluator(elements, formula)

    with k.loop(0, laps) as lap:
        first = ((bench.workgroup() * laps + lap) * width + k.local_id[0]) * PACK
        with k.when(first < count):
            # The last pack may be short. Its spare lanes read the last element again.
            if rank == 1 or straddles:
                indices = [first, *(k.binary("min", first + n, count - 1) for n in range(1, PACK))]
                places = [coordinates(index, lengths) for index in indices]
            else:
                *outer, inner = coordinates(first, lengths)
                places = [[*outer, inner + lane if lane else inner] for lane in range(PACK)]

            def load(index: int) -> list[Value]:
                (memory, start), dtype, read = inputs[index], formula.inputs[index], reads[index]
                if index not in strides:
                    return elements.load_pack(memory, start + first, dtype)
                at = [address(start, place, strides[index]) for place in places]
                return elements.load_as(str(read), memory, at, dtype)

            packs = [load(index) for index in range(len(inputs))]
            lanes = [evaluator([pack[lane] for pack in packs]) for lane in range(PACK)]
            for index, ((memory, start), dtype) in enumerate(
                zip(outputs, formula.results, strict=True)
            ):
                elements.store_pack(memory, start + first, [lane[index] for lane in lanes], dtype)
