"""What is done once, at the load: constants are worked out, and known patterns are replaced."""

import collections
import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..arrays.array import Array
from ..arrays.fusion import eval
from ..errors import ArgumentError
from .graphs import OnnxGraph, OnnxNode
from .operators import OPERATORS
from .running import Runner

#: A name, which stands for any value; a number, for a constant near it; an operator with the
#: patterns of its inputs; or a list of choices.
_Form: TypeAlias = Any
#: The value of each name, and the nodes that the pattern covers.
_Match: TypeAlias = tuple[dict[str, str], list[OnnxNode]]


def _product(x: _Form, y: _Form, z: _Form) -> _Form:
    return [("Mul", ("Mul", *pair), last) for *pair, last in ((x, y, z), (x, z, y), (y, z, x))]


def _or_bare(op: str, name: str, other: str) -> _Form:
    return [(op, name, other), name]


_ERF = ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))])
_CUBE = [("Pow", "x", 3), ("Mul", "x", ("Mul", "x", "x"))]
_TANH = ("Tanh", ("Mul", ("Add", "x", ("Mul", _CUBE, 0.044715)), math.sqrt(2 / math.pi)))
_CENTRED = ("Sub", "x", ("ReduceMean", "x"))


def _deviation(x: _Form) -> _Form:
    return "Sqrt", ("Add", ("ReduceMean", [("Pow", x, 2), ("Mul", x, x)]), "epsilon")


_BY_ROOT = [("Div", 1, _deviation("x")), ("Reciprocal", _deviation("x"))]
_PRODUCTS = ("MatMul", _or_bare("Mul", "q", "q_factor"), _or_bare("Mul", "k", "k_factor"))
_SCALED = [("Mul", _PRODUCTS, "factor"), ("Div", _PRODUCTS, "divisor"), _PRODUCTS]
_WEIGHTS = ("Softmax", [("Add", _SCALED, "mask"), *_SCALED])
_GUARDED = ("Where", ("IsNaN", _WEIGHTS), 0, _WEIGHTS)

#: Each operator that replaces a pattern, with the names of its inputs and its attributes.
_PATTERNS: list[tuple[_Form, str, str, dict[str, Any]]] = [
    (_product("x", ("Add", _ERF, 1), 0.5), "Gelu", "x", {}),
    (_product("x", ("Add", _TANH, 1), 0.5), "Gelu", "x", {"approximate": "tanh"}),
    (
        ("Add", ("Mul", ("Div", _CENTRED, _deviation(_CENTRED)), "weight"), "bias"),
        "layer norm",
        "x epsilon weight bias",
        {},
    ),
    (("Mul", ("Mul", "x", _BY_ROOT), "weight"), "RMS norm", "x epsilon weight", {}),
    (
        ("MatMul", [_GUARDED, _WEIGHTS], "v"),
        "attention",
        "q k v mask q_factor k_factor factor divisor",
        {},
    ),
]


def simplify(graph: OnnxGraph, runner: Runner, outer: Mapping[str, Any] | None = None) -> None:
    """`outer` has the constants of the graphs around it."""
    graph.constants |= {name: outer[name] for name in graph.free if outer and name in outer}
    _fold(graph, runner, outer is not None)
    _PatternFinder(graph).rewrite()
    _fold(graph, runner, outer is not None)
    _share_repeats(graph)
    for node in graph.nodes:
        for inner in node.graphs:
            simplify(inner, runner, graph.constants)
    graph.arrange()


def _fold(graph: OnnxGraph, runner: Runner, is_inner: bool) -> None:
    graph.arrange()
    constants, kept = graph.constants, []
    needed = set(graph.outputs)
    for node in graph.nodes:
        operator = OPERATORS.get(node.op)
        found = None
        if operator and operator.folds and all(name in constants for name in node.needs):
            # A subgraph may never run, so a node that fails there is left to fail if it does.
            with contextlib.suppress(*[ArgumentError] * is_inner):
                found = runner.node(node, constants)
        if found is None:
            kept.append(node)
            needed.update(node.needs)
            continue
        constants.update(zip(node.outputs, found, strict=False))
        for name in set(node.ends) - needed:
            del constants[name]
    graph.nodes = kept
    eval(*[value for value in constants.values() if type(value) is Array])


def _share_repeats(graph: OnnxGraph) -> None:
    """Exporters work out the same shapes and masks again for each layer."""
    first: dict[Any, str] = {}
    same = {
        name: first.setdefault((x.dtype, x.shape, x.tobytes()), name)
        for name, x in graph.constants.items()
        if type(x) is np.ndarray
    }
    for place, node in enumerate(graph.nodes):
        node.inputs = [same.get(name, name) for name in node.inputs]
        is_plain = all(not isinstance(x, Array | np.ndarray) for x in node.attributes.values())
        operator, name = OPERATORS.get(node.op), node.outputs[0]
        if operator and operator.folds and is_plain and not (node.outputs[1:] or node.expand):
            key = node.op, *node.inputs, repr(node.attributes)
            if (earlier := first.setdefault(key, name)) != name:
                same[name] = earlier
                graph.nodes[place] = OnnxNode("Identity", [earlier], [name])


class _PatternFinder:
    def __init__(self, graph: OnnxGraph) -> None:
        self._graph, self._constants = graph, graph.constants
        self._makers = {name: node for node in graph.nodes for name in node.outputs}
        self._users = collections.defaultdict(list)
        for node in graph.nodes:
            for name in node.needs:
                self._users[name].append(node)

    def rewrite(self) -> None:
        """A replacement takes the place of its pattern's last node, and the others go unused."""
        self._graph.nodes = [new for node in self._graph.nodes for new in self._replaced(node)]

    def _replaced(self, node: OnnxNode) -> list[OnnxNode]:
        if node.op == "BatchNormalization":
            return self._into_convolution(node) or [node]
        if node.op == "com.microsoft.MatMulNBits":
            return _with_packed_weights(node)
        for form, op, names, attributes in _PATTERNS:
            for named, nodes in self._matches(form, node.outputs[0], ({}, [])):
                if self._is_closed(nodes) and self._has_fixed_axes(nodes):
                    inputs = [named.get(name, "") for name in names.split()]
                    return [self._replacement(op, inputs, attributes, nodes)]
        return [node]

    def _replacement(
        self, op: str, inputs: list[str], attributes: dict[str, Any], nodes: list[OnnxNode]
    ) -> OnnxNode:
        """Its operator may find that the shapes do not suit it. The pattern's nodes then run."""
        last, used = nodes[0], {name for node in nodes for name in node.inputs}
        own = [
            OnnxNode(x.op, x.inputs, x.outputs, x.attributes, x.opset, x.name, x.expand)
            for x in self._graph.nodes
            if x in nodes
        ]
        constants = {name: self._constants[name] for name in used & self._constants.keys()}
        # An input that is left out, or given twice, gets a name that nothing uses.
        ports: Any = {(x if x not in ("", *inputs[:n]) else n): None for n, x in enumerate(inputs)}
        body = OnnxGraph(own, ports, last.outputs, {}, constants)
        body.arrange()
        if axes := [self._axes(x) for x in own if x.op in ("ReduceMean", "Softmax")]:
            attributes = {"axes": axes}
        return OnnxNode(op, inputs, last.outputs, attributes, last.opset, last.name, lambda _: body)

    def _axes(self, node: OnnxNode) -> list[int]:
        """Those that it works along and keeps. They are none if that is not known."""
        if node.op == "Softmax":
            return [node.attributes.get("axis", -1 if node.opset >= 13 else 1)]
        axes = self._constants.get(node.inputs[-1], []) if node.inputs[1:] else []
        is_kept = node.attributes.get("keepdims", 1)
        return np.ravel(node.attributes.get("axes", axes)).tolist() if is_kept else []

    def _has_fixed_axes(self, nodes: list[OnnxNode]) -> bool:
        axes = [name for node in nodes if node.op == "ReduceMean" for name in node.inputs[1:]]
        return all(name in self._constants for name in axes)

    def _is_closed(self, nodes: list[OnnxNode]) -> bool:
        """Whether nothing else needs the values in between."""
        inner = [name for node in nodes[1:] for name in node.outputs]
        users = [user for name in inner for user in self._users[name]]
        return set(users) <= set(nodes) and not set(inner) & set(self._graph.outputs)

    def _matches(self, form: _Form, name: str, match: _Match) -> Iterator[_Match]:
        named, nodes = match
        if isinstance(form, list):
            for choice in form:
                yield from self._matches(choice, name, match)
        elif isinstance(form, str):
            if named.get(form, name) == name:
                yield {**named, form: name}, nodes
        elif not isinstance(form, tuple):
            if _is_near(self._constants.get(name), form):
                yield match
        elif (node := self._makers.get(name)) and node.op == form[0]:
            inputs = node.inputs[:1] if node.op == "ReduceMean" else node.inputs
            for order in [inputs, inputs[::-1]][: 1 + (node.op in ("Add", "Mul"))]:
                found: list[_Match] = [(named, [*nodes, node])] * (len(order) == len(form) - 1)
                for part, each in zip(form[1:], order, strict=False):
                    found = [new for old in found for new in self._matches(part, each, old)]
                yield from found

    def _into_convolution(self, norm: OnnxNode) -> list[OnnxNode]:
        conv = self._makers.get(norm.inputs[0])
        if not (conv and conv.op == "Conv" and self._is_closed([norm, conv])):
            return []
        arrays = [*norm.inputs[1:], *conv.inputs[1:]]
        is_training = norm.attributes.get("training_mode") or norm.outputs[1:]
        if is_training or not all(name in self._constants for name in filter(None, arrays)):
            return []
        names = [f"{norm.outputs[0]}\0{part}" for part in ("weight", "bias")]
        epsilon = {"epsilon": norm.attributes.get("epsilon", 1e-5)}
        return [
            OnnxNode("normalized weights", arrays, names, epsilon, name=norm.name),
            OnnxNode(
                "Conv", [conv.inputs[0], *names], norm.outputs, conv.attributes, name=conv.name
            ),
        ]


def _is_near(constant: Any, number: float) -> bool:
    """Within the rounding of its dtype. The 0 of attention, which has axes anyway, may have one."""
    if type(constant) is not np.ndarray or constant.shape not in ((), (1,) * (number == 0)):
        return False
    rounding = float(np.finfo(constant.dtype).eps) if constant.dtype.kind == "f" else 0
    return math.isclose(constant.item(), number, rel_tol=2 * rounding)


def _with_packed_weights(node: OnnxNode) -> list[OnnxNode]:
    """The weights are rearranged by a node of their own, which is then folded."""
    x, *weights, groups, bias = [*node.inputs, "", "", ""][:6]
    name = f"{node.outputs[0]}\0weight"
    return [
        OnnxNode("packed weights", [*weights, groups], [name], node.attributes, name=node.name),
        OnnxNode("linear", [x, name, bias], node.outputs, name=node.name),
    ]
