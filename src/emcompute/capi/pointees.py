"""Refuses host memory from C whose type shows that a kernel would read it scrambled.

The header notes the type that a pointer points to. That is no promise about the layout, since C
programs also hold raw memory as words or as one large struct, so all that could be right passes.
"""

from ..compiler.wgsl.types import (
    ArrayType,
    DataType,
    ScalarType,
    StructType,
    scalar_of,
    unwrapped,
    walk,
)
from ..errors import ArgumentError
from ..kernels.parameter import Parameter


def check_floats(parameter: Parameter, size: int) -> None:
    """Floats of `size` bytes may be read as integers' bits, but not as floats of another width."""
    kind = parameter.variable.type
    scalars = [each for each in walk(kind) if isinstance(each, ScalarType)]
    if all(each.name.startswith("f") and each.size != size for each in scalars):
        raise ArgumentError(
            f"{parameter.what} is declared {kind} but got float{8 * size}; "
            f"pass {scalars[0].numpy} values"
        )


def check_items(parameter: Parameter, size: int, total: int, threads: range) -> None:
    """Check `total` bytes of items of `size` bytes. `threads` holds the counts of elements for
    which the launch would have one thread for each element."""
    kind = parameter.variable.type
    array = unwrapped(kind)
    if not isinstance(array, ArrayType) or size in (1, array.stride):
        return
    stride, unpadded = array.stride, _unpadded_size(array.element)
    scalar = scalar_of(array.element)
    packs_fields = scalar is not None and not scalar.name.startswith("f") and unpadded == stride
    if size % stride and stride % size and not packs_fields:
        raise parameter.stride_error(stride, size)
    fits_unpadded = not total % unpadded and not (size % unpadded and unpadded % size)
    if unpadded == stride or array.count is not None or not fits_unpadded:
        return
    if total // stride not in threads or total // unpadded in threads:
        raise ArgumentError(
            f"{parameter.what} is declared {kind}, whose stride is {stride} bytes, but its "
            f"{total:,} bytes may be {total // unpadded:,} elements of {unpadded} without their "
            f"padding: a vec3f is aligned to 16. Pad them, and pass structs or rows of {stride} "
            "bytes, or state that size with emc_argument_memory_items"
        )


def _unpadded_size(kind: DataType) -> int:
    if isinstance(kind, ScalarType):
        return kind.size
    if isinstance(kind, StructType):
        return sum(_unpadded_size(member.type) for member in kind.members)
    return (kind.count or 1) * _unpadded_size(kind.element)
