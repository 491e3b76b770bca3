"""Branches, loops, and the sequences that loops fill. A subgraph arrives as a function."""

import itertools
from typing import Any

import numpy as np

from ..graphs import OnnxNode
from ..values import along, emc, space
from .shapes import split_at
from .table import Either, OnHost, Single, operator


@operator("If", keeps=False, folds=False)
def _if(condition: Single, *, then_branch: Any, else_branch: Any) -> Any:
    return tuple((then_branch if condition else else_branch)())


def _stacked(rounds: list[list[Any]], node: OnnxNode, count: int, run: Any) -> list[Any]:
    """The last `count` outputs of a loop's body, from all its rounds."""
    if rounds:
        return [emc.stack([*map(run.on_device, each)]) for each in zip(*rounds, strict=True)]
    body = node.attributes["body"]
    declared = [body.declared[name] for name in body.outputs[len(body.outputs) - count :]]
    return [
        np.empty((0, *[n if type(n) is int else 0 for n in shape or ()]), dtype)
        for dtype, shape in declared
    ]


@operator("Loop", keeps=False, folds=False)
def _loop(most: Single, condition: Any, *state: Any, body: Any, node: OnnxNode, run: Any) -> Any:
    """Without a condition at the start, the body's is ignored."""
    going, rounds, count = np.array(True) if condition is None else condition, [], len(state)
    for step in itertools.count() if most is None else range(most):
        if condition is not None and not run.on_host(going).item():
            break
        going, *found = body(np.array(step, np.int64), going, *state)
        state = tuple(found[:count])
        rounds.append(found[count:])
    return *state, *_stacked(rounds, node, len(node.graphs[0].outputs) - 1 - count, run)


@operator("Scan", keeps=False, folds=False)
def _scan(
    *inputs: Any,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
    node: OnnxNode,
    run: Any,
) -> Any:
    count, zeros = len(inputs) - num_scan_inputs, itertools.repeat(0)
    state, rounds = inputs[:count], []
    ways = zip(inputs[count:], scan_input_axes or zeros, scan_input_directions or zeros)  # noqa: B905
    scanned = [space(x).moveaxis(x, axis, 0)[:: -1 if back else 1] for x, axis, back in ways]
    for step in range(len(scanned[0])):
        found = body(*state, *[along(x, 0, step) for x in scanned])
        state = tuple(found[:count])
        rounds.append(found[count:])
    stacks = _stacked(rounds, node, len(node.graphs[0].outputs) - count, run)
    ways = zip(stacks, scan_output_axes or zeros, scan_output_directions or zeros)  # noqa: B905
    return *state, *[space(x).moveaxis(x[:: -1 if back else 1], 0, axis) for x, axis, back in ways]


@operator("SequenceEmpty", keeps=False)
def _sequence_empty(dtype: Any = None) -> Any:
    return []


@operator("SequenceConstruct", keeps=False)
def _sequence_construct(*items: Any) -> Any:
    return [*items]


@operator("SequenceInsert", keeps=False)
def _sequence_insert(items: Any, item: Any, position: Single = None) -> Any:
    place = len(items) if position is None else position
    if abs(place) > len(items):
        raise IndexError(f"position {place} is out of range")
    return [*items[:place], item, *items[place:]]


@operator("SequenceErase", keeps=False)
def _sequence_erase(items: Any, position: Single = None) -> Any:
    found = [*items]
    del found[-1 if position is None else position]
    return found


@operator("SequenceAt", keeps=False)
def _sequence_at(items: Any, position: Single) -> Any:
    return items[position]


@operator("SequenceLength", keeps=False)
def _sequence_length(items: Any) -> Any:
    return np.int64(len(items))


@operator("SplitToSequence", keeps=False)
def _split_to_sequence(x: Either, split: OnHost = None, axis: int = 0, keepdims: int = 1) -> Any:
    length = x.shape[axis]
    if split is None:
        return [along(x, axis, slice(n, n + 1) if keepdims else n) for n in range(length)]
    if split.ndim:
        return split_at(x, split.tolist(), axis)
    return [along(x, axis, slice(n, n + int(split))) for n in range(0, length, int(split))]


@operator("ConcatFromSequence", keeps=False)
def _concat_from_sequence(items: Any, axis: int, new_axis: int = 0, *, run: Any) -> Any:
    return (emc.stack if new_axis else emc.concat)([*map(run.on_device, items)], axis=axis)


@operator("OptionalHasElement", keeps=False)
def _optional_has_element(x: Any = None) -> Any:
    return np.array(x is not None)


@operator("OptionalGetElement", keeps=False)
def _optional_get_element(x: Any) -> Any:
    return x
