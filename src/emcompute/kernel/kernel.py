"""The public Kernel."""

import importlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ..errors import ArgumentError
from ..resident.texels import FORMATS
from ..resident.view import Resident
from ..runtime.device import Device, engine_of
from ..runtime.event import Event
from ..wgsl.dtypes import element_dtype, header_dtype
from ..wgsl.files import read_file
from ..wgsl.interface import Handle, Variable
from ..wgsl.source import Source
from ..wgsl.types import Texture
from .binder import Binder
from .compiled import Compiled


@dataclass(frozen=True)
class Binding:
    """A buffer, an immediate, a texture or a sampler that a kernel's source declares."""

    name: str
    group: int
    binding: int
    #: "storage", "uniform" or "immediate"; "handle" for a texture or a sampler.
    address_space: str
    #: "read" or "read_write"; for a storage texture also "write".
    access: str
    #: One element, with WGSL's offsets and stride, or a storage texture's texel. Void for others.
    dtype: np.dtype[Any]
    #: The members before a run-time sized array, or None.
    header_dtype: np.dtype[Any] | None
    #: As WGSL writes it.
    type: str = ""


class Kernel:
    """A WGSL compute entry point, compiled for a device.

    `source` is text or a Path. `template` fills `{{name}}` placeholders, and `constants` sets
    `override` values by name or id. `defines` sets macros, and `#include` looks in the file's own
    folder and then in `include_dirs`. `name` labels errors.

    `checks` is "bounds", which keeps every access inside its array; "debug", which raises
    BoundsError for one that was not, and stops endless loops; or "none", at the author's risk.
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
        checks: str = "bounds",
        defines: Mapping[str, object] | None = None,
        include_dirs: "Iterable[str | os.PathLike[str]]" = (),
    ) -> None:
        for what, value, kind, wanted in (
            ("entry_point", entry_point, str, "text"),
            ("template", template, Mapping, "a dict"),
            ("constants", constants, Mapping, "a dict"),
            ("defines", defines, Mapping, "a dict"),
            ("name", name, str, "text"),
        ):
            if value is not None and not isinstance(value, kind):
                raise ArgumentError(f"{what} is {value!r}; give {wanted}")
        path = None
        if isinstance(source, os.PathLike):
            path = os.fsdecode(source)
            text, name = read_file(path), name or os.path.basename(path)
        elif not isinstance(source, str):
            raise ArgumentError(f"source is {type(source).__name__}; give WGSL text or a Path")
        elif source.lower().endswith(".wgsl") and "{" not in source:
            raise ArgumentError(f"source looks like a file name; pass Path({source!r})")
        else:
            text = source
        prepared = Source(
            text, name or entry_point, template, defines, _folders(include_dirs), path
        )
        self._compiled = Compiled(engine_of(device), prepared, entry_point, constants, checks)
        self._binder = Binder(self._compiled)
        interface = self._compiled.interface
        self._recipe = (prepared.text, interface.entry.name, interface.overrides, self.name, checks)

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module("emcompute._pickles").kernel_v2, self._recipe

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
        """The declared buffers, and the textures and samplers in use, by name. They are in
        (group, binding) order, with the immediates last."""
        return MappingProxyType({b.name: _describe(b) for b in self._compiled.interface.bindings})

    def run(
        self, threads: "int | tuple[int, ...] | Resident", /, *args: Any, **named: Any
    ) -> Event:
        """Launch at least `threads` threads: the surplus of the last workgroups runs too.

        An Array of one to three integers is read on the device, when the launch runs.
        """
        call, values = (len(args), *named), (*args, *named.values())
        if isinstance(threads, Resident):
            return self._binder.launch_counted(threads._view, True, call, values)
        return self._binder.launch(self._compiled.grids.for_threads(threads), call, values)

    def dispatch(
        self, workgroups: "int | tuple[int, ...] | Resident", /, *args: Any, **named: Any
    ) -> Event:
        """Launch a grid of workgroups, whose size may be an Array too."""
        call, values = (len(args), *named), (*args, *named.values())
        if isinstance(workgroups, Resident):
            return self._binder.launch_counted(workgroups._view, False, call, values)
        return self._binder.launch(self._compiled.grids.for_workgroups(workgroups), call, values)

    def __repr__(self) -> str:
        names = ", ".join(each.name for each in self._compiled.interface.bindings if each.used)
        return f"<Kernel {self.name}({names})>"


def _folders(given: Any) -> list[str]:
    try:
        return list(
            map(os.fsdecode, [given] if isinstance(given, str | os.PathLike) else given or ())
        )
    except TypeError:
        raise ArgumentError(f"include_dirs is {given!r}; give a list of folders") from None


def _describe(each: Variable | Handle) -> Binding:
    dtype: np.dtype[Any] = np.dtype("V")
    header = None
    if isinstance(each, Variable):
        dtype, header = element_dtype(each.type), header_dtype(each.type)
    elif isinstance(each.type, Texture) and each.type.format is not None:
        format = FORMATS[each.type.format]
        dtype = np.dtype((format.dtype, (format.channels,) * (format.channels > 1)))
    place = (each.name, each.group, each.binding, each.address_space, each.access)
    return Binding(*place, dtype, header, str(each.type))
