"""The tape, which notes each call that works on values that carry a gradient.

It follows memory, not arrays. So views cost nothing, and a write to a part of an array is one more
entry, whose backward step takes the cotangent of that part. It is told of the calls of all threads.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..core.layout import BYTE, Layout, dense_layout, part_dtype
from ..errors import ArgumentError, UnsupportedError
from ..memory.pool import Allocation
from ..ops.gradients.pullbacks import Derivation, derivation
from ..ops.gradients.reverse import NoRule
from ..resident.copying import clone, filled
from ..resident.deferral import make_call
from ..resident.rules import OUT, Rule, arguments_of, with_layouts
from ..resident.segments import PendingCall
from ..resident.view import View
from ..runtime.capture import current, tapes
from ..runtime.engine import Engine
from .cotangents import Cotangent, Place, Variable
from .saving import Keeper, MemoryKey, Redo, Saved

#: From the cotangents of an entry's outputs, those of its inputs.
Backward = Callable[[list[View]], Iterable[View | None]]


class TapeEntry(NamedTuple):
    #: Each with whether it replaced a part of a variable, whose older contents so get nothing.
    outputs: list[tuple[Place, bool]]
    inputs: list[Place]
    #: Or the error to raise if a cotangent reaches an output.
    backward: Backward | Exception


def carries_floats(layout: Layout) -> bool:
    return layout.dtype.kind in "fcV"


class GradientTape:
    def __init__(self) -> None:
        self._variables: dict[MemoryKey, Variable] = {}
        self._entries: list[TapeEntry] = []
        self.keeper = Keeper()
        #: Once it is closed, it only guards what it has saved.
        self.is_open = True
        self._recorder, self._thread = current.recorder, threading.current_thread()
        self._registration = weakref.ref(self, _unregister)
        tapes.append(self._registration)

    def close(self) -> None:
        self.is_open, self._variables = False, {}

    def discard(self) -> None:
        self.close()
        self._entries, self.keeper = [], Keeper()
        _unregister(self._registration)

    def is_own(self) -> bool:
        """Whether this thread has started it."""
        return self._thread is threading.current_thread()

    def unwatched(self, view: View) -> View:
        """A copy that carries a gradient only on the other tapes."""
        self._variables.pop(weakref.ref((copy := clone(view)).allocation), None)
        return copy

    def place_of(self, view: View) -> Place | None:
        """None unless the view carries a gradient."""
        variable = self._variables.get(weakref.ref(view.allocation))
        is_active = variable is not None and carries_floats(view.layout)
        return Place(variable, view.offset, view.layout) if is_active else None  # type: ignore[arg-type]

    def watch(self, view: View) -> Place:
        """Start to follow a view, which fills its memory or is all of it that varies."""
        memory = view.allocation
        variable = Variable(memory, part_dtype(view.layout.dtype))
        self._variables[weakref.ref(memory)] = variable
        return Place(variable, view.offset, view.layout)

    def append(
        self,
        outputs: Iterable[View],
        inputs: list[Place],
        backward: Backward | Exception,
        constants: Iterable[View] = (),
    ) -> None:
        """After a step that has written `outputs`, and `constants`, which carry no gradient."""
        for view in constants:
            if (key := weakref.ref(view.allocation)) in self._variables:
                if view.layout.nbytes == view.allocation.size:
                    del self._variables[key]
                else:
                    self.append([view], [], _nothing)
        places = []
        for view in outputs:
            variable = self._variables.get(weakref.ref(view.allocation))
            if variable is None or view.layout.nbytes == variable.size:
                places.append((self.watch(view), False))
            else:
                places.append((Place(variable, view.offset, view.layout), True))
        for variable, _, layout in (*inputs, *[place for place, _ in places]):
            own, wanted = layout.dtype, variable.dtype
            if own.kind == "V" or (wanted is not None and own != wanted != part_dtype(own)):
                backward = UnsupportedError(
                    f"there is no gradient through {wanted} values that are seen as {own}; "
                    "use astype, and one field of a structured array at a time"
                )
        if places:
            self._entries.append(TapeEntry(places, inputs, backward))

    # What the library tells it

    def is_beside(self, views: Iterable[View]) -> bool:
        """Whether a step is in another recording than this tape, and runs at another time."""
        if current.recorder is self._recorder:
            return False
        if any(map(self.place_of, views)):
            raise ArgumentError(
                "a differentiated function cannot be recorded in part; put the whole call of it "
                "inside record()"
            )
        return True

    def before_call(
        self, engine: Engine, rule: Rule, operands: Sequence[Any], numbers: Sequence[Any]
    ) -> Callable[[list[View]], None] | None:
        """Gives what is to be told the call's new results."""
        changed, keeper = rule.outcome.changed, self.keeper
        if not (self.is_open or changed):
            return None
        views = [View(x.result() if type(x) is PendingCall else x, *rest) for x, *rest in operands]
        if self.is_beside(views):
            return None
        places = [*map(self.place_of, views[: len(views) - rule.writes])]
        active = tuple([position for position, place in enumerate(places) if place])
        found = _derivation(engine, rule, numbers, active) if active else _CONSTANT
        error = found if isinstance(found, Exception) else None
        own = found if isinstance(found, Derivation) else _CONSTANT
        saved = [keeper.keep(views[n]) for n in own.saved if n < len(views)]
        logs = (
            keeper.note(_redo(engine, rule, numbers), views, changed) if keeper.checkpoints else []
        )
        for position in changed:
            keeper.before_write(views[position].allocation)
        if not (active or changed or logs):
            return None

        def finish(results: list[View]) -> None:
            keeper.made(logs, results)
            arrays, made = (
                views + results,
                (*changed, *range(len(views), len(views) + len(results))),
            )
            saved.extend([keeper.keep(arrays[n]) for n in own.saved if n >= len(views)])
            outputs = (
                [n for n in made if carries_floats(arrays[n].layout)] if error else own.outputs
            )
            inputs: Any = [places[n] for each in own.pullbacks for n in each.gives]
            kinds = [each for each in rule.key[1:] if type(each) is not Layout and each is not OUT]
            backward = error or functools.partial(_pull, engine, own, saved, kinds, numbers)
            constants = [arrays[n] for n in changed if n not in outputs]
            self.append([arrays[n] for n in outputs], inputs, backward, constants)

        return finish

    def before_upload(self, view: View) -> None:
        self.keeper.forget(view.allocation)
        self.append((), [], _nothing, [view])

    def before_launch(self, name: str, allocations: Sequence[Any], written: Sequence[Any]) -> None:
        """For commands that no rule describes."""
        keys = [weakref.ref(each) for each in allocations]
        if current.recorder is not self._recorder and self._variables.keys().isdisjoint(keys):
            return
        for each in written:
            self.keeper.forget(each)
        if not self._variables.keys().isdisjoint(keys):
            variables = [
                self._variables.setdefault(weakref.ref(x), Variable(x, None)) for x in written
            ]
            error = UnsupportedError(
                f"{name} has no gradient; give it one with custom_vjp, or pass it stop_gradient(x)"
            )
            outputs: Any = [(Place(each, 0, _ANYWHERE), True) for each in variables]
            self._entries.append(TapeEntry(outputs, [], error))

    def before_download(self, allocations: Sequence[Allocation]) -> None:
        if any(weakref.ref(each) in self._variables for each in allocations):
            raise ArgumentError(
                "a value that carries a gradient would lose it by leaving the device, through "
                "numpy(), item(), float(), NumPy, or a function that runs on the host; if that is "
                "meant, take stop_gradient(x) first"
            )

    # The backward pass

    def pull_back(
        self, seeds: Iterable[tuple[Place, View]], wanted: Sequence[Place], is_last: bool
    ) -> list[View | None]:
        """If it `is_last`, each entry goes once it is done, and with it what it has saved."""
        if current.recorder is not self._recorder:
            raise ArgumentError("a backward pass belongs in the same record() as its forward pass")
        cotangents: dict[Variable, Cotangent] = {}
        _add(cotangents, seeds)
        entries = self._entries if is_last else self._entries[:]
        while entries:
            _step(cotangents, *entries.pop())
        return [x.read(*place[1:]) if (x := cotangents.get(place[0])) else None for place in wanted]


def _add(cotangents: dict[Variable, Cotangent], parts: Iterable[tuple[Place, View | None]]) -> None:
    for (variable, offset, layout), value in parts:
        if value is not None:
            own = cotangents.get(variable) or cotangents.setdefault(variable, Cotangent(variable))
            if variable.dtype is not None:
                own.add(offset, layout, value)


def _step(
    cotangents: dict[Variable, Cotangent],
    outputs: list[tuple[Place, bool]],
    inputs: list[Place],
    backward: Backward | Exception,
) -> None:
    if cotangents.keys().isdisjoint([place.variable for place, _ in outputs]):
        return
    if isinstance(backward, Exception):
        raise backward.with_traceback(None)
    given = []
    for (variable, offset, layout), is_part in reversed(outputs):
        if (own := cotangents.get(variable)) is None or variable.dtype is None:
            given.append(filled(variable.engine, layout.shape, layout.dtype))
        elif is_part:
            given.append(own.take(offset, layout))
        else:
            given.append(cotangents.pop(variable).read(offset, layout))
    _add(cotangents, zip(inputs, backward(given[::-1]), strict=True))


def _pull(
    engine: Engine,
    found: Derivation,
    saved: list[Saved],
    kinds: list[Any],
    numbers: Sequence[Any],
    cotangents: list[View],
) -> list[View]:
    values, results = cotangents + [each.value() for each in saved], []
    for call, takes, _ in found.pullbacks:
        views = [values[n] for n in takes]
        if call is not None:
            key = (call, *[view.layout for view in views], *kinds)
            made = make_call(engine, key, [view.reference for view in views], numbers)
            views = made if type(made) is list else [made]
        results += views
    return results


_CONSTANT, _ANYWHERE = Derivation((), (), ()), dense_layout((), BYTE)


def _nothing(_: list[View]) -> tuple[()]:
    return ()


def _derivation(
    engine: Engine, rule: Rule, numbers: Sequence[Any], active: tuple[int, ...]
) -> Derivation | Exception:
    """Calls that differ only in their strides and offsets share one."""
    if (found := rule.derivations.get(active)) is None:
        key = rule.key
        shared = active, *[(x.shape, x.dtype) if type(x) is Layout else x for x in key]
        if (found := engine.rules.get(shared)) is None:
            layouts = [each for each in key if type(each) is Layout]
            arguments: Any = arguments_of(key, layouts, numbers)
            try:
                found = derivation(
                    engine.target, key[0], arguments, key[-1] if rule.writes else None, active
                )
            except NoRule:
                found = UnsupportedError(
                    f"{key[0][0].name} has no gradient; give it one with custom_vjp, or pass it "
                    "stop_gradient(x)"
                )
            engine.rules.keep(shared, found)
        rule.derivations = {**rule.derivations, active: found}
    return found


def _redo(engine: Engine, rule: Rule, numbers: Sequence[Any]) -> Redo:
    def redo(views: list[View]) -> list[View]:
        key = tuple(with_layouts(rule.key, [view.layout for view in views]))
        made = make_call(engine, key, [view.reference for view in views], numbers)
        return made if type(made) is list else [made]

    return redo


def _unregister(reference: Any) -> None:
    tapes[:] = [each for each in tapes if each is not reference]
