"""The integers and bools that a function's locals hold at some point, for every thread."""

from collections.abc import Collection, Iterable, Mapping

from ... import arithmetic
from ...analysis import flow
from ...analysis.ranges import update_of
from ...arithmetic import TypedNumber
from ...interface import Interface
from ...reachability import reachable
from ...resolver import Resolver
from ...tree import Declaration, Expr, Statement, nodes_of
from ...types import DataType, ScalarType, ValueType, pointee, scalar_of
from ..dependencies import definitions
from ..rewriter import Rewriter

#: A thread has at most 255 registers of 4 bytes.
_REGISTER_BYTES = 1020


class KnownValues:
    def __init__(self, rewriter: Rewriter, addressed: Collection[Declaration | None]) -> None:
        interface = rewriter.interface
        self._module, self._inference = interface.module, interface.inference
        self._addressed = addressed
        # It has a resolver of its own, since these values hold at only one point of a function.
        self._resolver = Resolver(interface.module)
        self._resolver.has_overrides = True
        self._resolver.values = self._values = dict(interface.resolver.values)
        #: The locals that each expression needs, or None if knowing them would not give its value.
        self._needs: dict[Expr, list[Declaration] | None] = {}
        self._assigned: dict[Statement, list[Declaration]] = {}
        accesses = [node for node in rewriter.nodes if node.kind == "index"]
        #: The indices into arrays that could be kept in registers.
        self.indices = {each.children[1] for each in accesses if _fits_registers(rewriter, each)}
        self._deciding = _deciding(interface, self.indices)

    def decides(self, local: Declaration) -> bool:
        """Whether one of `indices` depends on it."""
        return local in self._deciding

    def of(self, value: Expr) -> TypedNumber | None:
        if value not in self._needs:
            nodes = value.walk()
            locals_ = [n.local for n in nodes if n.local is not None and n.local.kind != "const"]
            self._needs[value] = locals_ if all(map(self._is_exact, nodes)) else None
        needs = self._needs[value]
        if needs is None or not all(local in self._values for local in needs):
            return None
        found = self._resolver.known(value)
        return found if isinstance(found, TypedNumber) else None

    def is_open(self, value: Expr) -> bool:
        """Whether it needs a local whose value is not known."""
        return self.of(value) is None and bool(self._needs[value])

    def holds(self, condition: Expr) -> bool | None:
        """Whether a condition is true, or None if that is not known."""
        terms = [self.of(term) for term in _conjunction(condition)]
        if any(term is not None and not term.value for term in terms):
            return False
        return all(terms) or None

    def limits(self, condition: Expr) -> bool:
        """Whether a known part of a condition may come to end a loop."""
        return any(map(self.of, _conjunction(condition)))

    def follow(self, statement: Statement) -> None:
        """Note what a declaration or an assignment does."""
        if (declared := statement.declared) is not None and declared.kind != "const":
            self.set(declared, self.of(declared.value) if declared.value else TypedNumber(0, "int"))
        elif statement.kind == "assign" and (local := statement.values[0].local) is not None:
            self.set(local, self._assigned_by(statement))

    def set(self, local: Declaration, value: TypedNumber | None) -> None:
        kind = self._inference.type_of(local)
        if value is None or local in self._addressed or not _is_whole(kind):
            self._values.pop(local, None)
        else:
            self._values[local] = arithmetic.convert(value.value, str(kind))

    def changed_by(self, statements: Iterable[Statement]) -> dict[Declaration, TypedNumber | None]:
        """The variables that they assign, with the values that those have now."""
        found: dict[Declaration, TypedNumber | None] = {}
        for statement in statements:
            if statement not in self._assigned:
                self._assigned[statement] = [*flow.assignments(statement)]
            found |= {local: self._values.get(local) for local in self._assigned[statement]}
        return found

    def restore(self, values: Mapping[Declaration, TypedNumber | None]) -> None:
        for local, value in values.items():
            self.set(local, value)

    def forget(self, variables: Iterable[Declaration]) -> None:
        for variable in variables:
            self._values.pop(variable, None)

    def _assigned_by(self, statement: Statement) -> TypedNumber | None:
        if statement.operator == "=":
            return self.of(statement.values[1])
        target, operator, operand = update_of(statement)
        old, step = self.of(target), TypedNumber(1, "int") if operand is None else self.of(operand)
        if old is None or step is None or (operator in "/%" and not step.value):
            return None
        return arithmetic.apply(operator, [old, step])

    def _is_exact(self, node: Expr) -> bool:
        """Whether the host gets the device's result. Run-time floats may round differently."""
        declared, scalar = self._module.declaration_of(node), scalar_of(node.type)
        if node.is_constant:
            return True
        if node.local is None and declared is not None and declared.kind in ("var", "fn"):
            return False
        return scalar is not None and scalar.name[0] != "f"


def _is_whole(kind: ValueType | None) -> bool:
    return isinstance(kind, ScalarType) and kind.name[0] != "f"


def _conjunction(condition: Expr) -> list[Expr]:
    terms = [condition]
    for term in terms:
        terms += term.children if term.kind == "binary" and term.text == "&&" else ()
    return [term for term in terms if term.kind != "binary" or term.text != "&&"]


def _counters(nodes: Iterable[Expr]) -> list[Declaration]:
    return [node.local for node in nodes if node.local is not None and _is_whole(node.type)]


def _fits_registers(rewriter: Rewriter, access: Expr) -> bool:
    root = access.root()
    declared = rewriter.module.declaration_of(root)
    if declared is not None and declared.address_space not in ("", "function", "private"):
        return False
    kind = pointee(root.type)
    return isinstance(kind, DataType) and kind.size <= _REGISTER_BYTES


def _deciding(interface: Interface, indices: Collection[Expr]) -> Collection[Declaration]:
    """The locals in some indices, and those from which they get their values."""
    sources: dict[Declaration, list[Declaration]] = {}
    for local, nodes in definitions(interface):
        sources.setdefault(local, []).extend(_counters(nodes))
    return reachable(_counters(nodes_of(indices)), lambda local: sources.get(local, ()))
