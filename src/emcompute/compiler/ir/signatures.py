"""The operations that the builder offers by name, and the kinds of scalar that each takes."""

from typing import Any

from ...errors import ArgumentError
from .types import Type

#: Vulkan does not define these for f64.
_SINGLE_ONLY = ("exp", "exp2", "log", "log2", "sin", "cos", "tan", "tanh")

UNARY = {
    "-": "if",
    "~": "biu",
    "abs": "if",
    **dict.fromkeys(("countLeadingZeros", "countTrailingZeros", "countOneBits"), "iu"),
    **dict.fromkeys(("floor", "ceil", "round", "trunc", "sqrt", "inverseSqrt"), "f"),
    **dict.fromkeys(_SINGLE_ONLY, "f"),
}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
BINARY = {
    **dict.fromkeys(("+", "-", "*", "/", "%", "<", "<=", ">", ">=", "min", "max"), "iuf"),
    **dict.fromkeys(("&", "|", "^"), "biu"),
    **dict.fromkeys(("<<", ">>"), "iu"),
    **dict.fromkeys(("==", "!="), "biuf"),
    "pow": "f",
}
ATOMIC = {
    **dict.fromkeys(("add", "sub", "exchange"), "iuf"),
    **dict.fromkeys(("min", "max", "and", "or", "xor"), "iu"),
}
#: These take a second argument, which is a lane or a distance between lanes.
SHUFFLES = ("shuffle", "shuffle_xor", "shuffle_up", "shuffle_down")
SUBGROUP = {
    **dict.fromkeys(("add", "mul", "min", "max", "broadcast_first", *SHUFFLES), "iuf"),
    **dict.fromkeys(("inclusive_add", "exclusive_add", "inclusive_mul", "exclusive_mul"), "iuf"),
    **dict.fromkeys(("and", "or", "xor"), "iu"),
    **dict.fromkeys(("all", "any", "ballot"), "b"),
}


def checked(table: dict[str, str], name: Any, kind: Type) -> Type:
    if not isinstance(name, str) or name not in table:
        raise ArgumentError(f"ir: there is no operation {name!r}; use one of {' '.join(table)}")
    is_single_only = name in (*_SINGLE_ONLY, "pow")
    if kind.kind not in table[name] or (is_single_only and kind.scalar == "f64"):
        raise ArgumentError(f"ir: {name} does not take {kind}")
    return kind


def wgsl_name(prefix: str, name: str) -> str:
    """`subgroupShuffleXor` for "subgroup" and "shuffle_xor"."""
    return prefix + name.title().replace("_", "")
