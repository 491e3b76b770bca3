"""Rewrites what Metal refuses or gets wrong, in a text that is otherwise ready to run.

It is a pass of its own, so that it covers the helpers of other rewrites and the library's kernels.

naga's guard of a 64-bit division is ambiguous in Metal's language, so that division is done by
hand. Apple's compiler before macOS 26.6 gets some u32 divisions wrong, unless it knows nothing of
the dividend. A bool in workgroup memory misbehaves on AMD's and Intel's GPUs.
"""

import re
from collections.abc import Mapping

from ..interface import Interface
from ..source import Source
from ..text import Text
from ..tree import Declaration, Expr, Statement
from ..types import SCALARS, ScalarType, VectorType, has_bool, scalar_of
from .booleans import with_shared_bools_as_words
from .edits import as_call, assign_call, capture_indices, components, is_plain
from .hidden_zero import HiddenZero
from .rewriter import Rewriter
from .wrapping import Wrapper

_SUSPECT = re.compile(r"[/%]|bool")
#: Apple's bug needs a dividend above this. Smaller ones are mostly the indices of unrolled loops,
#: which have to fold to constants to keep their arrays in registers.
_LARGEST_SAFE = 0xFFFF

_BOTH_UNSIGNED = """fn $divide_u64(zero: u32, a: u64, b: u64) -> vec2<u64> {
    let d = max(b, 1lu);
    if ((a | d) >> 32u) == 0lu {
        let q = (u32(a) + zero) / u32(d);
        return vec2(u64(q), u64(u32(a) - q * u32(d)));
    }
    var q = 0lu;
    var r = a;
    for (var shift = $width(a) - $width(d); shift >= 0; shift--) {
        let fits = (r >> u32(shift)) >= d;
        r -= select(0lu, d << u32(shift), fits);
        q = (q << 1u) | select(0lu, 1lu, fits);
    }
    return vec2(q, r);
}
fn $width(x: u64) -> i32 {
    let high = u32(x >> 32u);
    return i32(select(32u - countLeadingZeros(u32(x)), 64u - countLeadingZeros(high), high != 0u));
}"""
_BOTH_SIGNED = """fn $divide_i64(zero: u32, a: i64, b: i64) -> vec2<i64> {
    let bits = bitcast<vec2<u64>>(vec2(a, b));
    let sizes = select(bits, vec2<u64>() - bits, vec2(a < 0li, b < 0li));
    let both = $divide_u64(zero, sizes.x, sizes.y);
    return bitcast<vec2<i64>>(select(both, vec2<u64>() - both, vec2((a ^ b) < 0li, a < 0li)));
}"""


def for_metal(source: Source, entry_point: str, overrides: Mapping[str, float]) -> tuple[Text, str]:
    """The text to compile in place of a source, and its entry point."""
    if not _SUSPECT.search(source.text):
        return source, entry_point
    constants: dict[str | int, object] = dict(overrides.items())
    interface = Interface(source, entry_point, constants)
    if any(map(has_bool, interface.shared.values())):
        source = source.rewritten(with_shared_bools_as_words(interface))
        interface = Interface(source, entry_point, constants)
    rewriter = Rewriter(interface)
    rewriter.unhide_builtins()
    zero = HiddenZero(rewriter)
    divisions = _Divisions(rewriter, zero)
    for function in interface.typed_functions:
        divisions.guard_expressions(function)
    if not zero.is_used:
        return source, entry_point
    zero.pass_down()
    divisions.guard_updates()
    wrapper = Wrapper(rewriter, is_split=False)
    wrapper.pass_hidden_zero()
    entry_point = wrapper.finish()
    return Text(source.name, rewriter.pieces()), entry_point


class _Divisions:
    def __init__(self, rewriter: Rewriter, zero: HiddenZero) -> None:
        self._rewriter, self._zero = rewriter, zero
        #: The compound assignments, each with the start of its helper's call.
        self._updates: dict[Statement, str] = {}

    def guard_expressions(self, function: Declaration) -> None:
        editor = self._rewriter.editor
        for node in function.nodes:
            is_division = node.kind == "binary" and node.text in "/%" and not node.is_constant
            if is_division and (head := self._head(function, node.text, node, *node.children)):
                as_call(editor, node, head, node.type)
        for statement in function.statements:
            if statement.operator in ("/=", "%="):
                target, value = statement.values
                if head := self._head(function, statement.operator[0], target, target, value):
                    self._updates[statement] = head

    def guard_updates(self) -> None:
        module, editor = self._rewriter.module, self._rewriter.editor
        for statement, head in self._updates.items():
            if not is_plain(module, statement.values[0]):
                capture_indices(module, editor, statement)
            assign_call(editor, statement, head)

    def _head(self, function: Declaration, operator: str, result: Expr, a: Expr, b: Expr) -> str:
        """The start of the call that replaces a division, or "" if the division is safe."""
        kind, scalar = result.type, scalar_of(result.type)
        is_affected = str(scalar) in ("u32", "u64", "i64")
        if not (is_affected and isinstance(kind, ScalarType | VectorType)):
            return ""
        if scalar is SCALARS["u32"]:
            low, high = self._rewriter.ranges[b]
            is_shift = low == high and low.bit_count() == 1
            if is_shift or self._rewriter.ranges[a].high <= _LARGEST_SAFE:
                return ""
            value = f"(a + zero) {operator} b"
        else:
            self._rewriter.declare("divide_u64", _BOTH_UNSIGNED)
            both = "$divide_u64"
            if scalar is SCALARS["i64"]:
                both = self._rewriter.declare("divide_i64", _BOTH_SIGNED)
            member = "x" if operator == "/" else "y"
            parts = [f"{both}(zero, a{part}, b{part}).{member}" for part in components(kind)]
            value = f"{kind}({', '.join(parts)})"
        stem = "quotient" if operator == "/" else "rest"
        parameters = f"zero: u32, a: {kind}, b: {kind}"
        name = self._rewriter.helper(stem, kind, parameters, kind, f"return {value};")
        return f"{name}({self._zero.within(function)}, "
