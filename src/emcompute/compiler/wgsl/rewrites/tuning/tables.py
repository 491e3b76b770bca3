"""Moves the constant tables that threads index by their own data into a hidden buffer.

NVIDIA's driver keeps such a table in constant memory, which serves one address at a time. A cipher
whose threads each look up another entry then runs 14 times slower than it does from a buffer.
"""

from collections.abc import Collection
from typing import Any

from ...interface import Interface
from ...packing import packer
from ...tree import Declaration, Expr
from ...types import ArrayType, DataType, StructType, concrete
from ..booleans import has_bool
from ..dependencies import definitions, reached
from ..rewriter import Rewriter

#: Threads that choose among fewer entries than this wait too little to gain.
_LEAST_ENTRIES = 8


def move_tables(rewriter: Rewriter) -> bytes:
    """Returns the contents of `$tables`, a variable of the type `$Tables` that is still to be
    declared, or nothing if no table has moved."""
    interface = rewriter.interface
    lookups = [
        access
        for function in interface.typed_functions
        for access in function.nodes
        if access.kind == "index" and _is_long(access.children[0])
    ]
    tables = {
        declared: value
        for declared in _unchanged(interface, [access.path()[0] for access in lookups])
        if declared.value and (value := interface.resolver.known(declared.value)) is not None
    }
    if not tables:
        return b""
    varying = _varying(interface, tables)
    members: dict[str, tuple[DataType, Any]] = {}
    for access in lookups:
        name = access.path()[0]
        table, kind = interface.module.declaration_of(name), concrete(name.type)
        if table not in tables or not isinstance(kind, DataType) or has_bool(kind):
            continue
        if any(_varies(interface, node, tables, varying) for node in access.children[1].walk()):
            members[member := f"at{table.at}"] = kind, tables[table]
            rewriter.editor.replace(name.word, f"{rewriter.prefix}tables.{member}")
    if not members:
        return b""
    listed = ", ".join(f"{member}: {kind}" for member, (kind, _) in members.items())
    rewriter.declare("Tables", f"struct $Tables {{ {listed} }}")
    layout = StructType("", [(member, kind, None, None) for member, (kind, _) in members.items()])
    return packer(layout, "a table")({name: _plain(value) for name, (_, value) in members.items()})


def _is_long(whole: Expr) -> bool:
    return isinstance(whole.type, ArrayType) and (whole.type.count or 0) >= _LEAST_ENTRIES


def _unchanged(interface: Interface, names: list[Expr]) -> list[Declaration]:
    """The declarations of those names that nothing assigns or points into."""
    places = []
    for function in interface.usage.functions if names else ():
        places += [each.values[0] for each in function.statements if each.kind == "assign"]
        places += [node for node in function.nodes if node.is_pointer]
    changed = {interface.module.declaration_of(place.root()) for place in places}
    declared = dict.fromkeys(map(interface.module.declaration_of, names))
    return [each for each in declared if each is not None and each not in changed]


def _varies(
    interface: Interface,
    node: Expr,
    tables: Collection[Declaration],
    known: Collection[Declaration],
) -> bool:
    """Whether it names something that may differ between threads."""
    declared = interface.module.declaration_of(node)
    if declared is None or declared in tables:
        return False
    if node.local is not None:
        return declared in known
    return declared.kind == "var" and declared.address_space not in ("uniform", "immediate")


def _varying(interface: Interface, tables: Collection[Declaration]) -> Collection[Declaration]:
    """The locals that depend on a thread's ids or on memory."""
    starts = [*interface.entry.members]
    users: dict[Declaration, list[Declaration]] = {}
    for local, nodes in definitions(interface):
        for node in nodes:
            if node.local is not None:
                users.setdefault(node.local, []).append(local)
            elif _varies(interface, node, tables, ()):
                starts.append(local)
    return reached(starts, users)


def _plain(value: Any) -> Any:
    """A value of the resolver's, as a packer takes it."""
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    return [*map(_plain, value)] if isinstance(value, list) else value.value
