"""Writes out the values of constant expressions, many of which naga cannot work out."""

import contextlib
import math
import re
import struct
from typing import Any

from ....errors import EMComputeError
from .. import arithmetic
from ..arithmetic import TypedNumber
from ..inference import ALIKE, GEOMETRY, is_pure
from ..interface import Interface
from ..parser import ParsedModule
from ..resolver import SHAPED, decides, flattened
from ..tree import Declaration, Expr
from ..types import SCALARS, WIDE, scalar_of
from .patch import Patch

#: The built-in functions that naga cannot work out.
DEFERRED = (
    r"mix|smoothstep|ldexp|frexp|modf|quantizeToF16|(un)?pack\dx\w+|bitcast|(extract|insert)Bits"
    "|faceForward|reflect|refract|transpose|determinant"
)
_INTEGERS = "int|[iu].."
#: The types allowed for the first operand, for operations that do not take just any number.
_DOMAINS = {
    r"&&|\|\||!|all|any": "bool",
    r"&|\|": f"bool|{_INTEGERS}",
    r"\^|~|<<|>>|(count|first).*|.*Bits": _INTEGERS,
    r"==|!=|select": ".*",
    "|".join([*arithmetic.FLOAT_FUNCTIONS, *GEOMETRY, "ldexp|frexp|modf"]): "int|f.*",
    "sign": "[if].*",
}
#: The number of leading operands that share a type, for operations where not all of them do.
_ALIKE = {**ALIKE, "<<": 1, ">>": 1}
#: The type of the remaining operands, which is u32 unless it is listed here.
_OTHERS = {"ldexp": "i32", "select": "bool"}
#: The operand shapes that each operation takes: s for a scalar, v2 to v4 for a vector and m for a
#: matrix. The others take either scalars or vectors of one length.
_SHAPES = {
    r"\*": ".*",
    "[-+]": "m m|[^m]*",
    "[/%]": "[^m]*",
    r"&&|\|\|": "s s",
    "mix|select": r"(s|v.) \1 (s|\1)",
    "(extract|insert)Bits": r"(s|v.)( \1)? s s",
    "dot|normalize|faceForward|reflect": r"(v.)( \1)*",
    "refract": r"(v.) \1 s",
    "cross": "v3 v3",
    "transpose|determinant": "m",
}
_NO_VALUE = (EMComputeError, ArithmeticError, ValueError, LookupError, TypeError, struct.error)


def fold_constants(patch: Patch) -> None:
    """Fold constant expressions. One that WGSL forbids is left for the compiler to refuse."""
    module, editor = patch.module, patch.editor
    for declaration in module.declarations.values():
        values = _values_in(patch, declaration)
        for node in declaration.nodes:
            if node.kind == "binary" and decides(node, values.get(node.children[0])):
                _keep_in_use(patch, declaration, node.children[1])
            if node in values and _has_a_literal(node):
                editor.replace(node, literal(values[node]))
            elif node in values and (call := _splitting_call(module, node)):
                # The result's type has no name, and naga has it only at run time.
                is_declared = any(each.value is node for each in _constants(declaration))
                argument = literal(patch.resolver.value(call.children[1]))
                editor.replace(node, "0" if is_declared else f"{call.text}({argument})")


def fold_deferred_constants(patch: Patch) -> None:
    """Fold the constants in functions that naga would leave to the driver. There, abstract numbers
    would lose their 64 bits, and the corrections, which skip constants, would miss its bugs."""
    module, is_wide = patch.module, re.search(WIDE, patch.module.source.text)
    for function in module.functions:
        if not (is_wide or any(re.fullmatch(DEFERRED, node.text) for node in function.nodes)):
            continue
        deferred: set[Expr] = set()
        for node, value in _values_in(patch, function).items():
            sizes = {scalar.size for each in node.operands if (scalar := scalar_of(each.type))}
            is_call = node.kind == "call" and re.fullmatch(DEFERRED, node.text)
            if is_call or 8 in sizes or deferred.intersection(node.operands):
                deferred.add(node)
                if _has_a_literal(node) and not _is_written_out(node):
                    patch.editor.replace(node, literal(value))


def _has_a_literal(node: Expr) -> bool:
    return scalar_of(node.type) is not None and node.kind not in ("name", "number")


def _is_written_out(node: Expr) -> bool:
    return node.kind == "unary" and node.text == "-" and node.operands[0].kind == "number"


def _constants(declaration: Declaration) -> list[Declaration]:
    declared = [declaration, *(statement.declared for statement in declaration.statements)]
    return [each for each in declared if each is not None and each.kind == "const"]


def _splitting_call(module: ParsedModule, node: Expr) -> Expr | None:
    """The call of frexp or modf that a node is, or names."""
    while node.kind == "name" and (named := module.declaration_of(node)) and named.value:
        node = named.value
    return node if module.is_builtin_call(node, ("frexp", "modf")) else None


def _keep_in_use(patch: Patch, function: Declaration, dropped: Expr) -> None:
    """A binding that only a dropped operand names is still one of the kernel's parameters."""
    for node in patch.module.with_callees(dropped.walk()) if function.kind == "fn" else ():
        if (named := patch.module.declaration_of(node)) and named.is_binding:
            use = f"_ = {'&' * bool(named.qualifiers)}{named.name};"
            patch.editor.wrap(function.body, f"{{ {use} ", " }")


def _values_in(patch: Patch, declaration: Declaration) -> dict[Expr, Any]:
    """The values of a declaration's constant expressions, children first."""
    module, resolver = patch.module, patch.resolver
    values: dict[Expr, Any] = {}
    for node in patch.typed(declaration).nodes:
        operands = [values.get(operand) for operand in node.operands]
        if node.kind == "binary" and decides(node, operands[0]):
            values |= {node: operands[0]} if node.children[1].type is SCALARS["bool"] else {}
        elif node.is_constant and None not in operands:
            with contextlib.suppress(*_NO_VALUE):
                value = resolver.result(node, [*operands])
                if _is_allowed(module, node, operands, value):
                    values[node] = value
    return values


def _is_allowed(module: ParsedModule, node: Expr, operands: list[Any], value: Any) -> bool:
    """Whether WGSL allows the operation. The resolver assumes a valid source and does not check."""
    results = [each for each in flattened(value) if isinstance(each, TypedNumber)]
    if not all(map(_fits, results)):
        return False
    if node.kind not in ("unary", "binary", "call") or not operands or node.text == "bitcast":
        return True
    name, numbers = node.text, flattened(operands[: _ALIKE.get(node.text)])
    if not all(isinstance(each, TypedNumber) for each in numbers):
        return node.kind == "call" and is_pure(module, node)
    if module.declaration_of(node) or name in SCALARS or name == "array" or SHAPED.match(name):
        is_uniform = len({each.type for each in results}) == 1
        is_conversion = len(operands) == 1
        return not is_uniform or all(
            _becomes(each, results[0].type) or (is_conversion and each.type != "int")
            for each in numbers
        )
    kind = arithmetic.common_type(numbers)
    domain = next((v for k, v in _DOMAINS.items() if re.fullmatch(k, name)), "(?!bool).*")
    shapes = " ".join(map(_shape, operands))
    takes = next((v for k, v in _SHAPES.items() if re.fullmatch(k, name)), r"(s|v.)( \1)*")
    others = flattened(operands[_ALIKE.get(name, len(operands)) :])
    return (
        re.fullmatch(domain, kind) is not None
        and all(_becomes(each, kind) for each in numbers)
        and all(_becomes(each, _OTHERS.get(name, "u32")) for each in others)
        and re.fullmatch(takes, shapes) is not None
        and not (node.kind == "unary" and name == "-" and kind[0] == "u")
        and (name not in ("<<", ">>") or _shifts_within(name, operands, results))
    )


def _shape(value: Any) -> str:
    if not isinstance(value, list):
        return "s"
    return "m" if isinstance(value[0], list) else f"v{len(value)}"


def _fits(number: TypedNumber) -> bool:
    if number.type == "int":
        return bool(-(1 << 63) <= number.value < 1 << 63)
    return math.isfinite(number.value)


def _becomes(number: TypedNumber, kind: str) -> bool:
    """Whether the number has the type `kind`, or converts to it implicitly."""
    if number.type == "int" and kind[0] in "iu":
        return bool(arithmetic.convert(number.value, kind).value == number.value)
    return number.type == kind or (number.type in ("int", "float") and kind[0] == "f")


def _shifts_within(name: str, operands: list[Any], results: list[TypedNumber]) -> bool:
    """Whether each count is below the type's width, and no bit is shifted out at the top."""
    width = 8 * SCALARS[results[0].type].size if results[0].type in SCALARS else 64
    return all(
        count.value < width and (name == ">>" or result.value == number.value << count.value)
        for number, count, result in zip(*map(flattened, operands), results, strict=True)
    )


def literal(value: Any) -> str:
    """WGSL for a scalar, vector or matrix that is safe as any operand. It must be finite."""
    if isinstance(value, list):
        is_matrix = isinstance(value[0], list)
        shape = f"mat{len(value)}x{len(value[0])}" if is_matrix else f"vec{len(value)}"
        return f" {shape}({', '.join(map(literal, value))})"
    if not math.isfinite(value.value):
        raise OverflowError(f"{value.value} is no literal")
    suffix = SCALARS[value.type].suffix if value.type in SCALARS else ""
    if value.type[0] == "i" and value.value < 0:  # The least value's magnitude has no literal.
        return f" {value.type if suffix else ''}({value.value + 1} - 1)"
    return f"({str(value.value).lower()}{suffix})"


def settle_overrides(patch: Patch, interface: Interface) -> None:
    """Make each override that the entry point uses a constant."""
    module, editor = patch.module, patch.editor
    for override in module.declarations.values():
        if override.kind == "override" and override.name in interface.usage.used:
            default = editor.render(override.value) if override.value else ""
            text = literal(interface.given[override]) if override in interface.given else default
            kind = patch.inference.type_of(override)
            editor.replace(override, f"const {override.name} = {kind}({text});")
