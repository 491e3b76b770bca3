"""Rewrites the assignments that take several statements to get right."""

import re
from collections.abc import Callable

from ..editor import Located
from ..tree import Declaration, Expr, Statement
from ..types import PointerType, VectorType, pointee
from .patch import Patch


def spread_loop_heads(patch: Patch, is_awkward: Callable[..., object]) -> None:
    """Turn a `for` into a `loop` if one of its clauses will become several statements. That is so
    where `is_awkward(patch, function, clause)` is true."""
    editor = patch.editor
    for function in patch.module.functions:
        clauses = [s for s in function.statements if s.header_of and s.kind == "assign"]
        loops = [each.header_of for each in clauses if is_awkward(patch, function, each)]
        for loop in dict.fromkeys(filter(None, loops)):
            setup, update = (f"{editor.render(s)};" if s else "" for s in (loop.setup, loop.update))
            test = "".join(f"if !({editor.render(each)}) {{ break; }}" for each in loop.values)
            editor.replace(Located(loop.start, loop.parts[0].start), f"{{ {setup} loop {{ {test} ")
            editor.wrap(loop, after=f" continuing {{ {update} }} }} }}")


def divides_at_a_call(patch: Patch, function: Declaration, statement: Statement) -> bool:
    """Whether the target of a /= or %= has a call, which the correction would make twice."""
    is_division = statement.operator in ("/=", "%=")
    return is_division and any(node.kind == "call" for node in statement.values[0].walk())


def swizzles_of(patch: Patch, function: Declaration, statement: Statement) -> list[Expr]:
    """The accesses of an assignment's target, from the first that picks several components."""
    path = statement.values[0].path()
    for number, access in enumerate(path):
        if access.kind == "member" and re.fullmatch("[xyzw]{2,4}|[rgba]{2,4}", access.text):
            patch.inference.infer(function)
            if isinstance(pointee(access.children[0].type), VectorType):
                return path[number:]
    return []


def split_swizzle_assignments(patch: Patch) -> None:
    """Split assignments to swizzles, because naga assigns to only one component at a time."""
    for function in patch.module.functions:
        for statement in function.statements:
            if statement.kind == "assign" and (accesses := swizzles_of(patch, function, statement)):
                _split(patch, statement, accesses)


def _split(patch: Patch, statement: Statement, accesses: list[Expr]) -> None:
    editor, target, vector = patch.editor, statement.values[0], accesses[0].children[0]
    place, value = (patch.prefix + name for name in ("place", "value"))
    whole = pointee(vector.type)
    assert isinstance(whole, VectorType)
    picked = [*map(str, range(whole.count))]
    for access in accesses:
        if access.kind == "member":
            places = ["xyzwrgba".index(letter) % 4 for letter in access.text]
            if max(places) >= len(picked) or len(set(places)) < len(places):
                return  # The compiler refuses it.
            picked = [picked[each] for each in places]
        elif access.kind == "index":
            picked = [f"array({', '.join(picked)})[{editor.render(access.children[1])}]"]
    address = ("" if isinstance(vector.type, PointerType) else "&") + editor.render(vector)
    opening = f"{{ let {place} = {address}; "
    if len(picked) == 1:
        editor.replace(target, f"{opening}(*{place})[{picked[0]}]")
        editor.wrap(statement, after=" }")
        return
    parts = [f"(*{place})[{index}]" for index in picked]
    old = f"{target.type}({', '.join(parts)}) {statement.operator[:-1]}"
    opening += f"let {value}: {target.type} = {old if statement.operator != '=' else ''} ("
    stores = "".join(f" {part} = {value}[{n}];" for n, part in enumerate(parts))
    editor.replace(Located(statement.start, statement.values[1].start), opening)
    editor.replace(Located(statement.values[1].end, statement.end), f");{stores} }}")
