"""The data flow between locals, regardless of control flow, and the call graph."""

from collections.abc import Iterable, Iterator

from ..interface import Interface
from ..reachability import reachable
from ..tree import Declaration, Expr


def definitions(interface: Interface) -> Iterator[tuple[Declaration, list[Expr]]]:
    """Locals and parameters, each with the nodes of an expression that its value depends on. A
    variable that is assigned in a loop also depends on the loop's condition."""
    for function in interface.typed_functions:
        for call in function.nodes:
            callee = interface.module.declaration_of(call) if call.kind == "call" else None
            if callee is not None and callee.kind == "fn":
                yield from zip(callee.members, map(Expr.walk, call.children[1:]), strict=True)
        for statement in function.statements:
            local, values = statement.declared, statement.values
            if statement.kind == "assign":
                local = values[0].root().local
                values = [*values[1:], *(statement.loop.values if statement.loop else ())]
            if local is not None:
                yield from ((local, value.walk()) for value in values)


def with_callers(interface: Interface, chosen: Iterable[Declaration]) -> dict[Declaration, None]:
    """The chosen functions and all that lead to a call of one."""
    callers: dict[Declaration, list[Declaration]] = {}
    for function in interface.usage.functions:
        for call in function.nodes:
            if call.kind == "call" and (callee := interface.module.declaration_of(call)):
                callers.setdefault(callee, []).append(function)
    return reachable(chosen, lambda callee: callers.get(callee, ()))
