"""The public Kernel."""

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ..errors import ArgumentError
from ..runtime.device import Device, engine_of
from ..runtime.event import Event
from ..wgsl.dtypes import element_dtype, header_dtype
from ..wgsl.interface import Variable
from ..wgsl.source import Source, read_file
from .binder import Binder
from .compiled import Compiled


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
        self._binder = Binder(self._compiled)
        interface = self._compiled.interface
        self._recipe = (text, interface.entry.name, prepared.filled, interface.overrides, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module("emcompute._pickles").kernel_v1, self._recipe

    def __deepcopy__(self, _memo: object = None) -> Self:
        return self  # It never changes, and a copy through pickling would leave its device.

    __copy__ = __deepcopy__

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
        grid = self._compiled.grids.for_threads(threads)
        return self._binder.launch(grid, (len(args), *named), (*args, *named.values()))

    def dispatch(self, workgroups: int | tuple[int, ...], /, *args: Any, **named: Any) -> Event:
        """Launch a grid of workgroups."""
        grid = self._compiled.grids.for_workgroups(workgroups)
        return self._binder.launch(grid, (len(args), *named), (*args, *named.values()))

    def __repr__(self) -> str:
        names = ", ".join(parameter.variable.name for parameter in self._compiled.parameters)
        return f"<Kernel {self.name}({names})>"


def _describe(variable: Variable) -> Binding:
    name, group, binding, space, access, kind, *_ = variable
    return Binding(name, group, binding, space, access, element_dtype(kind), header_dtype(kind))
