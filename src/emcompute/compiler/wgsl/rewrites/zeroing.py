"""Zeroes workgroup memory, as WGSL promises. wgpu-native does not, and Dawn is told not to."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from ..analysis import flow
from ..analysis.ranges import thread_axis, update_of
from ..tree import Declaration, Expr, Statement
from ..types import ArrayType, DataType, ScalarType, StructType
from .rewriter import Rewriter

#: A sum of multiples of "x", "y", "z" (a thread's place in its workgroup), of loop counters and
#: of "" (the number 1).
_LinearForm: TypeAlias = dict[str | Declaration, int]

_MOST_ITERATIONS = 256


def zeroing(rewriter: Rewriter, thread: str) -> list[str]:
    """The statements to run first. `thread` is the name of the local_invocation_index."""
    interface, i = rewriter.interface, f"{rewriter.prefix}i"
    threads, filled = math.prod(interface.workgroup_size), _Coverage(rewriter).filled()
    lines = []
    for name, kind in interface.shared.items():
        variable = rewriter.name_of(interface.declarations[name])
        for place, leaf, count in () if name in filled else _leaves(variable, kind, i, 1):
            is_atomic = isinstance(leaf, ScalarType) and leaf.atomic
            store = f"atomicStore(&{place}, 0);" if is_atomic else f"{place} = {leaf}();"
            if count % threads:
                store = f"if {i} < {count}u {{ {store} }}"
            # All threads run the same number of iterations, so the driver can unroll the loop.
            head = f"for (var {i}0 = 0u; {i}0 < {count}u; {i}0 += {threads}u)"
            first = f"{head} {{ let {i} = {i}0 +" if count > threads else f"{{ let {i} ="
            lines.append(f"{first} {thread}; {store} }}")
    return lines


def _leaves(place: str, kind: DataType, i: str, count: int) -> Iterator[tuple[str, DataType, int]]:
    """Expressions that, as `i` runs up to their count, name all the memory of a variable."""
    if isinstance(kind, StructType):
        for member in kind.members:
            yield from _leaves(f"{place}.{member.name}", member.type, i, count)
    elif isinstance(kind, ArrayType):
        assert kind.count is not None
        index = f"{i} / {count}u % {kind.count}u"
        yield from _leaves(f"{place}[{index}]", kind.element, i, count * kind.count)
    else:
        yield place, kind, count


class _Coverage:
    """Finds the arrays that the threads fill, and wait for, before anything reads them.

    That is how most kernels begin, and a short one would spend a tenth of its time on zeroing.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._interface = rewriter.interface
        #: The values that each term of a sum takes.
        self._values: dict[str | Declaration, range] = {"": range(1, 2)}
        self._values |= zip("xyz", map(range, rewriter.interface.workgroup_size), strict=True)
        self._targets: set[Expr] = set()

    def filled(self) -> set[str]:
        module, shared = self._interface.module, self._interface.shared
        #: For each array that nothing has read, a bit for each element that has been stored.
        stored = {name: 0 for name, kind in shared.items() if isinstance(kind, ArrayType)}
        filled: set[str] = set()
        for statement in self._interface.entry.body.parts:
            if not stored or flow.exits(statement):
                break
            call = statement.values[0] if statement.kind == "evaluate" else None
            if call and module.is_builtin_call(call, ("workgroupBarrier",)):
                filled |= {n for n in stored if stored[n] == (1 << _elements(shared[n])) - 1}
                continue
            for name, index in self._stores(statement):
                if name in stored:
                    stored[name] |= self._bits(index, _elements(shared[name]))
            for node in module.with_callees(statement.nodes()):
                if node.kind == "name" and node.local is None and node not in self._targets:
                    stored.pop(node.text, None)
        return filled

    def _stores(self, statement: Statement) -> list[tuple[str, _LinearForm]]:
        """The stores that every thread makes in a statement, each with its element's number."""
        parts = statement.parts
        if statement.kind == "assign" and statement.operator == "=":
            return self._store(statement.values[0])
        if statement.kind == "evaluate":
            call = statement.values[0]
            is_store = self._rewriter.module.is_builtin_call(call, ("atomicStore",))
            has_address = is_store and call.children[1].text == "&"
            return self._store(call.children[1].children[0]) if has_address else []
        if statement.kind == "if" and len(parts) > len(statement.values):
            first, *others = map(self._stores, parts)
            return [store for store in first if all(store in other for other in others)]
        if statement.kind == "block" or (statement.kind == "for" and self._counts(statement)):
            is_whole = not any(map(flow.exits, parts))
            return [store for part in parts for store in self._stores(part)] if is_whole else []
        return []

    def _store(self, target: Expr) -> list[tuple[str, _LinearForm]]:
        base, *accesses = target.path()
        if base.local is not None or base.text not in self._interface.shared:
            return []
        self._targets.add(base)
        kind = self._interface.shared[base.text]
        total: _LinearForm = {}
        for access in accesses:
            if access.kind != "index" or not isinstance(kind, ArrayType) or kind.count is None:
                return []
            index, count, kind = access.children[1], kind.count, kind.element
            own = self._sum(index)
            if own is None or not self._rewriter.ranges[index].is_within(0, count - 1):
                return []
            total = _added(_added({}, total, count), own, 1)
        return [] if isinstance(kind, ArrayType) else [(base.text, total)]

    def _counts(self, loop: Statement) -> bool:
        """Whether it is `for (var i = a; i < b; i += c)` on constants. Notes the values of `i`."""
        setup, update = loop.setup, loop.update
        if not (setup and setup.declared and setup.values and loop.values and update):
            return False
        counter, condition = setup.declared, loop.values[0]
        if flow.assignments(loop).get(counter) != [update] or condition.text != "<":
            return False
        _, operator, operand = update_of(update)
        if operator != "+" or condition.children[0].local is not counter:
            return False
        ranges = self._rewriter.ranges
        first, end = ranges[setup.values[0]], ranges[condition.children[1]]
        step = (1, 1) if operand is None else ranges[operand]
        if any(low != high or not 0 <= low < 1 << 30 for low, high in (first, end, step)):
            return False
        self._values[counter] = values = range(first.low, end.low, step[0] or 1)
        is_plain = step[0] > 0 and counter not in flow.addressed(self._interface.entry)
        return is_plain and 0 < len(values) <= _MOST_ITERATIONS

    def _sum(self, node: Expr, depth: int = 0) -> _LinearForm | None:
        """An index as a sum, which is its value unless that wraps."""
        low, high = self._rewriter.ranges[node]
        if low == high:
            return {"": low}
        x, y, _ = self._interface.workgroup_size
        if axis := thread_axis(self._interface, node):
            return {"x": 1, "y": x, "z": x * y} if axis == "index" else {axis: 1}
        local, operands = node.local, node.children
        if local is not None and local in self._values:
            return {local: 1}
        if local is not None and local.kind == "let" and local.value is not None:
            operands = (local.value,)
        elif self._rewriter.module.is_builtin_call(node, ("u32", "i32")):
            operands = operands[1:]
        elif node.kind != "binary" or node.text not in ("+", "-", "*"):
            return None
        sums = [own for each in operands if depth < 8 and (own := self._sum(each, depth + 1))]
        if len(sums) < len(operands) or not sums:
            return None
        if len(sums) == 1:
            return sums[0]
        if node.text != "*":
            return _added(sums[0], sums[1], 1 if node.text == "+" else -1)
        factor, other = sorted(sums, key=lambda each: each.keys() != {""})
        return _added({}, other, factor[""]) if factor.keys() == {""} else None

    def _bits(self, index: _LinearForm, count: int) -> int:
        """A bit for each value that a sum takes."""
        terms = [[weight * value for value in self._values[key]] for key, weight in index.items()]
        lowest = sum(map(min, terms))
        if lowest < 0 or sum(map(max, terms)) >= count:
            return 0
        bits = 1 << lowest
        for term in terms:
            least, before, bits = min(term), bits, 0
            for value in term:
                bits |= before << (value - least)
        return bits


def _added(first: _LinearForm, second: _LinearForm, factor: int) -> _LinearForm:
    return {key: first.get(key, 0) + factor * second.get(key, 0) for key in first | second}


def _elements(kind: DataType) -> int:
    return (kind.count or 0) * _elements(kind.element) if isinstance(kind, ArrayType) else 1
