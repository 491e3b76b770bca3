"""The values that a backward pass will need. One is held as a view until its memory is about to be
written, and is copied only then. Inside a checkpoint it is not held, but computed again."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.layout import Layout, dense_layout
from ..memory.pool import Allocation
from ..resident.copying import clone, copy
from ..resident.view import View

#: It names an allocation without keeping it alive.
MemoryKey: TypeAlias = weakref.ref[Allocation]
#: Makes a call or a launch again on other views, and gives its new results.
Redo: TypeAlias = Callable[[list[View]], Sequence[View]]


class Saved:
    __slots__ = ("__weakref__", "checkpoint", "view")

    view: View | None
    checkpoint: "Checkpoint"

    def value(self) -> View:
        if self.view is None:
            self.checkpoint.replay()
        assert self.view is not None
        return self.view


class Keeper:
    """What one tape has saved."""

    def __init__(self) -> None:
        self._held: dict[MemoryKey, list[weakref.ref[Saved]]] = {}
        #: The open ones, from the outermost.
        self.checkpoints: list[Checkpoint] = []

    def keep(self, view: View, depth: int | None = None) -> Saved:
        """`depth` is how many of the open checkpoints may compute it again."""
        saved = Saved()
        for checkpoint in reversed(self.checkpoints[:depth]) if self.checkpoints else ():
            if checkpoint.takes(saved, view):
                return saved
        self.hold(saved, view)
        return saved

    def hold(self, saved: Saved, view: View) -> None:
        saved.view = view
        self._held.setdefault(weakref.ref(view.allocation), []).append(weakref.ref(saved))

    def allocations(self) -> list[Allocation]:
        return [each for key in [*self._held] if (each := key())]

    def before_write(self, allocation: Allocation) -> None:
        copies: dict[tuple[int, Layout], View] = {}
        for reference in self._held.pop(weakref.ref(allocation), ()):
            if (saved := reference()) and (view := saved.view):
                if (key := (view.offset, view.layout)) not in copies:
                    distinct = tuple([slice(None if stride else 1) for stride in view.strides])
                    copies[key] = clone(view.index(distinct)).broadcast(view.shape)
                saved.view = copies[key]

    def note(self, redo: Redo, views: Sequence[View], written: Sequence[int]) -> list[list[Any]]:
        """Before a call that writes some of its views: tell each open checkpoint. Gives the lists
        for `made` to fill."""
        # An inner one may ask an outer one for the old contents, so it has to come first.
        return [each.note(redo, views, written) for each in self.checkpoints[::-1]][::-1]

    def made(self, lists: list[list[Any]], results: Sequence[View]) -> None:
        for checkpoint, slots in zip(self.checkpoints, lists, strict=False):
            slots += [(checkpoint.new_slot(x.allocation), x.layout) for x in results]

    def forget(self, allocation: Allocation) -> None:
        """Before a write that cannot be repeated."""
        self.before_write(allocation)
        for checkpoint in self.checkpoints:
            checkpoint.slots.pop(weakref.ref(allocation), None)


class _LoggedStep(NamedTuple):
    #: With None, its operand is to be saved in `saved`.
    redo: Redo | None
    #: Each is a value from outside, or a slot with an offset and a layout.
    operands: list[Any]
    written: list[int]
    #: The slot and the layout of each.
    results: list[tuple[int, Layout]]
    saved: Callable[[], Saved | None] = lambda: None


class Checkpoint:
    """It logs the calls, and repeats those, not the Python that made them. So closures, random
    draws and side effects need no care."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._depth = keeper, len(keeper.checkpoints)
        self._log: list[_LoggedStep] = []
        #: A number for each allocation whose contents the log can make.
        self.slots: dict[MemoryKey, int] = {}
        self._count = 0

    def new_slot(self, allocation: Allocation) -> int:
        self._count += 1
        self.slots[weakref.ref(allocation)] = self._count
        return self._count

    def _operand(self, view: View) -> Any:
        slot = self.slots.get(weakref.ref(view.allocation))
        return (slot, view.offset, view.layout) if slot else self._keeper.keep(view, self._depth)

    def takes(self, saved: Saved, view: View) -> bool:
        if weakref.ref(view.allocation) not in self.slots:
            return False
        saved.view, saved.checkpoint = None, self
        self._log.append(_LoggedStep(None, [self._operand(view)], [], [], weakref.ref(saved)))
        return True

    def note(self, redo: Redo, views: Sequence[View], written: Sequence[int]) -> list[Any]:
        for view in map(views.__getitem__, written):
            memory = view.allocation
            if weakref.ref(memory) not in self.slots:  # The replay writes a copy of it.
                flat = dense_layout((memory.size // view.dtype.itemsize,), view.dtype)
                given = self._operand(View(memory, 0, flat))
                self._log.append(_LoggedStep(_copied, [given], [], [(self.new_slot(memory), flat)]))
        operands = [*map(self._operand, views)]
        self._log.append(_LoggedStep(redo, operands, [operands[n][0] for n in written], []))
        return self._log[-1].results

    def replay(self) -> None:
        """Fill all that it was asked to save. Each slot goes after its last use, so that the
        calls fuse as they did at first."""
        live: set[int] = set()
        steps = []
        for step in reversed(self._log):
            made = [slot for slot, _ in step.results]
            if step.saved() or not live.isdisjoint(step.written + made):
                used = {each[0] for each in step.operands if type(each) is tuple}
                steps.append((step, {*used, *made} - live))
                live |= used
        memory: dict[int, Allocation] = {}
        for step, ended in reversed(steps):
            views = [
                View(memory[x[0]], *x[1:]) if type(x) is tuple else x.value() for x in step.operands
            ]
            if step.redo is not None:
                pairs = zip(step.results, step.redo(views), strict=True)
                memory |= {slot: _laid_out(x, layout).allocation for (slot, layout), x in pairs}
                del pairs
            elif saved := step.saved():
                self._keeper.hold(saved, views[0])
            del views
            for slot in ended:
                del memory[slot]
        self._log = []


def _laid_out(result: View, layout: Layout) -> View:
    """A result's order in memory follows its operands', which may since have been copied."""
    if result.strides == layout.strides:
        return result
    copy(moved := View(result.engine.allocate(layout.nbytes), 0, layout), result)
    return moved


def _copied(views: list[View]) -> list[View]:
    return [clone(views[0])]
