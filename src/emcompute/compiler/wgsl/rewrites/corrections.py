"""Rewrites valid WGSL that naga or a driver would run with another result than the standard's."""

import re

from ..analysis.flow import exits
from ..editor import Located
from ..parser import ParsedModule
from ..tree import LOOPS, Declaration, Expr, Statement, nodes_of
from ..types import SCALARS, WIDE, ScalarType, VectorType, concrete, scalar_of, with_scalar
from .edits import as_call, assign_call, capture_indices
from .hidden_zero import HiddenZero
from .rewriter import Rewriter

_TO_INTEGER = ("i32", "u32", *(f"vec{count}{of}" for count in "234" for of in ("", "i", "u")))
_TO_LONG = ("i64", "u64", "vec2", "vec3", "vec4")
_SHUFFLES = tuple(f"subgroupShuffle{kind}" for kind in ("", "Up", "Down", "Xor"))
#: The least and the greatest f32 that each type holds.
_FLOAT_LIMITS = {"i32": (-(2.0**31), 2.0**31 - 128), "u32": (0.0, 2.0**32 - 256)}


def correct_expressions(rewriter: Rewriter, writes_glsl: bool) -> None:
    """Correct divisions, conversions, `abs` and swizzles. NVIDIA's Vulkan driver gives garbage for
    the remainder of a negative number. GLSL also leaves undefined a division by zero and a
    conversion of a float that is out of range, and takes an unsigned operand of `abs` as signed."""
    for function in rewriter.functions:
        # A quotient that is written like the remainder beside it comes from the same division.
        has_remainder = any(node.kind == "binary" and node.text == "%" for node in function.nodes)
        operators = ("%", "/") if writes_glsl or has_remainder else ("%",)
        for node in function.nodes:
            if node.kind == "binary" and node.text in operators:
                left, right = node.children
                if divider := _divider(rewriter, node.text, left, right, writes_glsl):
                    as_call(rewriter.editor, node, *divider)
            elif writes_glsl and _converts(rewriter, node, _TO_INTEGER):
                _saturate(rewriter, node)
            elif writes_glsl and _is_unsigned_abs(rewriter, node):
                rewriter.editor.replace(node.children[0], str(node.type))
            elif writes_glsl and node.kind == "member":
                _swizzle_bools_as_words(rewriter, node)
        for statement in function.statements:
            if statement.operator[:-1] in operators:
                _divide_in_place(rewriter, statement, writes_glsl)


def _divider(
    rewriter: Rewriter, operator: str, a: Expr, b: Expr, in_glsl: bool
) -> tuple[str, str] | None:
    """The start of the call that replaces a division, and its type, or None if it is safe."""
    kinds = [kind for kind in (a.type, b.type) if isinstance(kind, ScalarType | VectorType)]
    if len(kinds) < 2 or (a.is_constant and b.is_constant):
        return None
    scalars = [scalar.name for scalar in map(scalar_of, kinds) if scalar is not None]
    name = next((each for each in scalars if each != "int"), "i32")
    if name[0] not in "iu" or (name[0] == "u" and not in_glsl):
        return None
    dividend, divisor = rewriter.ranges[a], rewriter.ranges[b]
    is_plain_quotient = operator == "/" and (in_glsl or b.is_constant)
    least_safe_divisor = 1 if in_glsl else 0
    if divisor.low >= least_safe_divisor and (dividend.low >= 0 or is_plain_quotient):
        return None
    kind = with_scalar(max(kinds, key=lambda each: isinstance(each, VectorType)), SCALARS[name])
    # Both work on the magnitudes, which hardware divides fastest. Dividing by 0 is dividing by 1.
    size = with_scalar(kind, SCALARS["u" + name[1:]])
    top, bottom = (f"{size}(abs({each}))" if name[0] == "i" else each for each in "ab")
    result = f"{kind}({top} {operator} max({bottom}, {size}(1)))"
    is_negative = f"{'(a ^ b)' if operator == '/' else 'a'} < {kind}()"
    signed = f"select(r, -r, {is_negative})" if name[0] == "i" else "r"
    stem, body = "divide" if operator == "/" else "remainder", f"let r = {result}; return {signed};"
    return rewriter.helper(stem, kind, f"a: {kind}, b: {kind}", kind, body) + "(", str(kind)


def _divide_in_place(rewriter: Rewriter, statement: Statement, in_glsl: bool) -> None:
    editor, (target, value) = rewriter.editor, statement.values
    if not (divider := _divider(rewriter, statement.operator[:-1], target, value, in_glsl)):
        return
    # The target is written out twice, so its indices must be worked out before.
    if any(node.kind == "call" for node in target.walk()):
        capture_indices(rewriter.module, editor, statement)
    assign_call(editor, statement, head=divider[0])


def _converts(rewriter: Rewriter, node: Expr, types: tuple[str, ...]) -> bool:
    """Whether the node converts a run-time value to one of `types`."""
    if node.kind != "call" or len(node.operands) != 1 or node.operands[0].is_constant:
        return False
    return rewriter.module.unaliased(node.children[0]).text in types


def _saturate(rewriter: Rewriter, call: Expr) -> None:
    value = call.children[1]
    given, wanted = concrete(value.type), scalar_of(call.type)
    if scalar_of(given) is SCALARS["f32"] and wanted is not None and wanted.name in _FLOAT_LIMITS:
        low, high = _FLOAT_LIMITS[wanted.name]
        rewriter.editor.wrap(value, "clamp(", f", {given}({low}), {given}({high}))")


def _is_unsigned_abs(rewriter: Rewriter, node: Expr) -> bool:
    return rewriter.module.is_builtin_call(node, ["abs"]) and scalar_of(node.type) is SCALARS["u32"]


def _swizzle_bools_as_words(rewriter: Rewriter, node: Expr) -> None:
    """NVIDIA's OpenGL driver loses the swizzle in `!(a < b).yx`, but not that of integers."""
    source, kind = node.children[0], node.type
    if not (isinstance(source.type, VectorType) and isinstance(kind, VectorType)):
        return
    if scalar_of(kind) is SCALARS["bool"] and not node.is_constant:
        words = with_scalar(source.type, SCALARS["u32"])
        rewriter.editor.wrap(source, f"{words}({'*' * source.is_pointer}", ")")
        rewriter.editor.wrap(node, f"{kind}(", ")")


def correct_longs(rewriter: Rewriter) -> None:
    """In SPIR-V, naga widens an integer by the signedness of the new type, not of the old one, and
    Mesa 22.3 compares a widened i32 wrongly with a constant. So widening goes through u64 and
    extends the sign by arithmetic. NVIDIA's driver also does not take a shift count modulo 64."""
    if not re.search(WIDE, rewriter.module.source.text):
        return
    for node in rewriter.nodes:
        if _converts(rewriter, node, _TO_LONG):
            _widen(rewriter, node)
        elif node.kind == "binary" and node.text in ("<<", ">>"):
            _wrap_count(rewriter, *node.children)
    for statement in rewriter.statements:
        if statement.operator in ("<<=", ">>="):
            _wrap_count(rewriter, *statement.values)


def _wrap_count(rewriter: Rewriter, shifted: Expr, count: Expr) -> None:
    is_long = scalar_of(shifted.type) in (SCALARS["i64"], SCALARS["u64"])
    if is_long and isinstance(count.type, ScalarType | VectorType) and not count.is_constant:
        rewriter.editor.wrap(count, "((", f") & {count.type}(63))")


def _widen(rewriter: Rewriter, call: Expr) -> None:
    value = call.children[1]
    given, wanted = concrete(value.type), scalar_of(call.type)
    if not isinstance(given, ScalarType | VectorType):
        return
    bits, wide = (with_scalar(given, SCALARS[name]) for name in ("u32", "u64"))
    if scalar_of(given) is SCALARS["u32"] and wanted is SCALARS["i64"]:
        rewriter.editor.wrap(value, f"{wide}(", ")")
    elif scalar_of(given) is SCALARS["i32"] and wanted in (SCALARS["i64"], SCALARS["u64"]):
        sign_extension = f") ^ {bits}(0x80000000u)) - {wide}(0x80000000)"
        rewriter.editor.wrap(value, f"{wide}({bits}(", sign_extension)


def hide_lanes(rewriter: Rewriter, zero: HiddenZero) -> None:
    """Old llvmpipe crashes on a CPU without AVX-512 when it works out that a shuffle reads a
    negative lane, as the first lanes of any `subgroupShuffleUp` by a constant do."""
    for function in rewriter.functions:
        for call in function.nodes:
            if rewriter.module.is_builtin_call(call, _SHUFFLES):
                # The text goes beside the operand, so later edits of the operand stay inside it.
                value, lane = call.operands
                rewriter.editor.wrap(Located(value.end, lane.start), after="u32(")
                rewriter.editor.wrap(Located(lane.end, call.end), f") | {zero.within(function)}")


def correct_declarations(rewriter: Rewriter) -> None:
    """naga zeroes a `var` once for its function, not in each iteration. Except in SPIR-V, it also
    works a loop's `let` out anew inside `continuing`, after its operands may have changed."""
    editor, carried = rewriter.editor, _used_in_continuing(rewriter.statements)
    for statement in rewriter.statements:
        declared = statement.declared
        if declared is None or statement.loop is None:
            continue
        if declared.value is None and declared.type is not None:
            editor.wrap(declared.type, after=f" = {editor.render(declared.type)}()")
        elif declared in carried and declared.is_pointer:
            capture_indices(rewriter.module, editor, statement)
        elif declared in carried:
            editor.replace(Located(declared.start, declared.start + len("let")), "var")


def correct_switches(rewriter: Rewriter) -> None:
    """In GLSL, both naga and Mesa lose a `continue` on its way out of two switches. So such a
    `continue` is rewritten to set a flag and leave one switch at a time."""
    editor, flag = rewriter.editor, f"{rewriter.prefix}continues"
    for function in rewriter.functions:
        switches = [each for each in function.statements if each.kind == "switch"]
        outermost, inner = set(), set()
        for jump in function.statements if len(switches) > 1 else ():
            if jump.kind != "continue":
                continue
            around = [s for s in switches if s.loop is jump.loop and s.contains(jump.start)]
            if len(around) > 1:
                outermost.add(first := min(around, key=lambda switch: switch.start))
                inner |= set(around) - {first}
                editor.replace(jump, f"{flag} = true; break;")
        for switch in switches:
            if switch in outermost:
                editor.wrap(switch, f"{{ var {flag} = false; ", f" if {flag} {{ continue; }} }}")
            elif switch in inner:
                editor.wrap(switch, after=f" if {flag} {{ break; }}")


def correct_loop_exits(rewriter: Rewriter) -> None:
    """Old llvmpipe runs a loop until its last lane leaves, and the lanes that have left go on
    loading zeros. Code after the loop sees those, where it uses a load of the loop as it is. A way
    out before the first load, which is never taken, makes the compiler keep a copy for each lane.
    It also keeps Mesa 26 from unrolling the loop, after which a loop within it could hang.

    The wrapper sets `goes_on`. All lanes leave a loop with a barrier together.
    """
    module, editor = rewriter.module, rewriter.editor
    for loop in rewriter.statements:
        if loop.kind not in LOOPS or module.synchronises(loop):
            continue
        body = loop.parts[0]
        is_plain = all(_is_in_register(module, node) for node in nodes_of(loop.values))
        is_innermost = not any(each.kind in LOOPS for each in body.walk())
        if is_plain and all(jump.kind == "continue" and is_innermost for jump in exits(body)):
            continue
        goes_on = rewriter.declare("goes_on", "var<private> $goes_on: bool;")
        if loop.values:
            editor.wrap(loop.values[0], f"{goes_on} && (", ")")
        else:
            editor.wrap(Located(body.start, body.start + 1), after=f" if !{goes_on} {{ break; }}")


def _is_in_register(module: ParsedModule, node: Expr) -> bool:
    declared = module.declaration_of(node)
    if declared is None or node.local is not None:
        return declared is None or not declared.is_pointer
    return declared.kind not in ("var", "fn")


def _used_in_continuing(statements: list[Statement]) -> set[Declaration]:
    """The `let`s of a loop's body that its `continuing` block needs."""
    found: set[Declaration] = set()
    for loop in statements:
        if loop.kind != "loop" or loop.update is None:
            continue
        nodes = list(loop.update.nodes())
        for node in nodes:
            local = node.local
            if local and local.kind == "let" and loop.start < local.start < loop.update.start:
                found.add(local)
                if local.is_pointer and local.value is not None:
                    nodes.append(local.value.path()[0])
    return found
