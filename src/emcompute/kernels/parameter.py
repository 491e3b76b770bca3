"""A binding that a kernel uses, and the sizes of argument that it takes."""

from collections.abc import Mapping

from ..compiler.wgsl.interface import Variable
from ..compiler.wgsl.types import ScalarType, StructType, runtime_array
from ..core.geometry import round_up
from ..errors import ArgumentError, EMComputeError, LimitError
from ..webgpu.pipelines import Slot
from .checks import size_limit


class Parameter:
    """All that a launch checks about one binding, worked out once."""

    def __init__(
        self, kernel: str, variable: Variable, dynamic: bool, limits: Mapping[str, int]
    ) -> None:
        self.variable = variable
        #: The parameter's name in error messages.
        self.what = f"{kernel}: '{variable.name}'"
        kind = variable.type
        is_uniform = variable.buffer_space == "uniform"
        #: The bytes that a uniform is cut or padded to (OpenGL reads whole vec4s); 0 for storage.
        self.uniform_size = round_up(kind.size, 16) if is_uniform else 0
        access = "uniform" if is_uniform else variable.access
        self.slot = Slot(variable.group, variable.binding, access, kind.size, dynamic)

        tail = runtime_array(kind)
        #: Whether padding to a whole word can add an element.
        self.halves = tail is not None and tail[1].stride == 2
        element = tail and tail[1].element
        holds_bytes = kind.size == 4 and isinstance(element, ScalarType) and element.name == "u32"
        self.least = 1 if holds_bytes else kind.size
        self._limit = size_limit(variable)
        if limits["max_buffer_size"] < limits[self._limit]:
            self._limit = "max_buffer_size"
        self.most = limits[self._limit] & ~3

    @property
    def layout(self) -> str:
        """The offsets of a struct's members, for size errors that padding alone would not fix."""
        kind = self.variable.type
        if not isinstance(kind, StructType):
            return ""
        offsets = ", ".join(f"{member.name} at {member.offset}" for member in kind.members[:16])
        return f". It has {offsets}; `emcompute check --c-structs` writes it in C"

    def require(self, size: int) -> None:
        """Refuse arguments of fewer than `size` bytes, even if the declared type allows them."""
        self.least, self.slot = size, self.slot._replace(size=size)

    def stride_error(self, stride: int, size: int) -> ArgumentError:
        return ArgumentError(
            f"{self.what} is declared {self.variable.type}, whose stride is {stride} bytes, but "
            f"got structs of {size} bytes; lay them out as WGSL does: a vec3f is aligned to 16"
        )

    def size_error(self, size: int) -> EMComputeError:
        """The error for an argument that is not between `least` and `most` bytes."""
        variable = self.variable
        what = f"{self.what} (group {variable.group}, binding {variable.binding})"
        if size > self.most:
            return LimitError(
                f"{what} has {size:,} bytes, but the device's {self._limit} is {self.most:,}; "
                "run the kernel on parts of it"
            )
        given = f"has only {size} bytes" if size else "is empty"
        return ArgumentError(
            f"{what} {given}; {variable.type} needs at least {self.least} bytes{self.layout}"
        )
