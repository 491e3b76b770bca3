"""The backward pass of a call, as further calls. Those are deferred, fused, recorded and
differentiated like any others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...compiler.codegen.formula import PRODUCERS, Kind
from ...core.layout import Layout
from ...graph import views
from ...graph.functions import Call, Function
from ...graph.nodes import Given, Node, cast, in_order
from ...plans.target import Target
from .reverse import block_of, placeholder, pulled_back, substituted
from .reverse import through as through
from .shapes import spread

# ruff: noqa: F401  Importing a family's rules registers them.
from ..attention import derivatives as _attention  # isort: skip
from ..conv import derivatives as _conv  # isort: skip
from ..elementwise import derivatives as _elementwise  # isort: skip
from ..fft import derivatives as _fft  # isort: skip
from ..index import derivatives as _index  # isort: skip
from ..linalg import derivatives as _linalg  # isort: skip
from ..matmul import derivatives as _matmul  # isort: skip
from ..reduce import derivatives as _reduce  # isort: skip
from ..scan import derivatives as _scan  # isort: skip
from ..sort import derivatives as _sort  # isort: skip


class Pullback(NamedTuple):
    """It takes some arrays, and then all the numbers of the call. It is None where an operand's
    cotangent is the array that it takes."""

    call: Call | None
    #: Positions among the cotangents of the outputs, followed by the arrays that are saved.
    takes: tuple[int, ...]
    #: The positions of the operands whose cotangents it gives.
    gives: tuple[int, ...]


class Derivation(NamedTuple):
    """A call's *arrays* are its operands, then the one that it writes, and then its new results."""

    #: The positions among those of the outputs that carry gradients, and of the arrays to save.
    outputs: tuple[int, ...]
    saved: tuple[int, ...]
    pullbacks: tuple[Pullback, ...]


def derivation(
    target: Target,
    call: Call,
    arguments: Sequence[Layout | Given],
    out: Layout | None,
    active: Sequence[int],
) -> Derivation:
    """`active` has the positions of the operands that carry gradients. It may raise NoRule."""
    given = [placeholder(target, x.shape, x.dtype) if type(x) is Layout else x for x in arguments]
    arrays: list[Node] = [each for each in given if isinstance(each, Node)]
    found = call[0].expand(call[1:], given)
    roots: dict[int, Node] = {}
    saved: dict[Node, Node] = {}
    for root in found if isinstance(found, tuple) else (found,):
        if root.is_in_place:
            roots[len(arrays) if out else arrays.index(root.operands[0])] = root
        elif out is not None:
            roots[len(arrays)] = spread(cast(root, out.dtype), out.shape)
        else:
            roots[len(arrays)] = root
            arrays.append(result := placeholder(target, root.shape, root.dtype))
            saved[root] = result
            if root.kind is Kind.VIEW and _is_reshape(root):
                inner = root.operands[0]
                saved[inner] = views.view(result, lambda x, s=inner.shape: x.as_shape(s))  # type: ignore[misc]

    cotangents = {place: placeholder(target, x.shape, x.dtype) for place, x in roots.items()}
    wanted = [arrays[position] for position in active]
    gradients = pulled_back([*roots.values()], [*cotangents.values()], wanted, saved)
    groups = _grouped({n: g for n, g in zip(active, gradients, strict=True) if g is not None})
    uses = [{*map(block_of, in_order([*group.values()]))} for group in groups]
    outputs = [place for place, g in cotangents.items() if any(block_of(g) in x for x in uses)]
    kept = [place for place, x in enumerate(arrays) if any(block_of(x) in each for each in uses)]
    values = [*map(cotangents.__getitem__, outputs), *map(arrays.__getitem__, kept)]
    pullbacks = []
    for group, used in zip(groups, uses, strict=True):
        takes = [n for n, value in enumerate(values) if block_of(value) in used]
        taken = [values[n] for n in takes]
        own = _call(f"gradient of {call[0].name}", [*group.values()], taken)
        pullbacks.append(Pullback(own, tuple(takes), tuple(group)))
    return Derivation(tuple(outputs), tuple(kept), tuple(pullbacks))


def _is_reshape(view: Node) -> bool:
    seen, (whole,) = view.memory, view.operands
    return bool(seen and seen.contiguous and (view.size, view.dtype) == (whole.size, whole.dtype))


def _grouped(gradients: dict[int, Node]) -> list[dict[int, Node]]:
    """A call with one result can wait, and so fuse with the steps around it. Cotangents that share
    more than element-wise steps come from one call, so that nothing slow is computed twice."""
    heavy = [
        node
        for g in gradients.values()
        for node in in_order([g])
        if node.kind in (*PRODUCERS, Kind.ROUTINE)
    ]
    if len({*heavy}) < len(heavy):
        return [gradients]
    return [{position: g} for position, g in gradients.items()]


def _call(name: str, roots: list[Node], taken: list[Node]) -> Call | None:
    first = roots[0]
    is_same = first.memory and first.memory.contiguous and first.shape == taken[0].shape
    if len(roots) == 1 and first.kind is Kind.INPUT and is_same:
        return None

    def build(*given: Any) -> tuple[Node, ...]:
        operands = dict(zip(map(block_of, taken), given, strict=False))
        positions = [number.position for number in given[len(taken) :]]
        return tuple(substituted(roots, operands, given[0].target, positions))

    return (Function(name, build, is_elementwise=True, keeps_order=False),)
