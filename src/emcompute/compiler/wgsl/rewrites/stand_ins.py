"""Functions of ours that stand in for the built-in ones that naga or a driver gets wrong."""

import re

from ..tree import Expr
from ..types import SCALARS, WIDE, ScalarType, VectorType, concrete, scalar_of, with_scalar
from .rewriter import Rewriter

#: In a body, the operands are a, b, c and d, and T is the result's type. U and W have its shape
#: and are of u32 and u64. `low` and `high` are the words of a.
_HALVES = "let low = U(W(a)); let high = U(W(a) >> U(32));"
_FIELD = "let offset = min({}, 64u); let count = min({}, 64u - offset);"
#: Vulkan defines these for 32 bits only. Drivers drop the upper half, or abort.
_OF_LONGS = {
    "countOneBits": _HALVES + "return T(countOneBits(low) + countOneBits(high));",
    "countLeadingZeros": _HALVES
    + "return T(select(countLeadingZeros(high), countLeadingZeros(low) + 32u, high == U()));",
    "countTrailingZeros": _HALVES
    + "return T(select(countTrailingZeros(low), countTrailingZeros(high) + 32u, low == U()));",
    "firstLeadingBit": "let bits = W(select(a, ~a, a < T())); let high = U(bits >> U(32));"
    "let zeros = select(countLeadingZeros(high), countLeadingZeros(U(bits)) + 32u, high == U());"
    "return T(W(63) - W(zeros));",
    "firstTrailingBit": _HALVES
    + "let zeros = select(countTrailingZeros(low), countTrailingZeros(high) + 32u, low == U());"
    "return select(T(zeros), ~T(), a == T());",
    "reverseBits": _HALVES + "return T((W(reverseBits(low)) << U(32)) | W(reverseBits(high)));",
    "extractBits": _FIELD.format("b", "c")
    + "let field = (a << U((64u - offset - count) & 63u)) >> U((64u - count) & 63u);"
    "return select(field, T(), count == 0u);",
    "insertBits": _FIELD.format("c", "d")
    + "let mask = T(select(~W() >> U((64u - count) & 63u), W(), count == 0u) << U(offset & 63u));"
    "return (a & ~mask) | ((b << U(offset & 63u)) & mask);",
}
#: Mesa rounds 1.5 to 1 and leaves 2**32 + 0.5 untruncated, and Vulkan has no `degrees` or `radians`
#: for f64.
_OF_DOUBLES = {
    "round": "let below = floor(a); let rest = a - below;"
    "let is_odd = floor(below / 2) * 2 != below;"
    "return below + T((rest > T(0.5)) | ((rest == T(0.5)) & is_odd));",
    "trunc": "return select(floor(a), -floor(-a), a < T());",
    "degrees": "return a * 57.295779513082322865;",
    "radians": "return a * 0.017453292519943295474;",
}
#: Old Mesa gets these wrong wherever it finds the operand to be constant.
_OF_PACKING = {
    "unpack2x16float": "return vec2(unpack2x16float(a).x, unpack2x16float(a >> 16u).x);",
    "pack4x8snorm": "let scaled = floor(0.5 + 127 * clamp(a, vec4(-1), vec4(1)));"
    "let v = (vec4<u32>(vec4<i32>(scaled)) & vec4(255u)) << vec4(0, 8, 16, 24);"
    "return v.x | v.y | v.z | v.w;",
}
#: In GLSL, naga writes these as several terms with no brackets around them.
_UNBRACKETED = {
    **{f"pack4x{kind}": f"return pack4x{kind}(a);" for kind in ("I8", "U8", "I8Clamp", "U8Clamp")},
    **{f"dot4{kind}Packed": f"return dot4{kind}Packed(a, b);" for kind in ("I8", "U8")},
}
_LETTERS = {"U": SCALARS["u32"], "W": SCALARS["u64"]}


def replace_builtins(rewriter: Rewriter, writes_glsl: bool, misfolds_packing: bool) -> None:
    #: For each function: its body, and the types of result that need it, if not all.
    bodies: dict[str, tuple[str, tuple[str, ...]]] = {}
    for table, scalars, is_needed in [
        (_OF_LONGS, ("i64", "u64"), is_wide := re.search(WIDE, rewriter.module.source.text)),
        (_OF_DOUBLES, ("f64",), is_wide),
        (_OF_PACKING, (), misfolds_packing),
        (_UNBRACKETED, (), writes_glsl),
    ]:
        bodies |= {name: (body, scalars) for name, body in table.items() if is_needed}
    for call in rewriter.nodes if bodies else ():
        if rewriter.module.is_builtin_call(call, bodies):
            _replace(rewriter, call, *bodies[call.text])
        elif writes_glsl and rewriter.module.is_builtin_call(call, ("atomicSub",)):
            _subtract_atomically(rewriter, call)


def _replace(rewriter: Rewriter, call: Expr, body: str, scalars: tuple[str, ...]) -> None:
    result = call.type
    is_affected = not scalars or str(scalar_of(result)) in scalars
    if not (is_affected and isinstance(result, ScalarType | VectorType)):
        return
    types = {"T": result} | {letter: with_scalar(result, of) for letter, of in _LETTERS.items()}
    body = re.sub(r"\b[TUW]\b", lambda letter: str(types[letter[0]]), body)
    name = re.sub(r"\W", "_", f"{call.text}_{result}")
    parameters = ", ".join(map("{}: {}".format, "abcd", _parameter_types(call)))
    rewriter.editor.replace(call.word, rewriter.function(name, parameters, result, body))


def _parameter_types(call: Expr) -> list[object]:
    """An operand may be abstract, so the types come from the function's name and its result."""
    count = len(call.operands)
    if call.text in ("extractBits", "insertBits"):
        return [*[call.type] * (count - 2), "u32", "u32"]
    if call.text.startswith("pack4x"):
        return [{"I": "vec4<i32>", "U": "vec4<u32>"}.get(call.text[6], "vec4<f32>")]
    return ["u32" if call.text.startswith(("unpack", "dot4")) else call.type] * count


def _subtract_atomically(rewriter: Rewriter, call: Expr) -> None:
    """In GLSL, naga adds the negated operand, and its minus would merge with the operand's own."""
    kind = concrete(call.type)
    same = rewriter.function(f"same_{kind}", f"a: {kind}", kind, "return a;")
    rewriter.editor.wrap(call.operands[1], f"{same}(", ")")
