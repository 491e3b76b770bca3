"""What the host must know to run one entry point."""

import itertools
import math
import struct
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ...core.geometry import round_up
from ...errors import ArgumentError, CompileError, LimitError, UnsupportedError
from . import arithmetic, types
from .inference import Inference
from .packing import packer
from .parser import ParsedModule
from .resolver import Resolver
from .source import Source
from .tree import Declaration
from .types import DataType, SamplerType, ScalarType, StructType, TextureType, VectorType
from .usage import analyse


class Variable(NamedTuple):
    """A buffer that the source declares. An immediate is given a free place in group 0."""

    name: str
    group: int
    binding: int
    #: "storage", "uniform" or "immediate".
    address_space: str
    #: "read" or "read_write".
    access: str
    type: DataType
    used: bool
    written: bool
    #: Whether it is a uniform that the compiler can only lay out in a storage buffer.
    is_stored: bool = False

    @property
    def has_atomics(self) -> bool:
        return any(isinstance(kind, ScalarType) and kind.atomic for kind in types.walk(self.type))

    @property
    def buffer_space(self) -> str:
        """The kind of buffer that holds it. Only a flat immediate has the layout of a uniform."""
        if self.address_space != "immediate":
            return "storage" if self.is_stored else self.address_space
        is_flat = isinstance(self.type, ScalarType | VectorType)
        if isinstance(self.type, StructType):
            is_flat = all(
                isinstance(kind, ScalarType | VectorType) and not (align or size)
                for _, kind, align, size in self.type.fields
            )
        return "uniform" if is_flat else "storage"


class Handle(NamedTuple):
    """A texture or a sampler that the entry point uses."""

    name: str
    group: int
    binding: int
    type: TextureType | SamplerType
    address_space: str = "handle"
    used: bool = True

    @property
    def access(self) -> str:
        """The access mode: "read", "read_write", or for a storage texture also "write"."""
        return self.type.access if isinstance(self.type, TextureType) else "read"

    @property
    def written(self) -> bool:
        return self.access != "read"


class Interface:
    """An entry point of a source that the compiler has accepted, with its overrides set.

    `stored` names the storage variables that the user declared as uniforms.
    """

    def __init__(
        self,
        source: Source | ParsedModule,
        entry_point: str | None,
        constants: Mapping[str | int, object] | None = None,
        stored: Collection[str] = (),
    ) -> None:
        self.module = module = source if isinstance(source, ParsedModule) else ParsedModule(source)
        self.source = module.source
        self.declarations = module.declarations
        self.resolver = Resolver(module)
        self.inference = Inference(module, self.resolver)
        self.entry = choose_entry(module, entry_point)
        self.usage = analyse(module, self.entry)
        #: Every buffer, and the textures and samplers in use, each in the order of `bindings`.
        self.variables: list[Variable] = []
        self.handles: list[Handle] = []
        try:
            #: The overrides' values, each under its id or else its name, as the pipeline wants.
            self.overrides = self._set_overrides(constants or {})
            self.workgroup_size = self._workgroup_size()
            self._find_bindings(stored)
            #: The workgroup variables that the entry point uses.
            self.shared = {
                each.name: self.resolver.type_of(each)
                for each in self.usage.reached
                if each.address_space == "workgroup"
            }
        except RecursionError:
            raise LimitError(
                f"{self.source.name}: types or constants depend on each other too deeply to be read"
            ) from None

    @property
    def bindings(self) -> list[Variable | Handle]:
        """The bindings in argument order: by group and binding, with the immediates last."""
        return sorted([*self.variables, *self.handles], key=_position)

    @property
    def shared_bytes(self) -> int:
        """The workgroup storage in use, as WebGPU counts it."""
        return sum(round_up(kind.size, 16) for kind in self.shared.values())

    def threads_along(self, axis: str) -> int:
        """The workgroup's size along "x", "y" or "z", or its total size for "index"."""
        size = self.workgroup_size
        return math.prod(size) if axis == "index" else size["xyz".index(axis)]

    def infer_types(self) -> None:
        """Put a type on each expression of the functions in use."""
        for function in self.usage.functions:
            self.inference.infer(function)

    @property
    def typed_functions(self) -> list[Declaration]:
        self.infer_types()
        return self.usage.functions

    def free_bindings(self) -> Iterator[int]:
        """The binding numbers in group 0 that no declaration uses."""
        taken = {each.binding for each in self.bindings if each.group == 0}
        return (binding for binding in itertools.count() if binding not in taken)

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
        self.resolver.has_overrides = True
        for declaration in declared:
            if declaration.value is None:  # Any value will do to infer the other overrides' types.
                self.resolver.values[declaration] = self._number(declaration, 1)
                if declaration.name in self.usage.used and declaration.name not in given:
                    raise ArgumentError(
                        f"{name}: override '{declaration.name}' has no default; "
                        f"pass constants={{'{declaration.name}': ...}} "
                        f"(on the command line: -C {declaration.name}=...)"
                    )
        numbers = {key: self._number(self.declarations[key], v) for key, v in given.items()}
        #: The overrides that the caller has set.
        self.given = {self.declarations[key]: number for key, number in numbers.items()}
        self.resolver.values = {**self.given}
        return {
            key if ids[key] is None else str(ids[key]): float(number.value)
            for key, number in numbers.items()
            if key in self.usage.used
        }

    def _number(self, override: Declaration, value: object) -> arithmetic.TypedNumber:
        kind = self.resolver.type_of(override)
        assert isinstance(kind, ScalarType)
        what = f"{self.source.name}: override '{override.name}'"
        # The pipeline takes doubles, and would silently turn 1.7 into 1.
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

    def _find_bindings(self, stored: Collection[str]) -> None:
        for name, declaration in self.declarations.items():
            if "binding" not in declaration.attributes or declaration.type is None:
                continue
            group = self.resolver.attribute(declaration, "group") or 0
            binding = self.resolver.attribute(declaration, "binding") or 0
            used = name in self.usage.used
            if declaration.qualifiers:
                space, access = (*(node.text for node in declaration.qualifiers), "read")[:2]
                written = access != "read" and name in self.usage.written
                access = "read" if access == "read" else "read_write"
                kind = self.resolver.type_of(declaration)
                place = name, group, binding, "uniform" if name in stored else space
                self.variables.append(Variable(*place, access, kind, used, written, name in stored))
            elif used:
                handle = self.resolver.value_type(declaration.type)
                if not isinstance(handle, TextureType | SamplerType):
                    raise UnsupportedError(f"{self.source.name}: '{name}' cannot be bound")
                self.handles.append(Handle(name, group, binding, handle))
        immediates = [d for d in self.declarations.values() if d.address_space == "immediate"]
        for declaration, binding in zip(immediates, self.free_bindings(), strict=False):
            name, kind = declaration.name, self.resolver.type_of(declaration)
            if types.runtime_array(kind):
                raise self.source.error("an immediate must have a fixed size", declaration.at)
            place, used = (name, 0, binding, "immediate"), name in self.usage.used
            self.variables.append(Variable(*place, "read", kind, used, written=False))
        self.variables.sort(key=_position)
        self.handles.sort(key=_position)


def _position(binding: Variable | Handle) -> tuple[bool, int, int]:
    return binding.address_space == "immediate", binding.group, binding.binding


def choose_entry(module: ParsedModule, wanted: str | None) -> Declaration:
    entries = [each.name for each in module.entry_points]
    if wanted in entries or (wanted is None and len(entries) == 1):
        return module.declarations[wanted or entries[0]]
    name, listed = module.source.name, ", ".join(entries)
    if not entries:
        raise CompileError(f"{name}: the source has no @compute function")
    if wanted is None:
        raise ArgumentError(f"{name}: name one of the entry points: {listed}")
    raise CompileError(f"{name}: there is no entry point '{wanted}'; the source has {listed}")
