"""The counter of a `for` loop: its header in WGSL, and the range that its values have."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ...compiler.codegen import operations as op
from ...compiler.ir import Value, i32, u32
from ...compiler.ir.nodes import Op
from ...core.promotion import INT
from ...errors import ArgumentError
from . import arithmetic
from .arithmetic import operated
from .proofs import is_fixed
from .values import Traced, described, python_int, range_of, varies
from .writer import Writer


def bound(k: Writer, x: Any) -> Any:
    if not k.type_of(x).is_integer:
        raise ArgumentError(f"range takes integers, but got {described(x)}; use // or int()")
    found = arithmetic.converted(k, x, INT, True)
    return found if isinstance(x, Traced) else int(x)


@contextlib.contextmanager
def counted(k: Writer, name: str, start: Any, stop: Any, step: Any) -> Iterator[Traced]:
    first, last, stride = map(k.traced, (start, stop, step))
    (least, most), is_varying = range_of(INT), varies(start, stop, step)
    slowest, fastest = stride.type.low, stride.type.high
    if slowest <= 0 <= fastest:
        if slowest == fastest:
            raise ArgumentError("a range's step is not 0")
        k.check(stride.value != 0, stride.type.varies, "argument", "a range's step is 0")
    end = last.value
    if k.is_live is not None and is_varying:  # A surplus thread's bounds may be anything.
        end = k.select(k.is_live, end, first.value)
    first_low, first_high = first.type.low, first.type.high
    highest, lowest = last.type.high - 1, last.type.low + 1  # Counting up, and counting down.
    if slowest > 0:
        low, high = first_low, highest
    elif fastest < 0:
        low, high = lowest, first_high
    else:
        low, high = min(first_low, lowest), max(first_high, highest)
    is_regular = first_low == first_high and 0 < slowest == fastest
    if is_regular:
        high -= (high - low) % fastest
    kind = python_int(min(low, most), min(max(low, high), most), is_varying)
    ceiling, gap = (last, 1) if slowest > 0 else (first, 0)
    limit = {size: n - gap for size, n in ceiling.most.items() if slowest > 0 or fastest < 0}
    if is_regular and first_low == 0 and fastest > 1:  # A loop over tiles stops a whole tile short.
        limit |= {("last", size, n, fastest): 0 for size, n in limit.items() if is_fixed(size)}

    def traced(value: Value) -> Traced:
        k.prover.terms[value] = range, first, stride
        return Traced(value, kind, limit)

    counter = k.names.fresh(name)
    if slowest > 0 and highest + fastest <= most:
        header = Op.FOR, first.value, end, stride.value
    elif fastest < 0 and lowest + slowest >= least:
        header = Op.FOR_DOWN, first.value, end, k.traced(operated(k, op.NEGATIVE, step)).value
    else:  # The counter could wrap, or count either way, so the iterations are counted.
        with k.loop(0, iterations(k, first.value, end, stride.value)) as done:
            yield traced(first.value + k.cast(done, i32) * stride.value)
        return
    with k._module.nested(header[0], counter, *header[1:]):
        yield traced(k._module.local(counter, i32))


def iterations(k: Writer, start: Any, stop: Any, step: Any) -> Any:
    is_up = step > 0
    gap, size = (k.bitcast(k.select(is_up, x, 0 - x), u32) for x in (stop - start, step))
    has_any = (is_up & (start < stop)) | ((step < 0) & (start > stop))
    return k.select(has_any, (gap - 1) / k.binary("max", size, 1) + 1, 0)
