"""The repairs that a source may need, and what calls for each."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ..analysis import flow, intervals
from ..editor import Located
from ..rewrites.edits import rename
from ..tree import nodes_in
from ..types import WIDE
from . import assignments, inputs, layouts, pointers, retyping
from .folding import DEFERRED, fold_constants, fold_deferred_constants
from .patch import Patch

#: The language extensions that work here, and that naga has no name for.
_EXTENSIONS = (
    "linear_indexing",
    "subgroup_id",
    "subgroup_uniformity",
    "swizzle_assignment",
    "texture_and_sampler_let",
    "texture_formats_tier1",
    "uniform_buffer_standard_layout",
)
_NAGA = ("spirv", "glsl", "other")


class Repair(NamedTuple):
    #: It makes no edit where it finds nothing to mend.
    make: Callable[[Patch], None]
    #: A pattern for the compiler's reports that call for it.
    complaint: str | None
    #: The compilers that need the repair even if they accept a source that matches `pattern`.
    compilers: tuple[str, ...] = ()
    pattern: str = ""


def called_for(report: str, text: str, compiler: str) -> list[Callable[[Patch], None]]:
    """The repairs for an error report. A call that naga has mistyped can cause any error."""
    is_mistyped = compiler in _NAGA and re.search(_MISTYPED, text)
    made = [each.make for each in _REPAIRS if each.complaint and re.search(each.complaint, report)]
    return [retyping.mend_result_types, *made] if is_mistyped else made


def unasked(text: str, compiler: str) -> list[Callable[[Patch], None]]:
    return [r.make for r in _REPAIRS if compiler in r.compilers and re.search(r.pattern, text)]


def _drop_extensions(patch: Patch) -> None:
    for directive in patch.module.directives:
        kept = [f"requires {name};" for name in directive.names if name not in _EXTENSIONS]
        if directive.keyword == "requires" and len(kept) < len(directive.names):
            patch.editor.replace(directive, "".join(kept))


def _add_last_returns(patch: Patch) -> None:
    """naga wants a return even after a loop that only a return can leave."""
    module, editor = patch.module, patch.editor
    for function in module.functions:
        body = function.body
        if function.type and not flow.completes(body) and body.parts[-1].kind != "return":
            editor.wrap(body, "{ ", f" return {editor.render(function.type)}(); }}")


def _part_continuing_blocks(patch: Patch) -> None:
    """naga takes a `continuing` block to be in the same scope as its loop's body."""
    module, editor = patch.module, patch.editor
    for function in module.functions:
        for loop in function.statements:
            if loop.kind == "loop" and loop.update is not None:
                taken = {each.declared.name for each in loop.parts[0].parts if each.declared}
                for each in loop.update.parts:
                    if each.declared is not None and each.declared.name in taken:
                        rename(module, editor, each.declared, [function])


def _put_matrix_order_in_templates(patch: Patch) -> None:
    """Earlier releases of Dawn took the order as a bool before the stride, as ggml still does."""
    module, editor, resolver = patch.module, patch.editor, patch.resolver
    for call in nodes_in(module.functions):
        count = {"subgroupMatrixLoad": 5, "subgroupMatrixStore": 6}.get(call.text)
        if call.kind == "call" and len(call.children) == count:
            callee, *_, flag, stride = call.children
            order = "col_major" if resolver.value(flag).value else "row_major"
            editor.replace(Located(flag.start, stride.start), "")
            if callee.children:
                editor.wrap(callee.children[0], after=f", {order}")
            else:
                editor.wrap(callee, after=f"<{order}>")


def _drop_statement_attributes(patch: Patch) -> None:
    module, editor = patch.module, patch.editor
    for attribute in module.statement_attributes:
        if "diagnostic" in editor.render(attribute):
            editor.replace(attribute, "")


def _name_array_sizes(patch: Patch) -> None:
    """naga makes a nameless override of a size such as `TILE * TILE`, and aborts on the next."""
    declared = [d for d in patch.module.declarations.values() if d.kind in ("var", "alias")]
    for node in nodes_in(declared):
        if node.kind != "name" or node.text != "array" or len(node.children) != 2:
            continue
        if (size := node.children[1]).kind != "name" and patch.resolver.known(size) is None:
            name, text = f"size{size.start}", patch.editor.render(size)
            patch.editor.replace(size, patch.declare(name, f"override ${name} = {text};"))


def _hide_known_integers(patch: Patch) -> None:
    """naga judges a shift or an index by the value of a `let`, as if that were a constant."""
    for function in patch.module.functions:
        for each in filter(None, (s.declared for s in patch.typed(function).statements)):
            if each.kind == "let" and intervals.is_integer(patch.inference.type_of(each)):
                patch.editor.replace(Located(each.start, each.start + len("let")), "var")


def _spread_heads(is_awkward: Callable[..., object]) -> Callable[[Patch], None]:
    return lambda patch: assignments.spread_loop_heads(patch, is_awkward)


_SWIZZLES = "assignments to swizzles", ("tint",), r"\.[xyzwrgba]{2}"
_MISTYPED = r"\b(?:bitcast|frexp)\b"
_NOT_EVALUATED = (
    "(?i)not implemented as constant|Cannot (apply|cast)|Abstract types may only|by zero|overflow"
    "|out of valid range|literal is"
)
_PACKED = "Alignment requirements for address space Uniform"
#: The repairs in the order in which they are tried. Later rewrites rely on some, even with Tint.
_REPAIRS = (
    Repair(_drop_extensions, "unknown language extension"),
    Repair(retyping.mend_result_types, None, _NAGA, _MISTYPED),
    Repair(retyping.mend_subgroup_calls, "`subgroupElect`|Subgroup operation is invalid"),
    Repair(pointers.pass_whole_variables, f"can't be passed into|{_PACKED}", ("tint",), "ptr"),
    Repair(pointers.avoid_pointers_to_parts, None, _NAGA, "ptr"),
    Repair(pointers.avoid_aliases, None, ("glsl", "other"), "ptr"),
    Repair(inputs.derive_subgroup_ids, "size is multi dimensional", _NAGA, r"subgroup_\w*id"),
    Repair(_name_array_sizes, None, _NAGA, r"\boverride\b"),
    Repair(fold_constants, _NOT_EVALUATED),
    Repair(fold_deferred_constants, None, _NAGA, f"{DEFERRED}|{WIDE}"),
    Repair(_hide_known_integers, "Shift amount exceeds|(?i:out of .*bounds|negative index)"),
    Repair(_spread_heads(assignments.swizzles_of), *_SWIZZLES),
    Repair(assignments.split_swizzle_assignments, *_SWIZZLES),
    Repair(_spread_heads(assignments.divides_at_a_call), None, ("tint", *_NAGA), "[/%]="),
    Repair(layouts.repeat_alignments, _PACKED, _NAGA, r"\balign\b"),
    Repair(layouts.store_packed_uniforms, _PACKED),
    Repair(layouts.store_copied_matrices, None, ("spirv",), r"mat\dx2"),
    Repair(layouts.store_glsl_uniforms, None, ("glsl",), r"mat\dx2|\b(?:align|size)\b"),
    Repair(inputs.derive_linear_indices, "unknown builtin: `\\w+_index`", ("tint",), "_index"),
    Repair(_part_continuing_blocks, "redefinition of"),
    Repair(_add_last_returns, "`return` expression None", ("tint",), "->"),
    Repair(_drop_statement_attributes, '@diagnostic|found "@"'),
    Repair(_put_matrix_order_in_templates, "no matching call to 'subgroupMatrix(Load|Store)"),
)
