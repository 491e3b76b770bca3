"""Turns a batch's commands into those of one submit, with the staging memory that they need."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from ..._interruptions import Action
from ...compiler.wgsl.status import HEADER_BYTES
from ...core.geometry import round_up
from ...memory.staging import NOTE, PAGE, Staging, put
from ...webgpu.buffers import Buffer, Stage
from ...webgpu.commands import Clear, Command, CopyBytes, Dispatch, TimedPass, command
from .metal_timeouts import PassCounter

#: Copying the status ends a compute pass. So the library's own kernels report to slots of another
#: buffer, their last dynamic binding, which is copied once for many launches.
SLOT_BYTES, SLOTS_BYTES = 256, NOTE

#: Uniform values live in one buffer, where those that repeat are found again.
CONSTANTS_BYTES = 256 << 10
LARGEST_CONSTANT = 4 << 10

#: It is given the status, or nothing if it asked for none or there is no news. It may be called
#: again if it was interrupted.
Watcher: TypeAlias = Callable[[bytes], None]

_NO_NEWS = bytes(HEADER_BYTES)
#: The key under which `Fixtures.offsets` has the bytes in use.
_USED = None


@command
class Write(Command):
    """A small upload, padded with zeros to a whole word."""

    target: Buffer
    offset: int
    data: bytes


@command
class Watch(Command):
    """When the batch is done, the watcher gets the first `size` bytes of the status. With None it
    gets the slot that the dispatch before this has to itself."""

    size: int | None
    watcher: Watcher


class Fixtures(NamedTuple):
    """What all submissions to a queue share."""

    staging: Staging
    constants: Buffer
    slots: Buffer
    alignment: int
    #: Where the submits so far have left each dispatch's values.
    offsets: dict[tuple[bytes, ...] | None, Any]
    status: Callable[[], Buffer]
    #: What has to go before each dispatch, if anything.
    fence: Command | None
    pass_counter: PassCounter | None


class Submission:
    """It changes nothing shared until `steps` are taken, so one that is interrupted, or overtaken
    by a signal handler's, can be dropped."""

    # Most submissions need none of these.
    _page: Stage | None = None
    _notes: Stage | None = None
    _slots: Stage | None = None
    _page_used = _notes_used = _slots_used = 0
    #: The dispatches' values that get a place, with the bytes in use; those of them that are still
    #: to be written, and before which command.
    _placed: dict[Any, Any] | None = None
    _values: bytes | bytearray = b""
    _values_due = 0
    #: How much it holds that `pacing` counts, and when it was submitted.
    work = start = 0.0

    def __init__(self, fixtures: Fixtures, commands: Sequence[Command]) -> None:
        self._fixtures, self._known = fixtures, fixtures.offsets
        #: What `Submitter.record` takes.
        self.commands: list[Command] = []
        self.offsets: list[tuple[int, ...]] = []
        #: Each is mapped again after the submit. `own` are then idle; the rest are a reader's.
        self.stages: list[Stage] = []
        self.own: list[Stage] = []
        self.watchers: list[tuple[Watcher, Stage | None, int, int]] = []
        self._translate(commands)

    def _translate(self, commands: Sequence[Command]) -> None:
        native, fence, known = self.commands, self._fixtures.fence, self._known
        for each in commands:
            if type(each) is Dispatch:
                if each.constants:
                    offsets = known.get(each.constants)
                    if offsets is None:
                        offsets, known = self._place(each.constants), self._known
                    self.offsets.append(offsets)
                if fence is not None and not (native and type(native[-1]) is TimedPass):
                    native.append(fence)
                native.append(each)
            elif type(each) is Write:
                native.append(self._upload(each.target, each.offset, each.data))
            elif type(each) is Watch:
                if each.size is None:
                    self._watch_slot(each.watcher)
                else:
                    self._watch(each.size, each.watcher)
            else:
                if type(each) is TimedPass and fence is not None:
                    native.append(fence)
                elif type(each) is CopyBytes:
                    self._note_stages(each.source, each.target)
                native.append(each)
        if self._placed is not None:
            self._write_values(self._placed[_USED])
        if self._slots is not None:
            self._copy_slots()
        if self._fixtures.pass_counter is not None:
            self._add_pass_counter(self._fixtures.pass_counter)

    def _add_pass_counter(self, pass_counter: PassCounter) -> None:
        commands, first, last = pass_counter.counted(self.commands)
        if first != last:
            self.commands = [self._upload(pass_counter.buffer, 0, first), *commands]
            self._watch(len(last), partial(pass_counter.check, last), pass_counter.buffer)
            self.watchers.insert(0, self.watchers.pop())  # The others would trust what they read.

    def _note_stages(self, source: Buffer, target: object) -> None:
        if isinstance(source, Stage):
            self.stages.append(source)
            self.own.append(source)
        elif isinstance(target, Stage) and target not in self.stages:
            self.stages.append(target)

    def _place(self, constants: tuple[bytes, ...]) -> Any:
        placed = self._placed
        if placed is None:
            placed = self._placed = {_USED: self._known.get(_USED, 0)}
            self._values = bytearray()
        elif constants in placed:
            return placed[constants]
        used = placed[_USED]
        if used + len(constants) * LARGEST_CONSTANT > CONSTANTS_BYTES:
            self._write_values(used)  # The commands so far run before their values are overwritten.
            self._known, self._values_due = {}, len(self.commands)
            placed, used = {}, 0
            self._placed = placed
        offsets: tuple[int, ...] = ()
        for value in constants:
            offsets += (used if value else 0,)
            size = len(value) + -len(value) % self._fixtures.alignment
            self._values += value.ljust(size, b"\0")
            used += size
        placed[constants], placed[_USED] = offsets, used
        return offsets

    def _write_values(self, end: int) -> None:
        if values := self._values:
            copy = self._upload(self._fixtures.constants, end - len(values), memoryview(values))
            self.commands.insert(self._values_due, copy)
            self._values = bytearray()

    def _take(self, size: int, upload: bool) -> Stage:
        stage = self._fixtures.staging.take(size, upload)
        self.stages.append(stage)
        self.own.append(stage)
        return stage

    def _upload(self, target: Buffer, offset: int, data: bytes | memoryview) -> Command:
        size = round_up(len(data), 4)
        if self._page is None or self._page_used + size > PAGE:
            self._page, self._page_used = self._take(PAGE, upload=True), 0
            self._memory = self._page.memory()
        start = self._page_used
        self._page_used += round_up(size, 16)
        put(self._memory, start, data)
        return CopyBytes(self._page, start, target, offset, size)

    def _watch(self, size: int, watcher: Watcher, source: Buffer | None = None) -> None:
        if not size:
            self.watchers.append((watcher, None, 0, 0))
            return
        if self._notes is None or self._notes_used + size > self._notes.size:
            self._notes, self._notes_used = self._take(max(size, NOTE), upload=False), 0
        start, status = self._notes_used, source or self._fixtures.status()
        self._notes_used += size
        self.watchers.append((watcher, self._notes, start, start + size))
        self.commands += CopyBytes(status, 0, self._notes, start, size), Clear(status, HEADER_BYTES)

    def _watch_slot(self, watcher: Watcher) -> None:
        dispatch = self.commands.pop()
        if self._slots_used == SLOTS_BYTES:
            self._copy_slots()
        if self._slots is None:
            self._slots = self._take(SLOTS_BYTES, upload=False)
        start = self._slots_used
        self._slots_used += SLOT_BYTES
        self.watchers.append((watcher, self._slots, start, start + SLOT_BYTES))
        self.commands.append(dispatch)
        self.offsets[-1] = (*self.offsets[-1][:-1], start)

    def _copy_slots(self) -> None:
        if self._slots is not None:
            slots, size = self._fixtures.slots, self._slots_used
            self.commands += CopyBytes(slots, 0, self._slots, 0, size), Clear(slots, size)
            self._slots, self._slots_used = None, 0

    def steps(self, submit: list[Action]) -> list[Action]:
        """All that goes with the submit itself."""
        steps, offsets = [], self._fixtures.offsets
        for stage in self.stages:
            if stage.upload:
                steps += stage.unmapping()
        steps += submit
        for stage in self.stages:
            steps += stage.mapping()
        if self._known is not offsets:
            steps.append(offsets.clear)
        if self._placed is not None:
            steps.append(partial(offsets.update, self._placed))
        return steps

    def report(self) -> None:
        """Tell the watchers, once the work is done and the stages are mapped."""
        memories = {notes: notes.memory() for notes in self.own if not notes.upload}
        while pending := self.watchers[:1]:
            watcher, notes, start, end = pending[0]
            status = _NO_NEWS if notes is None else memories[notes][start:end]
            watcher(b"" if status[:HEADER_BYTES] == _NO_NEWS else bytes(status))
            del self.watchers[:1]
