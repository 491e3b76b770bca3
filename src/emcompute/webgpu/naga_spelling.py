"""Respells naga's own structures in its reports, as WGSL writes them."""

import re
from collections.abc import Callable

_COUNTS = {"Bi": 2, "Tri": 3, "Quad": 4}
_OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Negate": "-",
    "Multiply": "*",
    "Divide": "/",
    "Modulo": "%",
    "Equal": "==",
    "NotEqual": "!=",
    "Less": "<",
    "LessEqual": "<=",
    "Greater": ">",
    "GreaterEqual": ">=",
    "And": "&",
    "ExclusiveOr": "^",
    "InclusiveOr": "|",
    "LogicalAnd": "&&",
    "LogicalOr": "||",
    "LogicalNot": "!",
    "BitwiseNot": "~",
    "ShiftLeft": "<<",
    "ShiftRight": ">>",
}


def _scalar(kind: str, width: str) -> str:
    letter = {"Float": "f", "Sint": "i", "Uint": "u"}.get(kind)
    return f"{letter}{int(width) * 8}" if letter else kind.replace("Bool", "bool")


def _shaped(shape: str, scalar: str) -> str:
    suffix = {"f32": "f", "f16": "h", "i32": "i", "u32": "u"}.get(scalar)
    return shape + (suffix or f"<{scalar}>")


#: These apply in order, inner structures first. The compiler names an inner type only by number.
_SPELLINGS: dict[str, Callable[..., str]] = {
    r"Scalar \{ kind: (\w+), width: (\d) \}": _scalar,
    r"\{non-WGSL Naga scalar (\w+)\}": str,
    r"Vector \{ size: (\w+), scalar: (\w+) \}": lambda n, of: _shaped(f"vec{_COUNTS[n]}", of),
    r"Matrix \{ columns: (\w+), rows: (\w+), scalar: (\w+) \}": lambda columns, rows, of: _shaped(
        f"mat{_COUNTS[columns]}x{_COUNTS[rows]}", of
    ),
    r"Atomic\((\w+)\)": "atomic<{}>".format,
    r"Storage \{ access: StorageAccess\((.*?)\) \}": lambda access: (
        "storage, read_write" if "STORE" in access else "storage, read"
    ),
    r"(?<=space[: ]) ?(Function|Private|WorkGroup|Uniform|Handle|Immediate)\b": str.lower,
    r"(?:Value)?Pointer \{.*?space: ?(\w+).*?\}": "ptr<{}, ...>".format,
    r"\bArray \{ base: \S+ size: (?:Constant\((\d+)\))?.*?\}": lambda count: (
        f"array<..., {count}>" if count else "array<...>"
    ),
    r"Struct \{ members: \[.*?\], span: \d+ \}": lambda: "a struct",
    r"Image \{(?:[^{}]|\{[^{}]*\})*\}": lambda: "a texture",
    r"Sampler \{ comparison: (\w+) \}": lambda it: "sampler" + "_comparison" * (it == "true"),
    r"\b(?:Scalar|Value|Handle|Some)\(([^()]*)\)": str,
    r"Operation (\w+) can't": lambda name: f"Operator {_OPERATORS.get(name, name)} can't",
    r"Accessing index \d+ is out of \[\d+\] bounds": lambda: "This index is out of range",
}


def in_wgsl(message: str) -> str:
    for pattern, spell in _SPELLINGS.items():
        count = 1
        while count:
            message, count = re.subn(pattern, lambda m, f=spell: f(*m.groups()), message)  # type: ignore[misc]
    return message
