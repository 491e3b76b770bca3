"""Replaces the built-in functions to which naga gives other types than WGSL does, or none.

naga's bitcast keeps the shape and the width of its operand, whatever type is asked for, and the
exponent of its frexp is as wide as the float.
"""

import contextlib
import re

from ..editor import Located
from ..preprocessing.files import check_length
from ..tree import Declaration, Expr
from ..types import SCALARS, DataType, ScalarType, VectorType, concrete, scalar_of, with_scalar
from .folding import literal
from .patch import Patch

#: The functions that name a lane, and whether they take an i32 for it.
_LANE_TAKERS = {
    **dict.fromkeys(("subgroupBroadcast", "quadBroadcast", "subgroupShuffle"), True),
    **dict.fromkeys(("subgroupShuffleUp", "subgroupShuffleDown", "subgroupShuffleXor"), False),
}


def _calls(patch: Patch, *names: str) -> list[tuple[Declaration, Expr]]:
    return [
        (patch.typed(declaration), node)
        for declaration in patch.module.declarations.values()
        for node in declaration.nodes
        if patch.module.is_builtin_call(node, names)
    ]


def mend_subgroup_calls(patch: Patch) -> None:
    for _, call in _calls(patch, "subgroupElect", *_LANE_TAKERS):
        if call.text == "subgroupElect" and not call.operands:
            patch.editor.replace(call, "(subgroupExclusiveAdd(1u) == 0u)")
        elif len(call.operands) == 2 and call.text in _LANE_TAKERS:
            kind = str(call.operands[1].type)
            if kind == "int" or (kind == "i32" and _LANE_TAKERS[call.text]):
                patch.editor.wrap(call.operands[1], "u32(", ")")


def mend_result_types(patch: Patch) -> None:
    """Raises CompileError for a bitcast between types of different sizes."""
    for declaration, call in _calls(patch, "bitcast", "frexp"):
        given = concrete(call.operands[0].type) if len(call.operands) == 1 else None
        if not isinstance(given, DataType) or not isinstance(call.type, DataType):
            continue
        if call.text == "frexp":
            if text := _frexp(patch, given):
                _substitute(patch, declaration, call, given, text.partition("(")[0], text)
        elif text := _bitcast(patch, call, given, call.type):
            _substitute(patch, declaration, call, given, str(call.type), text)


def _substitute(
    patch: Patch, declaration: Declaration, call: Expr, given: DataType, result: str, text: str
) -> None:
    """Replace a call with `text`, where `@` is the operand. It becomes a function if it can."""
    editor, operand = patch.editor, call.operands[0]
    if declaration.kind == "fn" and not call.is_constant:
        name = re.sub(r"\W", "_", f"{call.text}_{given}_{result}")
        function = patch.function(name, f"a: {given}", result, f"return {text.replace('@', 'a')};")
        editor.replace(Located(call.at, call.children[0].end), function)
        return
    written = editor.render(operand)
    if (value := patch.resolver.known(operand)) is not None:
        with contextlib.suppress(ArithmeticError):
            written = literal(value)  # Otherwise nested calls would multiply their text.
    written = f"{given}({written})"
    check_length(len(written) * text.count("@"), patch.module.source.name)
    editor.replace(call, f"({text.replace('@', written)})")


def _components(kind: ScalarType | VectorType) -> list[str]:
    return [f"@[{i}]" for i in range(kind.count)] if isinstance(kind, VectorType) else ["@"]


def _bitcast(patch: Patch, call: Expr, given: DataType, wanted: DataType) -> str | None:
    old, new = scalar_of(given), scalar_of(wanted)
    if not (
        isinstance(given, ScalarType | VectorType)
        and isinstance(wanted, ScalarType | VectorType)
        and given.size == wanted.size
        and SCALARS["bool"] not in (old, new)
    ):
        raise patch.module.source.error(
            f"cannot bitcast {given} to {wanted}: both must be numbers, or vectors of them, with "
            "the same number of bits",
            call.at,
        )
    assert old is not None
    assert new is not None
    if old.size == new.size:
        return None
    parts = _components(given)
    if old.size == 2:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        words = [f"pack2x16float(vec2<f32>(vec2({low}, {high})))" for low, high in pairs]
    elif old.size == 4:
        words = [f"bitcast<u32>({part})" for part in parts]
    else:
        words = [f"u32(bitcast<u64>({part}) >> {by}u)" for part in parts for by in (0, 32)]
    if new.size == 2:
        parts = [f"vec2<f16>(unpack2x16float({word}))" for word in words]
    elif new.size == 4:
        parts = [f"bitcast<{new}>({word})" for word in words]
    else:
        pairs = zip(words[::2], words[1::2], strict=True)
        parts = [f"bitcast<{new}>(u64({low}) | (u64({high}) << 32u))" for low, high in pairs]
    return f"{wanted}({', '.join(parts)})"


def _frexp(patch: Patch, kind: DataType) -> str | None:
    single, whole, bits = (with_scalar(kind, SCALARS[name]) for name in ("f32", "i32", "u64"))
    if scalar_of(kind) is SCALARS["f16"]:
        parts = f"{kind}(frexp({single}(@)).fract), frexp({single}(@)).exp"
    elif scalar_of(kind) is SCALARS["f64"]:
        # A subnormal number is first made a normal one.
        is_small, shift = f"abs(@) < {kind}(1)", f"{with_scalar(kind, SCALARS['u32'])}(52)"
        scaled = f"bitcast<{bits}>(@ * select({kind}(1), {kind}({2**54}), {is_small}))"
        fraction = f"({scaled} & {bits}(0x800ffffffffffffflu)) | {bits}(0x3fe0000000000000lu)"
        bias = f"select({whole}(1022), {whole}(1076), {is_small})"
        exponent = f"({whole}({scaled} >> {shift}) & {whole}(0x7ff)) - {bias}"
        is_zero = f"@ == {kind}(0)"
        parts = f"select(bitcast<{kind}>({fraction}), @, {is_zero}), "
        parts += f"select({exponent}, {whole}(0), {is_zero})"
    else:
        return None
    name = re.sub(r"\W", "_", f"Frexp_{kind}")
    return f"{patch.declare(name, f'struct ${name} {{ fract: {kind}, exp: {whole} }}')}({parts})"
