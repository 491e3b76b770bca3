"""Gives buffers WGSL's layout where naga, or the language that it writes, has another."""

import itertools

from ....core.geometry import round_up
from ..editor import Located
from ..rewrites.edits import drop_pointer_types
from ..tree import Declaration, Expr, Statement
from ..types import (
    ArrayType,
    DataType,
    MatrixType,
    ScalarType,
    StructType,
    ValueType,
    VectorType,
    runtime_array,
    walk,
)
from .assignments import spread_loop_heads
from .patch import Patch


def _structs(patch: Patch) -> list[tuple[Declaration, StructType]]:
    """The structs that are stored in buffers, where their layout matters."""
    variables = _variables(patch, "storage", "uniform", "immediate").values()
    kinds = {kind for whole in variables for kind in walk(whole) if isinstance(kind, StructType)}
    return [(patch.module.declarations[kind.name], kind) for kind in kinds]


def _variables(patch: Patch, *spaces: str) -> dict[Declaration, DataType]:
    declared = [d for d in patch.module.declarations.values() if d.address_space in spaces]
    return {each: patch.resolver.type_of(each) for each in declared}


def _plain_alignment(kind: DataType) -> int:
    return max(t.align for t in walk(kind) if isinstance(t, ScalarType | VectorType))


def repeat_alignments(patch: Patch) -> None:
    """naga forgets a struct's @align where that struct is a member of another."""
    for declaration, kind in _structs(patch):
        for member, (_, own, align, _) in zip(declaration.members, kind.fields, strict=True):
            if align is None and own.align != _plain_alignment(own):
                patch.editor.wrap(member, f"@align({own.align}) ")


def _store(patch: Patch, uniforms: list[Declaration]) -> None:
    module, editor = patch.module, patch.editor
    for uniform in uniforms:
        editor.replace(uniform.qualifiers[0], "storage")
        patch.stored.add(uniform.name)
    drop_pointer_types(editor, module.functions, lambda v: module.declaration_of(v) in uniforms)


def _is_packed(kind: DataType) -> bool:
    """Whether it breaks the layout rules for uniforms that WGSL has dropped and naga keeps."""
    if not isinstance(kind, StructType):
        return isinstance(kind, ArrayType) and kind.stride % 16 != 0
    if any(isinstance(m.type, ArrayType | StructType) and m.offset % 16 for m in kind.members):
        return True
    return any(
        isinstance(first.type, StructType)
        and second.offset - first.offset < round_up(first.type.size, 16)
        for first, second in itertools.pairwise(kind.members)
    )


def store_packed_uniforms(patch: Patch) -> None:
    uniforms = _variables(patch, "uniform").items()
    sized = [(each, kind) for each, kind in uniforms if not runtime_array(kind)]
    _store(patch, [each for each, kind in sized if any(map(_is_packed, walk(kind)))])


def _has_narrow_matrix(kind: ValueType | None) -> bool:
    return any(isinstance(inner, MatrixType) and inner.element.count == 2 for inner in walk(kind))


def store_copied_matrices(patch: Patch) -> None:
    """For SPIR-V, naga splits a uniform's two-row matrices into columns. It then aborts on a load
    of a whole struct that holds one."""
    suspects = [d for d, kind in _variables(patch, "uniform").items() if _has_narrow_matrix(kind)]
    copied = set()
    for function in patch.module.functions if suspects else ():
        nodes = patch.typed(function).nodes
        unread = {node.children[0] for node in nodes if node.is_access}
        for node in nodes:
            is_whole = node not in unread and isinstance(node.type, StructType | ArrayType)
            if is_whole and _has_narrow_matrix(node.type):
                copied.add(patch.module.declaration_of(node.root()))
    _store(patch, [each for each in suspects if each in copied])


def _is_spread(kind: DataType) -> bool:
    """Whether @size or @align move a member of a struct, or its end."""
    if not isinstance(kind, StructType):
        return False
    plain = StructType(kind.name, [(m.name, m.type, None, None) for m in kind.members])
    return (plain.members, plain.size, plain.align) != (kind.members, kind.size, kind.align)


def _holds_spread(kind: ValueType | None) -> bool:
    return any(map(_is_spread, walk(kind)))


def store_glsl_uniforms(patch: Patch) -> None:
    """GLSL gives each column, element and nested struct of a uniform 16 bytes or more."""
    uniforms = _variables(patch, "uniform").items()
    _store(patch, [d for d, kind in uniforms if _has_narrow_matrix(kind) or _holds_spread(kind)])


def _stores_spread(patch: Patch, function: Declaration, statement: Statement) -> bool:
    patch.inference.infer(function)
    if statement.kind != "assign" or not _holds_spread(statement.values[0].type):
        return False
    variable = patch.module.declaration_of(statement.values[0].root())
    return variable is not None and variable.address_space == "storage"


def spread_padded_stores(patch: Patch) -> None:
    spread_loop_heads(patch, _stores_spread)


def pad_structs(patch: Patch) -> None:
    """naga writes no offsets in GLSL, so members take the place of @size and @align. A struct is
    then stored a member at a time, as WGSL leaves a buffer's padding as it is."""
    editor, prefix = patch.editor, patch.prefix
    gaps = {kind: _pad(patch, each, kind) for each, kind in _structs(patch) if _holds_spread(kind)}
    for declaration in patch.module.declarations.values() if gaps else ():
        for node in patch.typed(declaration).nodes:
            if _constructs(patch, node) and isinstance(node.type, StructType) and node.type in gaps:
                for argument, gap in zip(node.operands, gaps[node.type], strict=False):
                    editor.wrap(argument, after=f", {gap}()" if gap else "")
        for statement in declaration.statements:
            if _stores_spread(patch, declaration, statement):
                (target, value), names = statement.values, (f"{prefix}place", f"{prefix}value")
                copies = _copies(target.type, f"(*{names[0]})", names[1], f"{prefix}i")
                editor.wrap(target, f"{{ let {names[0]} = &", ";")
                editor.replace(Located(target.end, value.start), f" let {names[1]} = ")
                editor.wrap(statement, after=f" {copies} }}")


def _constructs(patch: Patch, node: Expr) -> bool:
    callee = patch.module.declaration_of(node)
    return node.kind == "call" and callee is not None and callee.kind != "fn"


def _pad(patch: Patch, declaration: Declaration, kind: StructType) -> list[str]:
    """Add padding members. Returns the type of the padding after each member, or "" for none."""
    starts = [*(member.offset for member in kind.members[1:]), kind.size]
    alignments = [*(_plain_alignment(m.type) for m in kind.members[1:]), _plain_alignment(kind)]
    gaps = []
    for written, member, start, align in zip(
        declaration.members, kind.members, starts, alignments, strict=True
    ):
        end = member.offset + member.type.size
        is_open = isinstance(member.type, ArrayType) and member.type.count is None
        has_gap = not is_open and round_up(end, align) != start
        gaps.append(f"array<u32, {(start - end) // 4}>" if has_gap else "")
        for name in written.attributes.keys() & {"align", "size"}:
            patch.editor.replace(written.attributes[name], " ")
        if has_gap:
            patch.editor.wrap(written, after=f", {patch.prefix}after_{member.name}: {gaps[-1]}")
    return gaps


def _copies(kind: ValueType | None, target: str, value: str, index: str) -> str:
    if isinstance(kind, StructType) and _holds_spread(kind):
        return "".join(
            _copies(m.type, f"{target}.{m.name}", f"{value}.{m.name}", index) for m in kind.members
        )
    if isinstance(kind, ArrayType) and _holds_spread(kind):
        each = _copies(kind.element, f"{target}[{index}]", f"{value}[{index}]", index + "i")
        return f"for (var {index} = 0; {index} < {kind.count}; {index}++) {{ {each} }}"
    return f"{target} = {value};"
