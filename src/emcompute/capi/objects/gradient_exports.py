"""emc_gradient_*: each function returns 0 or raises."""

from ...errors import ArgumentError
from ...gradients.transformations import Differentiation
from ...webgpu.native import CData
from ..pointers import items, result
from ..tables import arrays, gradients


def emc_gradient_begin(handles: CData, count: int, copies: CData, out: CData) -> int:
    given = [arrays[handle] for handle in items(handles, count, "arrays")]
    result(out), items(copies, count, "copies")
    work = Differentiation("emc_gradient_begin", given, range(count))
    for index, copy in enumerate(work.take_arguments()):
        arrays.put(copies + index, copy)
    return gradients.put(out, work)


def emc_gradient_end(handle: CData, value: CData, out: CData, count: int) -> int:
    work, found = gradients[handle], arrays[value]
    items(out, count, "gradients")
    if not work.is_open:
        raise ArgumentError("this emc_gradient has ended; begin another")
    if count != work.count:
        raise ArgumentError(
            f"count is {count}, but the gradient was begun with {work.count} arrays"
        )
    for index, gradient in enumerate(work.of_scalar(work.finish(found))):
        arrays.put(out + index, gradient)
    return 0


def emc_gradient_free(handle: CData) -> int:
    if handle:
        gradients[handle].discard()
    return gradients.free(handle)
