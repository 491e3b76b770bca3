"""Writes docs/functions.md from the docstrings."""

import inspect
import re
from pathlib import Path

import onnx

import emcompute as emc
from emcompute.arrays.namespace import MODULES
from emcompute.onnx import reading
from emcompute.onnx.operators import OPERATORS

PAGE = Path(__file__).parent.parent / "docs/functions.md"
HEAD = """# Functions

`help()` gives each one's arguments and an example. [Operations](operations.md) has what they share.
`scripts/list_functions.py` makes this page.
"""


def summary(item):
    return re.split(r"(?<=\.) ", " ".join(inspect.getdoc(item).split("\n\n")[0].split()))[0]


def section(title, items):
    """Names of one function share a row."""
    rows, others = {}, []
    for name, item in items:
        if inspect.isfunction(item) and item.__module__.startswith("emcompute"):
            rows.setdefault(item, []).append(name)
        else:
            others.append(f"`{name}`")
    lines = ["", f"## {title}", "", "| Name | Gives |", "|---|---|"]
    for item, names in rows.items():
        text = summary(item).rstrip(".").replace("|", r"\|")
        lines.append(f"| {', '.join(f'`{name}`' for name in names)} | {text} |")
    return [*lines, *(["", f"Also {', '.join(others)}."] if others else [])]


def operators():
    """Those with a function of ours, and those that the standard defines by simpler ones."""
    defined = {
        f"{schema.domain}.{schema.name}".lstrip(".")
        for schema in onnx.defs.get_all_schemas()
        if reading.schema_with_body(schema.name, schema.since_version, schema.domain)
        and schema.since_version <= reading.LAST_OPSET
    }
    names = sorted(
        name for name in {*OPERATORS, *defined} if " " not in name and not name.islower()
    )
    text = ", ".join(f"`{name}`" for name in names)
    return ["", "## The operators of ONNX models", "", f"{text}."]


def page():
    lines = HEAD.splitlines()
    for module in MODULES:
        names = sorted(module.__all__)
        lines += section(summary(module).rstrip("."), [(n, getattr(emc, n)) for n in names])
    for module in (emc.fft, emc.linalg, emc.sparse.linalg, emc.random):
        lines += section(f"`{module.__name__}`", [(n, getattr(module, n)) for n in module.__all__])
    methods = [(n, m) for n, m in vars(emc.random.Generator).items() if not n.startswith("_")]
    return "\n".join(lines + section("A `Generator`'s methods", methods) + operators()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
