"""Puts a launch of a Python kernel on the tapes, with the launch that is its backward pass."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...arrays.array import Array, wrap
from ...core.geometry import power_of_two
from ...core.layout import BYTE, Layout, Strided, dense_layout, layout_of, part_dtype
from ...errors import ArgumentError, UnsupportedError
from ...gradients.saving import Saved
from ...gradients.tape import GradientTape, carries_floats
from ...resident.copying import clone
from ...resident.view import View
from ...runtime.capture import current, living_tapes
from ...runtime.device import device_of
from ...runtime.engine import Ticket
from ..arguments import ArrayKind, array_kind
from ..launching import KernelCall, PlacedKernel, TranslatedKernel, suited
from .accumulators import accumulated, accumulator_dtype, new_accumulator
from .backward_kernel import BackwardNeeds, translate_backward

#: The most numbers that the copies of an accumulator have together, and the most copies.
_MOST_NUMBERS, _MOST_COPIES = 1 << 21, 1 << 12


class _Bundle(NamedTuple):
    """Arguments that the backward kernel finds in one piece of dense memory."""

    layout: Layout
    #: By position: where each lies in that.
    members: dict[int, Strided]
    is_written: bool
    #: Whether it is made of floats that can have an accumulator.
    is_smooth: bool


def _bundles(views: dict[int, View], made: TranslatedKernel) -> list[tuple[View, _Bundle]]:
    """What may overlap an argument that is written stays with that, as it must see the writes."""
    written, contested = made.translation.written, made.translation.contested
    groups: list[dict[int, View]] = []
    for position, view in views.items():
        own = {position: view}
        for group in [*groups]:
            if any(
                view.identity == other.identity
                or ((position in written or n in written) and _spans_meet(view, other))
                for n, other in group.items()
            ):
                groups.remove(group)
                own = group | own
        groups.append(dict(sorted(own.items())))
    found = []
    for group in groups:
        whole, members = _joined(group)
        is_smooth = whole.dtype.kind in "fc" and group.keys().isdisjoint(contested)
        layout, is_written = dense_layout(whole.shape, whole.dtype), bool(group.keys() & written)
        found.append((whole, _Bundle(layout, members, is_written, is_smooth)))
    return found


def _spans_meet(a: View, b: View) -> bool:
    (start, stop), (low, high) = (
        (x.offset + x.layout.low, x.offset + x.layout.high) for x in (a, b)
    )
    return a.allocation is b.allocation and start < high and low < stop and bool(a.size and b.size)


def _joined(group: dict[int, View]) -> tuple[View, dict[int, Strided]]:
    """One view of them all, and each as a part of a dense copy of that."""
    first, *others = views = [*group.values()]
    if all(x.identity == first.identity for x in others):
        dense = Strided(None, 0, dense_layout(first.shape, first.dtype))
        return first.retyped(View), dict.fromkeys(group, dense)
    low = min(x.offset + x.layout.low for x in views)
    size = max(x.offset + x.layout.high for x in views) - low
    floats = [x for x in views if carries_floats(x.layout)]
    dtype = part_dtype(floats[0].dtype) if floats else BYTE
    is_regular = dtype.kind == "f" and not math.gcd(low, size) % dtype.itemsize
    is_regular &= all(part_dtype(x.dtype) == dtype and x.layout.is_aligned for x in floats)
    is_regular &= not any(x.overlaps(y) for x in floats for y in views if y.dtype.kind in "biu")
    dtype = dtype if is_regular else BYTE
    members = {
        n: Strided(None, at := x.offset - low, layout_of(x.shape, x.strides, x.dtype, at))
        for n, x in group.items()
    }
    layout = layout_of((size // dtype.itemsize,), (dtype.itemsize,), dtype, low)
    return View(first.allocation, low, layout), members


def launch_on_tapes(
    call: KernelCall, bound: PlacedKernel, values: list[Any], again: Callable[..., Any]
) -> Ticket | None:
    """`again` launches the same threads on other values."""
    made = bound.made
    views = {n: x._view for n, x in enumerate(values) if isinstance(x, Array)}
    bundles, written = _bundles(views, made), made.translation.written
    constants = [None if n in views else x for n, x in enumerate(values)]

    def redo(others: list[View]) -> list[View]:
        if not made.are_current():
            raise ArgumentError(
                f"{made.kernel.name} is in a checkpoint, and a global or a closure that it uses "
                "has changed since; pass that value as an argument"
            )
        own = dict(zip(positions, map(wrap, others), strict=True))
        again([own.get(n, x) for n, x in enumerate(constants)])
        return []

    positions, entries = [*views], []
    for tape in living_tapes():
        if tape.is_beside(views.values()):
            continue
        entries.append(_entry(tape, call, made, views, bundles))
        keeper, is_repeatable = tape.keeper, not made.translation.depends_on_order
        if is_repeatable:
            keeper.note(redo, [*views.values()], [*map(positions.index, written)])
        for position in written:
            (keeper.before_write if is_repeatable else keeper.forget)(views[position].allocation)
    current.is_on_tape = True
    try:
        ticket = bound.launch(values, call.numbers)
    finally:
        current.is_on_tape = False
    for append in itertools.chain(*entries):
        append()
    return ticket


def _entry(
    tape: GradientTape,
    call: KernelCall,
    made: TranslatedKernel,
    views: dict[int, View],
    bundles: list[tuple[View, _Bundle]],
) -> list[Callable[[], None]]:
    """What is to tell a tape of the launch, once that is queued."""
    active = [any(tape.place_of(views[n]) for n in each.members) for _, each in bundles]
    written = [views[n] for n in made.translation.written]
    integers = [x for x in written if not carries_floats(x.layout)]
    # Unlike a field of records, these are the bits of floats, and nothing tells which are written.
    bits = [x for x in integers if x.contiguous and x.size > 1 and tape.follows(x)]
    integers = [x for x in integers if x not in bits]
    error = UnsupportedError(
        f"{made.kernel.name} has no gradient through an array that is structured, is seen as two "
        "dtypes, or is the target of a shared update or an atomic other than a sum; pass fields "
        "one at a time, write a[i] = a[i] * v where no threads share an element, or give it a "
        "gradient with custom_vjp"
    )
    if not any(active):
        return [functools.partial(tape.append, bits, [], error, integers)]
    smooth = [n for n, (_, x) in enumerate(bundles) if x.is_smooth and (active[n] or x.is_written)]
    rough = [(x, is_active) for (_, x), is_active in zip(bundles, active, strict=True)]
    rough = [(x, is_active) for x, is_active in rough if not x.is_smooth]
    backward: Any = error
    if not any(is_active for _, is_active in rough):
        backward = _BackwardLaunch.of(call, made, [x for _, x in bundles], smooth)
    if not isinstance(backward, Exception):
        needed = [n for n, (_, x) in enumerate(bundles) if min(x.members) in backward.needs.read]
        saved = {n: tape.keeper.keep(bundles[n][0]) for n in needed}
        backward = functools.partial(backward.run, saved, [n for n in smooth if active[n]])
    outputs = [bundles[n][0] for n in smooth if bundles[n][1].is_written]
    inputs: Any = [tape.place_of(bundles[n][0]) for n in smooth if active[n]]
    lost = [views[n] for x, _ in rough for n in x.members if n in made.translation.written]
    lost = bits + [x for x in lost if carries_floats(x.layout)]
    return [
        functools.partial(tape.append, outputs, inputs, backward, integers),
        functools.partial(tape.append, lost, [], error),
    ]


class _BackwardLaunch(NamedTuple):
    call: KernelCall
    made: TranslatedKernel
    needs: BackwardNeeds
    bundles: list[_Bundle]
    #: The bundles that have accumulators, which follow the arguments.
    smooth: list[int]

    @classmethod
    def of(
        cls, call: KernelCall, forward: TranslatedKernel, bundles: list[_Bundle], smooth: list[int]
    ) -> "_BackwardLaunch | UnsupportedError":
        """It is translated now, while the function's globals are those of the forward launch."""
        request, engine = call.request, forward.kernel.engine
        kinds, names = [*request.kinds], [*request.names]
        for each in bundles:
            for position, member in each.members.items():
                kinds[position] = array_kind(member, min(each.members))
        sums = {min(bundles[n].members): len(kinds) + at for at, n in enumerate(smooth)}
        for n, (owner, position) in zip(smooth, sums.items(), strict=True):
            dtype = accumulator_dtype(bundles[n].layout.dtype)
            kinds.append(ArrayKind(dtype, 3, position, True, dtype.itemsize, False))
            names.append(f"{names[owner]} gradient")
        shapes = [*request.shapes, *[(0, 0, 0)] * len(sums)]
        call = call._replace(request=request._replace(names=names, kinds=kinds, shapes=shapes))
        key = *[x for x in kinds if isinstance(x, ArrayKind)], *sums
        alike = forward.backward.setdefault(key, [])

        def translated(own: Any) -> TranslatedKernel:
            translation, needs = translate_backward(own, sums)
            name = f"gradient of {forward.kernel.name}"
            made = TranslatedKernel(engine, name, translation, len(call.threads), own.checks)
            made.needs = needs
            return made

        if not isinstance(alike, UnsupportedError):
            try:
                made = suited(alike, call, translated)
                return cls(call, made, made.needs, bundles, smooth)
            except UnsupportedError as error:
                forward.backward[key] = alike = error.with_traceback(None)
        return alike

    def _copies(self, bundle: _Bundle) -> int:
        size, threads = max(bundle.layout.size, 1), math.prod(self.call.threads)
        is_popular = min(bundle.members) in self.needs.popular
        readers = 0 if bundle.is_written else threads if is_popular else threads // size
        return power_of_two(max(min(readers // 8, _MOST_NUMBERS // size, _MOST_COPIES), 1))

    def run(self, saved: dict[int, Saved], inputs: list[int], cotangents: list[Any]) -> list[View]:
        engine, given = self.made.kernel.engine, iter(cotangents)
        sums = {
            n: new_accumulator(
                (each := self.bundles[n]).layout,
                next(given) if each.is_written else None,
                self._copies(each),
                device_of(engine),
            )
            for n in self.smooth
        }
        values: list[Any] = [*[None] * (len(self.call.request.kinds) - len(sums)), *sums.values()]
        olds = {n: each.value() for n, each in saved.items()}
        for n, each in enumerate(self.bundles):
            old = olds.get(n, values[-1]._view)  # One that is not needed is not bound.
            is_spoiled = min(each.members) in self.needs.rewritten
            is_apt = n not in olds or (old.contiguous and not old.offset and not is_spoiled)
            memory = (old if is_apt else clone(old)).allocation
            for position, member in each.members.items():
                values[position] = wrap(View(memory, member.offset, member.layout))
        shapes = [x.shape if x is not None else () for x in values]
        call = self.call._replace(request=self.call.request._replace(shapes=shapes))
        PlacedKernel(self.made, call, values).launch(values, call.numbers)
        found = [accumulated(sums[n], self.bundles[n].layout) for n in inputs]
        _refuse_second_order(
            self.made.kernel.name, [*filter(None, cotangents), *olds.values()], found
        )
        return found


def _refuse_second_order(name: str, given: Sequence[View], found: list[View]) -> None:
    for tape in living_tapes():
        if any(map(tape.place_of, given)):
            problem = f"the {name} has no gradient; write it as a kernel, and use custom_vjp"
            tape.append(found, [], UnsupportedError(problem))
