"""The public Kernel."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..runtime.device import Device, engine_of
from ..runtime.event import Event
from ..runtime.queue import Grid
from ..wgsl.dtypes import element_dtype, header_dtype
from ..wgsl.interface import Variable
from ..wgsl.source import Source, read_file
from .arguments import Converter
from .compiled import Compiled
from .launch import Argument, launch, overlap_error


@dataclass(frozen=True)
class Binding:
    """A buffer that a kernel's source declares."""

    name: str
    group: int
    binding: int
    #: "storage" or "uniform".
    address_space: str
    #: "read" or "read_write".
    access: str
    #: One element, with WGSL's offsets and stride.
    dtype: np.dtype[Any]
    #: The members before a run-time sized array, or None.
    header_dtype: np.dtype[Any] | None


class Kernel:
    """A WGSL compute entry point, compiled for a device.

    `source` is text or a Path. `template` fills `{{name}}` placeholders, and `constants` sets
    `override` values by name or id. `name` labels errors.
    """

    def __init__(
        self,
        source: "str | os.PathLike[str]",
        entry_point: str | None = None,
        *,
        template: Mapping[str, object] | None = None,
        constants: Mapping[Any, object] | None = None,
        name: str | None = None,
        device: Device | None = None,
    ) -> None:
        for what, value, kind, wanted in (
            ("entry_point", entry_point, str, "text"),
            ("template", template, Mapping, "a dict"),
            ("constants", constants, Mapping, "a dict"),
            ("name", name, str, "text"),
        ):
            if value is not None and not isinstance(value, kind):
                raise ArgumentError(f"{what} is {value!r}; give {wanted}")
        if isinstance(source, os.PathLike):
            text, name = read_file(source), name or os.path.basename(source)
        elif not isinstance(source, str):
            raise ArgumentError(f"source is {type(source).__name__}; give WGSL text or a Path")
        elif source.lower().endswith(".wgsl") and "{" not in source:
            raise ArgumentError(f"source looks like a file name; pass Path({source!r})")
        else:
            text = source
        prepared = Source(text, name or entry_point, template)
        self._compiled = Compiled(engine_of(device), prepared, entry_point, constants)
        self._converters = [Converter(parameter) for parameter in self._compiled.parameters]
        self._orders: dict[tuple[object, ...], list[int]] = {}

    @property
    def name(self) -> str:
        return self._compiled.name

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        return self._compiled.interface.workgroup_size

    @property
    def bindings(self) -> Mapping[str, Binding]:
        """The declared buffers by name, in (group, binding) order."""
        return MappingProxyType({v.name: _describe(v) for v in self._compiled.interface.variables})

    def run(self, threads: int | tuple[int, ...], /, *args: Any, **named: Any) -> Event:
        """Launch at least `threads` threads: the surplus of the last workgroups runs too."""
        return self._launch(self._compiled.grids.for_threads(threads), args, named)

    def dispatch(self, workgroups: int | tuple[int, ...], /, *args: Any, **named: Any) -> Event:
        """Launch a grid of workgroups."""
        return self._launch(self._compiled.grids.for_workgroups(workgroups), args, named)

    def _launch(self, grid: Grid, args: tuple[Any, ...], named: dict[str, Any]) -> Event:
        call = (len(args), *named)
        if call not in self._orders:
            self._orders[call] = self._order(len(args), list(named))
        values = (*args, *named.values())
        converted = [
            converter.convert(values[position])
            for converter, position in zip(self._converters, self._orders[call], strict=True)
        ]
        arguments, copies = self._flatten(converted)
        batch = launch(self._compiled, arguments, grid)
        for array, copy in copies:
            array[...] = copy
        return Event(self._compiled.engine, batch)

    def _order(self, count: int, names: list[str]) -> list[int]:
        """For each parameter, where its value is among the positional and the named ones."""
        used = [parameter.variable.name for parameter in self._compiled.parameters]
        takes = f"it takes {', '.join(used) or 'no arguments'}"
        if count > len(used):
            raise ArgumentError(f"{self.name}: got {count} positional arguments, but {takes}")
        declared = {variable.name for variable in self._compiled.interface.variables}
        for name in names:
            if name not in declared:
                raise ArgumentError(f"{self.name}: the source declares no '{name}'; {takes}")
            if name in used[:count]:
                raise ArgumentError(f"{self.name}: '{name}' is given by position and by name")
        if missing := [f"'{name}'" for name in used[count:] if name not in names]:
            raise ArgumentError(f"{self.name}: no argument for {', '.join(missing)}; {takes}")
        return [*range(count), *(count + names.index(name) for name in used[count:])]

    def _flatten(self, converted: list[Any]) -> tuple[list[Argument], list[tuple[Any, Any]]]:
        """Contiguous bytes for every argument, and the (array, copy) pairs to copy back."""
        compiled = self._compiled
        flat = list(converted)
        copied = set()
        for index, value in enumerate(converted):
            if isinstance(value, np.ndarray) and not (
                value.flags.c_contiguous and value.dtype.isnative
            ):
                if value.nbytes > compiled.parameters[index].most:
                    raise compiled.parameters[index].size_error(value.nbytes)
                flat[index] = value.astype(value.dtype.newbyteorder("="), order="C")
                copied.add(index)
        if copied:  # The launch compares addresses, which a copy hides.
            for first, second in itertools.combinations(compiled.writable, 2):
                a, b = np.asarray(converted[first]), np.asarray(converted[second])
                pair = {first, second}
                if pair & copied and pair & set(compiled.written) and np.shares_memory(a, b):
                    if a.__array_interface__ != b.__array_interface__:
                        raise overlap_error(compiled, first, second)
                    flat[second] = flat[first]
        copies = [(converted[i], flat[i]) for i in compiled.written if i in copied]
        return [_bytes_of(v) if isinstance(v, np.ndarray) else v for v in flat], copies

    def __repr__(self) -> str:
        names = ", ".join(parameter.variable.name for parameter in self._compiled.parameters)
        return f"<Kernel {self.name}({names})>"


def _bytes_of(array: "np.ndarray[Any, Any]") -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _describe(variable: Variable) -> Binding:
    name, group, binding, space, access, kind, *_ = variable
    return Binding(name, group, binding, space, access, element_dtype(kind), header_dtype(kind))
