"""The tape, which notes each call that works on values that carry a gradient.

It follows memory, not arrays. So views cost nothing, and a write to a part of an array is one more
entry, whose backward step takes the cotangent of that part. It is told of the calls of all threads.
"""

import functools
import math
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

from ..core.layout import BYTE, Layout, dense_layout, part_dtype
from ..errors import ArgumentError, UnsupportedError
from ..memory.pool import Allocation
from ..ops.gradients.pullbacks import Derivation
from ..ops.gradients.reverse import NoRule
from ..resident.copying import clone
from ..resident.deferral import make_call
from ..resident.rules import OUT, Rule, arguments_of, with_layouts
from ..resident.segments import PendingCall, Reference
from ..resident.view import View
from ..runtime.capture import current, recorder, tapes
from ..runtime.engine import Engine
from .cotangents import Cotangent, TapePlace, TapeVariable
from .saving import Keeper, Redo, Saved

#: From the cotangents of an entry's outputs, those of its inputs. None stands for zeros.
Backward = Callable[[list[Any]], Iterable[View | None]]
#: An entry's outputs, its inputs, and its backward step or the error to raise if a cotangent
#: reaches it. Each output says whether it overwrote only a part of a variable, in which case the
#: older contents of that part get no gradient.
TapeEntry: TypeAlias = tuple[list[tuple[TapePlace, bool]], list[TapePlace], Backward | Exception]


def carries_floats(layout: Layout) -> bool:
    return layout.dtype.kind in "fcV"


class GradientTape:
    def __init__(self) -> None:
        #: By weak references to allocations.
        self._variables: dict[Any, TapeVariable] = {}
        self._entries: list[TapeEntry] = []
        self.keeper = Keeper()
        #: Once it is closed, it only guards what it has saved.
        self.is_open = True
        self._recorder, self._thread = recorder(), threading.current_thread()
        self._registration = weakref.ref(self, _unregister)
        tapes.append(self._registration)

    def close(self) -> None:
        self.is_open, self._variables = False, {}

    def discard(self) -> None:
        self.close()
        self._entries, self.keeper = [], Keeper()
        _unregister(self._registration)

    def is_own(self) -> bool:
        """Whether it is open, and this thread has started it."""
        return self.is_open and self._thread is threading.current_thread()

    def unwatched(self, view: View) -> View:
        """A copy that carries a gradient only on the other tapes."""
        self._variables.pop(weakref.ref((copy := clone(view)).allocation), None)
        return copy

    def follows(self, view: View) -> bool:
        """Whether any of its memory carries a gradient, whatever dtype this sees it as."""
        return weakref.ref(view.allocation) in self._variables

    def place_of(self, view: View) -> TapePlace | None:
        """None unless the view carries a gradient."""
        variable = self._variables.get(weakref.ref(view.allocation))
        return (
            (variable, view.offset, view.layout)
            if variable and carries_floats(view.layout)
            else None
        )

    def watch(self, view: View) -> TapePlace:
        """Start to follow a view, which fills its memory or is all of it that varies."""
        memory = view.allocation
        variable = TapeVariable(memory.engine, memory.size, part_dtype(view.layout.dtype))
        self._variables[weakref.ref(memory)] = variable
        return variable, view.offset, view.layout

    def append(
        self,
        outputs: Iterable[View],
        inputs: list[TapePlace],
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
                places.append(((variable, view.offset, view.layout), True))
            if backward is not _nothing:  # An integer field of a record may be set freely.
                backward = _mismatch(*places[-1][0]) or backward
        for variable, offset, layout in inputs:
            if layout.dtype is not variable.dtype or not layout.is_aligned:
                backward = _mismatch(variable, offset, layout) or backward
        if places:
            self._entries.append((places, inputs, backward))

    # What the library tells it

    def is_beside(self, views: Iterable[View]) -> bool:
        """Whether a step is in another recording than this tape, and runs at another time."""
        if recorder() is self._recorder:
            return False
        if any(map(self.place_of, views)):
            raise ArgumentError(
                "a differentiated function cannot be recorded in part; put the whole call of it "
                "inside record()"
            )
        return True

    def before_call(
        self, engine: Engine, rule: Rule, operands: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, ...] | None:
        """Gives what `after_call` is to be told. Whole programs are bound by what these two cost
        the host, so a view is made only where one is needed."""
        changed, keeper, variables = rule.outcome.changed, self.keeper, self._variables
        if not (self.is_open or changed):
            return None
        if current.recorder is not self._recorder and self.is_beside(map(_view_of, operands)):
            return None
        places: dict[int, TapePlace] = {}
        for n, (source, offset, layout) in enumerate(operands[:-1] if rule.writes else operands):
            variable = variables.get(source.result if type(source) is PendingCall else _key(source))
            if variable and layout.dtype.kind in "fcV":
                places[n] = variable, offset, layout
        if not (places or changed or keeper.checkpoints):
            return None
        own, saved, logs = None, [], []
        if places:
            own = rule.derivations.get(active := (*places,)) or _derived(
                engine, rule, numbers, active
            )
            if type(own) is Derivation and own.saved:
                saved = [keeper.keep(_view_of(operands[n])) for n in own.saved if n < len(operands)]
        if keeper.checkpoints:
            logs = keeper.note(_redo(engine, rule, numbers), [*map(_view_of, operands)], changed)
        written = {n: _view_of(operands[n]) for n in changed} if changed else {}
        for view in written.values():
            keeper.before_write(view.allocation)
        return rule, numbers, len(operands), places, own, saved, written, logs

    def after_call(self, results: list[View], rule: Rule, numbers: Any, *note: Any) -> None:
        first, places, own, saved, made, logs = note
        if logs:
            self.keeper.made(logs, results)
        made.update(enumerate(results, first))
        if type(own) is Derivation:
            if len(saved) < len(own.saved):
                saved += [self.keeper.keep(made[n]) for n in own.saved[len(saved) :]]
            outputs, inputs = [*map(made.pop, own.outputs)], [*map(places.get, own.inputs)]
            own = functools.partial(_pull, own, rule.key, saved, numbers)
        else:
            floats = [n for n, view in made.items() if own and carries_floats(view.layout)]
            outputs, inputs = [*map(made.pop, floats)], []
        self.append(outputs, inputs, own, made.values())

    def before_upload(self, view: View) -> None:
        self.keeper.forget(view.allocation)
        self.append((), [], _nothing, [view])

    def before_launch(self, name: str, allocations: Sequence[Any], written: Sequence[Any]) -> None:
        """For commands that no rule describes."""
        keys = [weakref.ref(each) for each in allocations]
        if recorder() is not self._recorder and self._variables.keys().isdisjoint(keys):
            return
        for each in written:
            self.keeper.forget(each)
        if not self._variables.keys().isdisjoint(keys):
            variables = [self._variables.setdefault(weakref.ref(x), _spoiled(x)) for x in written]
            error = UnsupportedError(
                f"{name} has no gradient; give it one with custom_vjp, or pass it stop_gradient(x)"
            )
            self._entries.append(([((each, 0, _ANYWHERE), True) for each in variables], [], error))

    def before_replay(self, written: Collection[Any]) -> None:
        """A recording knows the buffers of its results, and not their allocations."""
        if self.is_own():
            raise ArgumentError(
                "a replay has no gradient; call the recorded code itself, or replay it outside of "
                "the differentiated function"
            )
        if recorder() not in (None, self._recorder):
            return  # Nothing is written until that recording is replayed.
        for each in self.keeper.allocations():
            if each.step is None and each.buffer in written:
                self.keeper.before_write(each)

    def before_download(self, allocations: Sequence[Allocation]) -> None:
        if any(weakref.ref(each) in self._variables for each in allocations):
            raise ArgumentError(
                "a value that carries a gradient would lose it by leaving the device, through "
                "numpy(), item(), float(), NumPy, or a function that runs on the host; if that is "
                "meant, take stop_gradient(x) first. To make one array of several, use stack"
            )

    # The backward pass

    def pull_back(
        self, seeds: Iterable[tuple[TapePlace, View]], wanted: Sequence[TapePlace], is_last: bool
    ) -> list[View | None]:
        """If it `is_last`, each entry goes once it is done, and with it what it has saved."""
        if recorder() is not self._recorder:
            raise ArgumentError("a backward pass belongs in the same record() as its forward pass")
        cotangents: dict[TapeVariable, Cotangent] = {}
        _add(cotangents, seeds)
        entries = self._entries if is_last else self._entries[:]
        while entries:
            _step(cotangents, *entries.pop())
        return [x.read(*place[1:]) if (x := cotangents.get(place[0])) else None for place in wanted]


def _view_of(operand: Reference) -> View:
    source, offset, layout = operand
    return View(source.result() if type(source) is PendingCall else source, offset, layout)


def _spoiled(memory: Any) -> TapeVariable:
    return TapeVariable(getattr(memory, "engine", None), getattr(memory, "size", 0), None)


def _mismatch(variable: TapeVariable, offset: int, layout: Layout) -> Exception | None:
    own, wanted = layout.dtype, variable.dtype
    if not layout.is_aligned and math.gcd(offset, *layout.strides) % part_dtype(own).itemsize:
        return UnsupportedError(
            "there is no gradient through values that lie at no multiple of their size, as the "
            "fields of packed records do; make the dtype with align=True"
        )
    if own.kind != "V" and (wanted is None or own is wanted or wanted == part_dtype(own)):
        return None
    return _no_gradient(wanted, own)


def _no_gradient(wanted: Any, own: Any) -> Exception:
    seen = "" if own == wanted else f" that are seen as {own}"
    return UnsupportedError(
        f"there is no gradient through {wanted} values{seen}; keep them in a float dtype of "
        "NumPy's own, and take one field of a structured array at a time"
    )


def _add(
    cotangents: dict[TapeVariable, Cotangent], parts: Iterable[tuple[TapePlace, View | None]]
) -> None:
    for (variable, offset, layout), value in parts:
        if value is not None:
            if (own := cotangents.get(variable)) is None:
                cotangents[variable] = own = Cotangent(variable)
            if variable.dtype is not None:
                own.add(offset, layout, value)


def _step(
    cotangents: dict[TapeVariable, Cotangent],
    outputs: list[tuple[TapePlace, bool]],
    inputs: list[TapePlace],
    backward: Backward | Exception,
) -> None:
    given: list[View | None] = []
    for (variable, offset, layout), is_part in reversed(outputs):
        if (own := cotangents.get(variable)) is not None and isinstance(backward, Exception):
            raise backward.with_traceback(None)
        if own is None or variable.dtype is None:
            given.append(None)
        elif is_part:
            given.append(own.take(offset, layout))
        else:
            given.append(cotangents.pop(variable).read(offset, layout))
    if any(given):
        _add(cotangents, zip(inputs, backward(given[::-1]), strict=False))  # type: ignore[operator]


def _pull(
    found: Derivation, key: Any, saved: list[Saved], numbers: Sequence[Any], values: list[Any]
) -> list[View | None]:
    """`values` starts as the cotangents."""
    absent = () if all(values) else tuple([n for n, g in enumerate(values) if g is None])
    values += map(Saved.value, saved)
    kinds = [x for x in key[1:] if type(x) is not Layout and x is not OUT] if numbers else ()
    results: list[View | None] = [None] * len(found.inputs)
    for call, takes, gives in found.pullbacks(absent):
        if call is None:
            results[gives[0]] = values[takes[0]]
            continue
        own, operands = [call], []
        for view in map(values.__getitem__, takes):
            own.append(layout := view.layout)
            operands.append(((memory := view.allocation).step or memory, view.offset, layout))
        made = make_call(memory.engine, (*own, *kinds), operands, numbers)
        for position, view in zip(gives, made if type(made) is list else [made], strict=False):
            results[position] = view
    return results


_ANYWHERE, _key = dense_layout((), BYTE), weakref.ref


def _nothing(_: list[View]) -> tuple[()]:
    return ()


def _derived(
    engine: Engine, rule: Rule, numbers: Sequence[Any], active: tuple[int, ...]
) -> Derivation | Exception:
    """Calls that differ only in their strides and offsets share one."""
    key = rule.key
    for layout in map([x for x in key if type(x) is Layout].__getitem__, active):
        if layout.dtype.kind == "V":
            return _no_gradient(layout.dtype, layout.dtype)
    shared = active, *[(x.shape, x.dtype) if type(x) is Layout else x for x in key]
    if (found := engine.rules.get(shared)) is None:
        arguments: Any = arguments_of(key, [x for x in key if type(x) is Layout], numbers)
        out = key[-1] if rule.writes else None
        try:
            found = Derivation(engine.target, key[0], arguments, out, active)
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
