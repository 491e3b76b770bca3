"""Refuses updates of an atomic that are not atomic.

WGSL forbids `a += 1` and `a = a + 1` on one. naga takes them as a load and then a store, between
which other threads' updates are lost.
"""

from ..interface import Interface
from ..tree import Declaration, Expr, nodes_in, nodes_of
from ..types import ScalarType


def check_atomic_updates(interface: Interface) -> None:
    if not any(node.text == "atomic" for node in nodes_in(interface.usage.reached)):
        return
    for function in interface.typed_functions:
        #: For each local, the variables whose atomics went into it without atomicLoad.
        origins: dict[Declaration | None, set[str]] = {}
        for statement in function.statements:
            if statement.kind == "declare" and not any(v.is_pointer for v in statement.values):
                origins[statement.declared] = _plain_reads(statement.values, origins)
            if statement.kind != "assign":
                continue
            target, *values = statement.values
            reads = _plain_reads(values, origins)
            if local := target.root().local:
                origins.setdefault(local, set()).update(reads)
            elif _is_atomic(target) and (statement.operator != "=" or target.root().text in reads):
                raise interface.source.error(
                    f"'{statement.operator}' on an atomic would lose other threads' updates; "
                    "use atomicAdd(&place, value), atomicStore or their kin",
                    interface.source.text.index(statement.operator, target.end),
                )


def _is_atomic(node: Expr) -> bool:
    return isinstance(node.type, ScalarType) and node.type.atomic


def _plain_reads(values: list[Expr], origins: dict[Declaration | None, set[str]]) -> set[str]:
    nodes = nodes_of(values)
    addressed = {node.children[0] for node in nodes if node.kind == "unary" and node.text == "&"}
    found = {node.root().text for node in nodes if _is_atomic(node) and node not in addressed}
    return found.union(*(origins.get(node.local, ()) for node in nodes if node.local))
