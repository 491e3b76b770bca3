"""What the host must know to run one entry point."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from ..errors import ArgumentError, CompileError, LimitError, UnsupportedError
from . import arithmetic
from .declarations import Declaration, parse
from .packing import packer
from .resolver import Resolver
from .source import Source
from .types import Scalar, Type, round_up
from .usage import analyse


class Variable(NamedTuple):
    """A buffer that the source declares."""

    name: str
    group: int
    binding: int
    #: "storage" or "uniform".
    address_space: str
    #: "read" or "read_write".
    access: str
    type: Type
    used: bool
    written: bool


class Interface:
    """An entry point of a source that the compiler has accepted, with its overrides set."""

    def __init__(
        self,
        source: Source,
        entry_point: str | None,
        constants: Mapping[str | int, object] | None = None,
    ) -> None:
        self.source = source
        try:
            self.declarations = parse(source)
            self.resolver = Resolver(source, self.declarations)
            self.entry = self._choose_entry(entry_point)
            self.usage = analyse(source.tokens, self.declarations, self.entry.name)
            #: Override values by the key that the pipeline wants.
            self.overrides = self._set_overrides(constants or {})
            self.workgroup_size = self._workgroup_size()
            #: Every buffer, in (group, binding) order.
            self.variables = sorted(self._variables(), key=lambda v: (v.group, v.binding))
            #: The workgroup variables that the entry point uses.
            self.shared = {
                name: self.resolver.type_of(declaration)
                for name, declaration in self.declarations.items()
                if declaration.qualifiers[:1] == ("workgroup",) and name in self.usage.used
            }
        except RecursionError:
            raise LimitError(
                f"{source.name}: types or constants depend on each other too deeply to be read"
            ) from None

    @property
    def shared_bytes(self) -> int:
        """The workgroup storage in use, as WebGPU counts it."""
        return sum(round_up(kind.size, 16) for kind in self.shared.values())

    def _choose_entry(self, wanted: str | None) -> Declaration:
        entries = [name for name, d in self.declarations.items() if "compute" in d.attributes]
        if wanted in entries or (wanted is None and len(entries) == 1):
            return self.declarations[wanted or entries[0]]
        name, listed = self.source.name, ", ".join(entries)
        if not entries:
            raise CompileError(f"{name}: the source has no @compute function")
        if wanted is None:
            raise ArgumentError(f"{name}: name one of the entry points: {listed}")
        raise CompileError(f"{name}: there is no entry point '{wanted}'; the source has {listed}")

    def _set_overrides(self, constants: Mapping[str | int, object]) -> dict[str, float]:
        name = self.source.name
        declared = [d for d in self.declarations.values() if d.kind == "override"]
        ids = {d.name: self.resolver.attribute(d, "id") for d in declared}
        by_id = {str(number): override for override, number in ids.items() if number is not None}
        given: dict[str, object] = {}
        for key, value in constants.items():
            override = by_id.get(str(key), str(key))
            if override not in ids:
                known = ", ".join(ids) or "none"
                raise ArgumentError(f"{name}: there is no override {key!r}; the source has {known}")
            if override in given:
                raise ArgumentError(f"{name}: override '{override}' is given by name and by id")
            given[override] = value
        for declaration in declared:
            if declaration.value is None:  # A stand-in, so that the others' types can be inferred.
                self.resolver.values[declaration.name] = self._number(declaration, 1)
                if declaration.name in self.usage.used and declaration.name not in given:
                    raise ArgumentError(
                        f"{name}: override '{declaration.name}' has no default; "
                        f"pass constants={{'{declaration.name}': ...}} "
                        f"(on the command line: -C {declaration.name}=...)"
                    )
        numbers = {key: self._number(self.declarations[key], v) for key, v in given.items()}
        self.resolver.values = dict(numbers)
        return {
            key if ids[key] is None else str(ids[key]): float(number.value)
            for key, number in numbers.items()
        }

    def _number(self, override: Declaration, value: object) -> arithmetic.Number:
        kind = self.resolver.type_of(override)
        assert isinstance(kind, Scalar)
        what = f"{self.source.name}: override '{override.name}'"
        # The pipeline takes doubles, and would turn 1.7 into 1 without a word.
        (exact,) = struct.unpack("<" + kind.code, packer(kind, what)(value))
        if exact - exact != 0 or float(exact) != exact or (kind.name == "bool" and exact > 1):
            raise ArgumentError(f"{what} is {kind} and cannot be {value!r}")
        return arithmetic.convert(exact, kind.name)

    def _workgroup_size(self) -> tuple[int, int, int]:
        attribute = self.entry.attributes["workgroup_size"]
        x, y, z = [*map(self.resolver.integer, attribute.arguments), 1, 1][:3]
        if min(x, y, z) < 1:
            raise self.source.error(f"a workgroup cannot be {x} x {y} x {z}", attribute.start)
        return x, y, z

    def _variables(self) -> list[Variable]:
        variables = []
        for name, declaration in self.declarations.items():
            group = self.resolver.attribute(declaration, "group")
            binding = self.resolver.attribute(declaration, "binding")
            if group is None or binding is None:
                continue
            used = name in self.usage.used
            try:
                kind = self.resolver.type_of(declaration)
            except UnsupportedError:
                if used:
                    raise
                continue  # A texture for some other entry point.
            space, access = (*declaration.qualifiers, "read")[:2]
            written = access != "read" and name in self.usage.written
            access = "read" if access == "read" else "read_write"
            variables.append(Variable(name, group, binding, space, access, kind, used, written))
        return variables
