"""Translates a kernel for one combination of kinds of argument."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.ir import i32, u32
from ...core.promotion import BOOL, DOUBLE, FLOAT, INT, LONG
from ...errors import CompileError, LimitError
from ...plans.plan import Number
from ...plans.target import Target
from ...resident.sampler import Sampler
from .. import sources
from ..arguments import USUAL_LENGTH, ArrayKind, ConstantKind, NumberKind, TextureKind, TupleKind
from ..constants import Constants
from .memory import ArrayPart, PartAxis, times
from .proofs import Premise, Prover
from .statements import Statements
from .storage import BUFFER, Storage, fields_of, grain_of
from .textures import SamplerName, Texels
from .values import LONGEST_VECTOR, NumberType, Size, Traced, python_int
from .variables import next_assumptions
from .writer import Findings, Report, Spot, Writer

#: Each pass settles at least one more link in a chain of variables that feed each other.
_MOST_PASSES = 100


class TranslationRequest(NamedTuple):
    """What to translate. The sequences follow the arguments, with each tuple before its items."""

    function: Any
    target: Target
    workgroup: tuple[int, ...]
    #: Whether the threads were given as a shape, and whether no length of it is unusually large.
    is_shape: bool
    is_usual: bool
    checks: str
    names: Sequence[str]
    kinds: Sequence[Any]
    shapes: Sequence[tuple[int, ...]]
    #: Those of the launch, or None for a kernel that is to serve any.
    sizes: dict[Size, int] | None = None


class Translation(NamedTuple):
    text: str
    spots: list[Spot]
    reports: list[Report]
    constants: Constants
    #: The position of the argument of each binding, by its name, and those that may be written.
    bindings: dict[str, int]
    written: list[int]
    #: What fills the uniform.
    words: list[tuple[Any, ...]]
    numbers: tuple[Number, ...]
    #: The arguments for which threads may compete, in atomics and updates other than sums.
    contested: list[int]
    #: Whether what it writes depends on the order in which its threads reach an atomic.
    depends_on_order: bool
    #: It serves only arguments with these lengths, as `vector_length` gives them.
    pinned: dict[tuple[int, int], int]
    #: Nor does it serve a launch for which one of these fails.
    premises: set[Premise]


def vector_length(length: int) -> int:
    return length if length <= LONGEST_VECTOR else 0


def translate(request: TranslationRequest) -> Translation:
    return last_pass(request).translation()


def last_pass(request: TranslationRequest, flags: Iterable[Hashable] = ()) -> "Prologue":
    """Its writer holds the whole kernel. `flags` are assumed from the first pass on."""
    definition = sources.definition_of(request.function)
    spot, assumed = Spot(definition.text, definition.offset(definition.tree)), Findings()
    assumed.flags.update(flags)
    # A kernel that is to be differentiated goes on after it returns, as a called function does.
    path = ("kernel",) if request.target.is_abstract else ()
    dtypes = [kind.dtype for kind in request.kinds if isinstance(kind, ArrayKind)]
    is_wide = any(field.char in "dD" for dtype in dtypes for field, _ in fields_of(dtype))
    for _ in range(_MOST_PASSES):
        options = DOUBLE if is_wide else FLOAT, request.checks, Prover(request.sizes), assumed, spot
        k = Writer(request.target, request.workgroup, *options)
        entry = Prologue(k, request)
        try:
            Statements(k, request.function, path).run(entry.arguments())
        except CompileError as error:  # It may come of a type that this pass has corrected.
            k.doubt = k.doubt or error
            k.found.types = assumed.types | k.found.types
        except RecursionError:
            raise LimitError(
                f"{spot.text.where(spot.offset)}: the code nests too deeply; split it up"
            ) from None
        if (after := next_assumptions(assumed, k.found)) is None:
            if k.doubt is not None:
                k.doubt.progress = k.progress  # type: ignore[attr-defined]
                raise k.doubt.with_traceback(None)  # The message has the user's own calls.
            return entry
        assumed = after
    raise k.doubt or spot.text.error(
        "the variables' types never settle; annotate them", spot.offset
    )


class Prologue:
    """The start of the entry point: the thread's ids, and the arguments."""

    def __init__(self, k: Writer, request: TranslationRequest) -> None:
        self.k, self._request = k, request
        #: By the positions of the arguments.
        self.arrays: dict[int, ArrayPart] = {}
        self._bindings: dict[str, int] = {}
        self._storages: dict[int, Storage] = {}
        self._numbers = 0
        k.constants.read("code", lambda function=request.function: function.__code__)  # type: ignore[misc]
        most = USUAL_LENGTH if request.is_usual else (1 << 31) - 1
        rank, is_live = len(k.size), None
        ids: dict[str, list[Traced]] = {"thread_id": [], "local_id": [], "workgroup_id": []}
        for axis, width in enumerate(k.size):
            own = [each[rank - 1 - axis] for each in (k.global_id, k.local_id, k.workgroup_id)]
            is_inside = own[0] < k.cast(k.length(f"threads{axis}", ("threads", axis)), u32)
            is_live = is_inside if is_live is None else is_live & is_inside
            groups = -(-most // width)
            highs = min(groups * width, (1 << 31) - 1) - 1, width - 1, groups - 1
            sizes = {"thread_id": ("threads", axis), "workgroup_id": ("workgroups", axis)}
            k.prover.least |= dict.fromkeys(sizes.values(), 1)
            for name, value, high in zip(ids, own, highs, strict=True):
                kind = python_int(0, high, name != "workgroup_id")
                limit = {sizes[name]: -1} if name in sizes else {}
                ids[name].append(Traced(k.cast(value, i32), kind, limit))
        k.ids = {name: tuple(each) if request.is_shape else each[0] for name, each in ids.items()}
        assert is_live is not None
        if not k.assumes("barrier"):
            with k.when(~is_live):
                k.leave()
        elif not all(k.prover.grants([Premise(("surplus", n), -1, None)]) for n in range(rank)):
            k.is_live, is_live._label = is_live, k.names.fresh("is_live")
        else:  # A kernel that did not use its uniform would not take it as its first argument.
            k.variable("is_live", is_live)
        k.watch_faults()

    def arguments(self) -> dict[str, Any]:
        positions = iter(range(len(self._request.kinds)))
        return {self._request.names[at]: self._argument(at, positions) for at in positions}

    def _argument(self, position: int, later: Iterator[int]) -> Any:
        k, name, kind = self.k, self._request.names[position], self._request.kinds[position]
        match kind:
            case TupleKind(cls, count):
                return tuple.__new__(
                    cls, [self._argument(next(later), later) for _ in range(count)]
                )
            case ConstantKind(value):
                return value
            case NumberKind(cls):
                wanted = sources.annotations_of(self._request.function).get(name)
                is_wide = cls in (float, complex) and wanted is np.dtype(cls).type
                return self._number(name, wanted if is_wide else cls)
            case ArrayKind():
                return self.arrays.setdefault(position, self._array(position, name, kind))
            case TextureKind(format, dimension, rank):
                shape = tuple([self._length(position, axis, True) for axis in range(rank)])
                found: Any = Texels(k, position, name, format, dimension, shape)
            case _:
                assert kind is Sampler
                found = SamplerName(k, name)
        self._bindings[found.name] = position
        return found

    def _number(self, name: str, cls: Any) -> Traced:
        k, size = self.k, ("number", self._numbers)
        self._numbers += 1
        found = k.number(name, size[1], kind := _number_type(k, cls))
        if cls != 32:
            return found
        ends = Premise(size, -USUAL_LENGTH, None), Premise(None, -USUAL_LENGTH, size)
        k.prover.least[size], k.prover.exactly[found.value] = kind.low, size
        if k.assumes("may overflow") and all(k.prover.grants([each]) for each in ends):
            kind = python_int(-USUAL_LENGTH, USUAL_LENGTH)
        return Traced(found.value, kind, {size: 0})

    def _length(self, position: int, axis: int, is_usual: bool) -> Traced:
        k, size = self.k, ("shape", position, axis)
        kind = python_int(1, USUAL_LENGTH) if is_usual else python_int(0, (1 << 31) - 1)
        value = k.length(f"{self._request.names[position]}_shape{axis}", size)
        k.prover.least[size], k.prover.exactly[value] = kind.low, size
        return Traced(value, kind, {size: 0})

    def _array(self, position: int, name: str, kind: ArrayKind) -> ArrayPart:
        k, shape = self.k, self._request.shapes[position]
        if kind.owner == position:
            members = [
                x for x in self._request.kinds if isinstance(x, ArrayKind) and x.owner == position
            ]
            is_alike = all((x.dtype, x.grain) == (kind.dtype, kind.dtype.itemsize) for x in members)
            grain = math.gcd(*[math.gcd(x.grain, grain_of(x.dtype)) for x in members])
            storage = Storage(k, position, name, BUFFER, kind.dtype if is_alike else None, grain)
            self._storages[position], self._bindings[storage.name] = storage, position
            k.buffer_keys.append(position)
        storage, axes = self._storages[kind.owner], []
        stride: Any = kind.dtype.itemsize // storage.unit
        lengths = [
            length
            if k.assumes(("pinned", position, axis)) and vector_length(length)
            else self._length(position, axis, kind.has_usual_lengths)
            for axis, length in enumerate(shape)
        ]
        for axis, length in reversed([*enumerate(lengths)]):
            if not kind.is_plain:
                stride = k.length(f"{name}_stride{axis}", ("stride", position, axis, storage.unit))
            axes.append(PartAxis(length, stride, (("pinned", position, axis), shape[axis])))
            stride = times(stride, getattr(length, "value", length))
        start = 0 if kind.is_plain else k.length(f"{name}_start", ("start", position, storage.unit))
        is_split = kind.dtype == LONG and storage.memory.type.bits == 32
        if k.assumes("is for a Kernel") and is_split and kind.is_plain:
            # A `Kernel` would convert int64 to the words' type, which leaves half of them.
            is_whole = k.cast(storage.memory.length, i32) >= stride
            is_whole._label = k.names.fresh(f"{name}_is_viewed_as_uint32")
            k.check(is_whole, False, "assert", name)
        grain = math.gcd(4, kind.grain)
        return ArrayPart(
            name, storage, kind.dtype, tuple(axes[::-1]), start, grain, source=position
        )

    def translation(self) -> Translation:
        k, shapes = self.k, self._request.shapes
        text, words = k.finish()
        flags: Any = [flag for flag in k.found.flags if isinstance(flag, tuple)]
        return Translation(
            text,
            k.spots,
            k.reports,
            k.constants,
            self._bindings,
            sorted(flag[1] for flag in flags if flag[0] == "argument written"),
            words,
            tuple(k.numbers.values()),
            sorted(flag[1] for flag in flags if flag[0] == "argument contested"),
            "depends on order" in k.found.flags,
            {(f[1], f[2]): vector_length(shapes[f[1]][f[2]]) for f in flags if f[0] == "pinned"},
            k.prover.premises,
        )


def _number_type(k: Writer, cls: Any) -> NumberType:
    if cls in (float, complex):
        return k.type_of(cls())
    dtype = {32: INT, 64: LONG, bool: BOOL}.get(cls)
    return NumberType.whole(np.dtype(cls) if dtype is None else dtype, dtype is not None)
