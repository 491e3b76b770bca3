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
from .reverse import block_of, placeholder, pulled_back, replaced, substituted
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
    #: Positions among the derivation's `inputs`.
    gives: tuple[int, ...]


class Derivation:
    """A call's *arrays* are its operands, then the one that it writes, and then its new results."""

    def __init__(
        self,
        target: Target,
        call: Call,
        arguments: Sequence[Layout | Given],
        out: Layout | None,
        active: Sequence[int],
    ) -> None:
        """`active` has the positions of the operands that carry gradients. It may raise NoRule."""
        given = [
            placeholder(target, x.shape, x.dtype) if type(x) is Layout else x for x in arguments
        ]
        self._name = f"gradient of {call[0].name}"
        self._arrays = arrays = [each for each in given if isinstance(each, Node)]
        found = call[0].expand(call[1:], given)
        self._roots: dict[int, Node] = {}
        #: The nodes that need not be computed again, as they are among the results.
        self._results: dict[Node, Node] = {}
        for root in found if isinstance(found, tuple) else (found,):
            if root.is_in_place:
                self._roots[len(arrays) if out else arrays.index(root.operands[0])] = root
            elif out is not None:
                self._roots[len(arrays)] = spread(cast(root, out.dtype), out.shape)
            else:
                self._add_result(root)
        self._cotangents = {
            n: placeholder(target, x.shape, x.dtype) for n, x in self._roots.items()
        }

        gradients = self._gradients([*self._roots], active)
        used = {*map(block_of, in_order([*gradients.values()]))}
        #: Positions among the arrays: of the operands that get cotangents, of the outputs that
        #: carry gradients, and of the arrays to save.
        self.inputs = tuple(gradients)
        self.outputs = tuple([n for n, g in self._cotangents.items() if block_of(g) in used])
        self.saved = tuple([n for n, x in enumerate(arrays) if block_of(x) in used])
        self._pullbacks: dict[tuple[int, ...], list[Pullback]] = {(): self._calls(gradients)}

    def _add_result(self, root: Node) -> None:
        self._roots[len(self._arrays)] = root
        self._arrays.append(result := placeholder(root.target, root.shape, root.dtype))
        if root.operands:
            self._results[root] = result
        if root.kind is Kind.VIEW and _is_reshape(root):
            (inner,) = root.operands
            self._results[inner] = views.view(result, lambda x: x.as_shape(inner.shape))

    def _gradients(self, outputs: Sequence[int], inputs: Sequence[int]) -> dict[int, Node]:
        roots, cotangents = ([own[n] for n in outputs] for own in (self._roots, self._cotangents))
        found = pulled_back(roots, cotangents, [self._arrays[n] for n in inputs])
        gradients = {n: g for n, g in zip(inputs, found, strict=True) if g is not None}
        return dict(zip(gradients, replaced([*gradients.values()], self._results), strict=True))

    def _calls(self, gradients: dict[int, Node]) -> list[Pullback]:
        values = [self._cotangents[n] for n in self.outputs] + [self._arrays[n] for n in self.saved]
        found = []
        for group in _grouped(gradients):
            used = {*map(block_of, in_order([*group.values()]))}
            takes = tuple([n for n, value in enumerate(values) if block_of(value) in used])
            own = _call(self._name, [*group.values()], [values[n] for n in takes])
            found.append(Pullback(own, takes, tuple(map(self.inputs.index, group))))
        return found

    def pullbacks(self, absent: tuple[int, ...]) -> list[Pullback]:
        """For when some of the `outputs`, by their positions there, have got no cotangents."""
        if absent not in self._pullbacks:
            outputs = [each for n, each in enumerate(self.outputs) if n not in absent]
            self._pullbacks[absent] = self._calls(self._gradients(outputs, self.inputs))
        return self._pullbacks[absent]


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
