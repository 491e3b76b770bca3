"""Finds what an entry point does with the variables that it reaches."""

from dataclasses import dataclass, field

from .parser import ParsedModule
from .tree import LOOPS, Declaration, Expr, nodes_in, statements_in

_READ_THROUGH_POINTER = ("arrayLength", "atomicLoad", "workgroupUniformLoad", "subgroupMatrixLoad")


@dataclass
class Usage:
    #: The entry point and all that it needs, in source order.
    reached: list[Declaration]
    functions: list[Declaration]
    used: set[str]
    #: The variables at module scope that it may write.
    written: set[str] = field(default_factory=set)
    #: The textures that it may read through a sampler.
    sampled: set[str] = field(default_factory=set)
    #: Its calls of printf and assert.
    reports: list[Expr] = field(default_factory=list)
    loops: bool = False


def analyse(module: ParsedModule, entry: Declaration) -> Usage:
    reached = module.reached_from(entry)
    functions = [each for each in reached if each.kind == "fn"]
    usage = Usage(reached, functions, {each.name for each in reached})
    statements = statements_in(functions)
    usage.loops = any(each.kind in LOOPS for each in statements)
    targets = [each.values[0] for each in statements if each.kind == "assign"]
    for call in nodes_in(functions):
        if call.kind != "call":
            continue
        arguments, is_own = call.operands, call.text in module.declarations
        if is_own or call.text not in _READ_THROUGH_POINTER:
            targets += [argument for argument in arguments if argument.is_pointer]
        if is_own or call.text.startswith(("textureSample", "textureGather")):
            usage.sampled.update(a.text for a in arguments if a.kind == "name" and not a.local)
        if is_report(module, call):
            usage.reports.append(call)
    usage.written = {root.text for root in map(Expr.root, targets) if root.local is None}
    return usage


def is_report(module: ParsedModule, node: Expr) -> bool:
    """Whether it is a call of printf or assert, and the source declares no such name."""
    return module.is_builtin_call(node, ("printf", "assert"))
