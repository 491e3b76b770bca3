"""Where control goes in a function, and which of its variables change there."""

from ..tree import LOOPS, Declaration, Statement

_JUMPS = ("return", "break", "continue")


def exits(statement: Statement) -> list[Statement]:
    """The jumps in a statement that lead out of it."""
    if statement.kind in (*_JUMPS, "break if"):
        return [statement]
    inner = [jump for part in statement.parts for jump in exits(part)]
    if statement.kind in LOOPS:
        return [jump for jump in inner if jump.kind == "return"]
    return [jump for jump in inner if (jump.kind, statement.kind) != ("break", "switch")]


def completes(statement: Statement) -> bool:
    """Whether the statement after this one can be reached through it."""
    kind, parts = statement.kind, statement.parts
    if kind == "block":
        return all(map(completes, parts))
    if kind == "if":
        return len(parts) == len(statement.values) or any(map(completes, parts))
    if kind != "switch" and kind not in LOOPS:
        return kind not in _JUMPS
    breaks = any(jump.kind.startswith("break") for part in parts for jump in exits(part))
    return breaks or (any(map(completes, parts)) if kind == "switch" else bool(statement.values))


def assignments(statement: Statement) -> dict[Declaration, list[Statement]]:
    """The direct assignments to each local, leaving out the first clause of a `for` itself."""
    found: dict[Declaration, list[Statement]] = {}
    for each in statement.walk():
        is_counted = each.kind == "assign" and each is not statement.setup
        if is_counted and (local := each.values[0].path()[0].local):
            found.setdefault(local, []).append(each)
    return found


def addressed(function: Declaration) -> set[Declaration | None]:
    """The local variables that may change through a pointer."""
    addresses = [node for node in function.nodes if node.kind == "unary" and node.is_pointer]
    return {address.root().local for address in addresses}
