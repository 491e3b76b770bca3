"""A model's graphs as plain records, and the order in which their nodes run."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.caches import Cache
from ..core.layout import DType

_BODIES = 16


class TensorInfo(NamedTuple):
    """A model's input or output. A length that may vary is its name, or None if it has none."""

    dtype: DType | None
    shape: tuple[int | str | None, ...] | None


@dataclass(eq=False)
class OnnxNode:
    """An input or an output that is left out has the name ""."""

    #: With its domain and a dot in front, unless that is the standard's.
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 0
    name: str = ""
    #: Gives the graph of simpler nodes that defines it, for some inputs. Not all have one.
    expand: Any = None
    bodies: Cache[Any, "OnnxGraph"] = field(default_factory=lambda: Cache(_BODIES))
    #: The values that no later node needs. Once they are dropped, fusion need not store them.
    ends: list[str] = field(default_factory=list)

    @property
    def graphs(self) -> list["OnnxGraph"]:
        return [each for each in self.attributes.values() if type(each) is OnnxGraph]

    @property
    def needs(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        return [*filter(None, self.inputs), *(x for graph in self.graphs for x in graph.free)]


@dataclass(eq=False)
class OnnxGraph:
    nodes: list[OnnxNode]
    inputs: dict[str, TensorInfo]
    outputs: list[str]
    declared: dict[str, TensorInfo]
    constants: dict[str, Any]
    #: The names that it uses and does not define.
    free: list[str] = field(default_factory=list)

    def arrange(self) -> None:
        """Drop what no output needs, and find where each value's life ends."""
        self.nodes = _with_shapes_early(self.nodes)
        needed, kept = set(filter(None, self.outputs)), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                names = dict.fromkeys([*node.needs, *filter(None, node.outputs)])
                node.ends = [name for name in names if name not in needed]
                needed.update(node.needs)
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {name: x for name, x in self.constants.items() if name in needed}
        made = {name for node in kept for name in node.outputs}
        self.free = sorted(needed - made - {*self.inputs, *self.constants})


def _with_shapes_early(nodes: list[OnnxNode]) -> list[OnnxNode]:
    """A value that is held only to be measured later would have to be stored."""
    made = {name: place for place, node in enumerate(nodes) for name in node.outputs}

    def order(place: int) -> tuple[int, bool]:
        node = nodes[place]
        is_measure = node.op in ("Shape", "Size") and len(node.inputs) == 1
        return (made.get(node.inputs[0], -1) if is_measure else place), is_measure

    return [nodes[place] for place in sorted(range(len(nodes)), key=order)]
