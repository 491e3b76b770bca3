"""Moves constant tables that are indexed as the kernel runs into a hidden buffer.

NVIDIA's driver keeps such a table in constant memory, which serves one address at a time. A cipher
whose threads each look up another entry then runs 14 times slower than it does from a buffer.
llvmpipe copies a table for each thread, in code that takes 6 seconds to compile for 512 entries
and four times as long for twice as many.
"""

from collections.abc import Collection
from typing import Any

from ...interface import Interface
from ...packing import packer
from ...reachability import reachable
from ...resolver import mapped
from ...tree import Declaration, Expr
from ...types import ArrayType, DataType, StructType, concrete, has_bool, walk
from ..dependencies import definitions
from ..rewriter import Rewriter

#: Threads that choose among fewer entries than this wait too little to gain.
_LEAST_ENTRIES = 8
#: With fewer than this, a copy compiles quickly.
_LEAST_COPIED = 128


def move_tables(rewriter: Rewriter, only_varying: bool, writes_glsl: bool) -> bytes:
    """Returns the contents of `$tables`, a variable of the type `$Tables` that is still to be
    declared, or nothing if no table has moved."""
    interface, least = rewriter.interface, _LEAST_ENTRIES if only_varying else _LEAST_COPIED
    lookups = [n for n in rewriter.nodes if n.kind == "index" and _length(n.children[0]) >= least]
    tables = {
        declared: value
        for declared in _unchanged(rewriter, [access.path()[0] for access in lookups])
        if declared.value and (value := interface.resolver.known(declared.value)) is not None
    }
    if not tables:
        return b""
    varying = {*_varying(interface, tables)} - tables.keys()
    members: dict[str, tuple[DataType, Any]] = {}
    for access in lookups:
        name = access.path()[0]
        table, kind = interface.module.declaration_of(name), concrete(name.type)
        if table not in tables or not isinstance(kind, DataType) or has_bool(kind):
            continue
        if _is_mislaid(kind, writes_glsl):
            continue
        index = access.children[1]
        if (
            any(node.local in varying or _varies(interface, node, tables) for node in index.walk())
            if only_varying
            else interface.resolver.known(index) is None
        ):
            members[member := f"at{table.at}"] = kind, tables[table]
            rewriter.editor.replace(name.word, f"{rewriter.prefix}tables.{member}")
    if not members:
        return b""
    listed = ", ".join(
        f"@align({kind.align}) " * _has_align(kind) + f"{member}: {kind}"
        for member, (kind, _) in members.items()
    )
    rewriter.declare("Tables", f"struct $Tables {{ {listed} }}")
    layout = StructType("", [(member, kind, None, None) for member, (kind, _) in members.items()])
    values = {member: value for member, (_, value) in members.items()}
    return packer(layout, "a table")(mapped(lambda number: number.value, values))


def _structs(kind: DataType) -> list[StructType]:
    return [each for each in walk(kind) if isinstance(each, StructType)]


def _has_align(kind: DataType) -> bool:
    return any(align for struct in _structs(kind) for _, _, align, _ in struct.fields)


def _is_mislaid(kind: DataType, writes_glsl: bool) -> bool:
    """Whether naga would give it another layout in a buffer than WGSL does. `repairs.layouts`
    corrects only the structs in the user's own buffers."""
    return any(
        (align or size) if writes_glsl else (not align and _has_align(member))
        for struct in _structs(kind)
        for _, member, align, size in struct.fields
    )


def _length(whole: Expr) -> int:
    return (isinstance(whole.type, ArrayType) and whole.type.count) or 0


def _unchanged(rewriter: Rewriter, names: list[Expr]) -> list[Declaration]:
    """The declarations of those names that nothing assigns to or points into."""
    places = [each.values[0] for each in rewriter.statements if each.kind == "assign"]
    places += [node for node in rewriter.nodes if node.is_pointer]
    changed = {rewriter.module.declaration_of(place.root()) for place in places}
    declared = dict.fromkeys(map(rewriter.module.declaration_of, names))
    return [each for each in declared if each is not None and each not in changed]


def _varies(interface: Interface, node: Expr, tables: Collection[Declaration]) -> bool:
    """Whether the node names a variable at module scope that may differ between threads."""
    declared = interface.module.declaration_of(node)
    if declared is None or declared in tables or node.local is not None:
        return False
    return declared.kind == "var" and declared.address_space not in ("uniform", "immediate")


def _varying(interface: Interface, tables: Collection[Declaration]) -> Collection[Declaration]:
    """The locals that depend on a thread's ids or on memory."""
    starts = [*interface.entry.members]
    users: dict[Declaration, list[Declaration]] = {}
    for local, nodes in definitions(interface):
        for node in nodes:
            if node.local is not None:
                users.setdefault(node.local, []).append(local)
            elif _varies(interface, node, tables):
                starts.append(local)
    return reachable(starts, lambda local: users.get(local, ()))
