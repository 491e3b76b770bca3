"""The builder of one pass over a kernel, with what that pass finds out for the next.

A variable's type, or whether an array is written, may show only after the code that depends on it.
So a kernel is translated again until a pass finds nothing that it did not assume.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...compiler.codegen.builder import FIRST_WORKGROUP, KernelBuilder, word_names
from ...compiler.ir import Register, Value, bool_, i32, u32
from ...compiler.ir.nodes import Op
from ...compiler.wgsl.text import Text
from ...core.layout import DType
from ...core.promotion import BOOL, check_numeric
from ...errors import ArgumentError, LimitError
from ...plans.plan import Number
from ...plans.target import Target
from ..constants import Constants
from .names import Names
from .proofs import Prover
from .values import NumberType, Traced, described, is_number, python_int

#: Helpers are inlined, so a few lines can make any number of statements.
_MOST_STATEMENTS = 20_000
_WHILE = re.compile(r"loop \{\n *if !(.*) \{\n *break;\n *\}\n")


class Spot(NamedTuple):
    """A place in the user's Python."""

    text: Text
    offset: int


class Report(NamedTuple):
    """An `assert` or a `printf` of the WGSL, in Python's terms."""

    spot: Spot
    #: "index", "unsigned index", "assert", "limit", "argument" or "print".
    kind: str
    #: An array's name, a message, or what formats a line.
    detail: Any


class Mark(NamedTuple):
    """What a value stands for, in a kernel that is to be differentiated."""

    #: An element-wise Node; or "load", "store" or "add", which have an ArrayPart.
    step: Any
    operands: tuple[Value, ...]
    element: Any = None


class Findings:
    """What a pass finds. Flags stay set from pass to pass."""

    def __init__(self, earlier: "Findings | None" = None) -> None:
        self.flags: set[Hashable] = set(earlier.flags) if earlier else set()
        #: The type of each variable, as tuples and vectors of `NumberType`s.
        self.types: dict[tuple[Hashable, str], Any] = {}


class Writer(KernelBuilder):
    def __init__(
        self,
        target: Target,
        size: tuple[int, ...],
        floats: DType,
        checks: str,
        prover: Prover,
        assumed: Findings,
        spot: Spot,
    ) -> None:
        """`size` is the workgroup's shape, and `floats` holds Python's floats."""
        super().__init__([*size[::-1]], target.dialect)  # type: ignore[arg-type]
        del self._words[FIRST_WORKGROUP], self._module.uniforms[FIRST_WORKGROUP]
        self.target, self.size, self.floats, self.prover = target, size, floats, prover
        self.is_checked, self.is_debug = checks != "none", checks == "debug"
        self.assumed, self.found = assumed, Findings(assumed)
        self.constants, self.names, self._members = Constants(), Names(), Names()
        self.spot = spot
        #: The place of the text's start and of each comment; and each report, in their order.
        self.spots = [spot]
        self.reports: list[Report] = []
        #: What fills each member of the uniform.
        self.geometry: dict[str, tuple[Any, ...]] = {}
        self.numbers: dict[str, Number] = {}
        #: An error that counts only if this pass is the last.
        self.doubt: Exception | None = None
        #: Whether only some threads of a workgroup may be here.
        self.is_divergent = False
        #: Surplus threads of a kernel with barriers run too, but change nothing. None if all count.
        self.is_live: Value | None = None
        #: What `thread_id` and its kin give, and how many loops are open.
        self.ids: dict[str, Any] = {}
        self.loops = 0
        #: How many nodes of the syntax tree have been translated.
        self.progress = 0
        #: Only a kernel that is to be differentiated has these, and its graphs are abstract.
        self.marks: dict[Value, Mark] | None = {} if target.is_abstract else None
        #: The keys of the arguments' memory, and the workgroup memory of sums by its key.
        self.buffer_keys: list[Hashable] = []
        self.scratch: dict[Hashable, Any] = {}
        #: How often the code up to here writes each memory, by its key.
        self.written_so_far = Counter[Hashable]()
        #: Whether this thread has had a fault, and whether all of its workgroup have.
        self._failed: dict[bool, Register] = {}
        self._cache: dict[Hashable, tuple[Any, Any]] = {}

    def notes(self, flag: Hashable) -> bool:
        """Set a flag. Gives whether this pass was written knowing it."""
        self.found.flags.add(flag)
        return self.assumes(flag)

    def note_write(self, key: Hashable) -> None:
        self.notes(("written", key))
        self.written_so_far[key] += 1

    def assumes(self, flag: Hashable) -> bool:
        return flag in self.assumed.flags

    def once(self, key: Hashable, make: Any) -> Any:
        """`make()`, or what it gave earlier in a block that is still open."""
        block, found = self._cache.get(key, (None, None))
        if block not in self._module.blocks:
            self._cache[key] = self._module.blocks[-1], (found := make())
        return found

    def marked(self, value: Value, step: Any, *operands: Value, element: Any = None) -> Value:
        """The same value, perhaps as a new one that is known to be the result of a step."""
        if self.marks is None or all(x.type.kind not in "fc" for x in (value, *operands)):
            return value
        value = self._module.value(value.type, Op.LET, "", value)
        self.marks[value] = Mark(step, operands, element)
        return value

    def comment(self, spot: Spot) -> None:
        if len(self.spots) > _MOST_STATEMENTS:
            raise LimitError(
                f"{spot.text.where(spot.offset)}: with its functions written out, the kernel has "
                f"over {_MOST_STATEMENTS:,} statements; use loops in place of repeated calls"
            )
        place = spot.text.locate(spot.offset)
        self.spots.append(spot)
        self._module.statement(Op.COMMENT, f"{place.line}: {plain(place.text.strip()[:90])}")

    # Numbers

    def type_of(self, x: Any) -> NumberType:
        if isinstance(x, Traced):
            return x.type
        if not is_number(x):
            raise ArgumentError(f"this needs a number, but got {described(x)}")
        if isinstance(x, np.generic):
            check_numeric("a kernel", x.dtype)
            value = int(x) if x.dtype.kind in "biu" else 0
            return NumberType(x.dtype, False, False, value, value)
        if isinstance(x, int):
            return NumberType(BOOL, True, False, x, x) if type(x) is bool else python_int(x, x)
        kind = self.floats.char
        return NumberType(np.dtype(kind if isinstance(x, float) else kind.upper()), True)

    def traced(self, x: Any) -> Traced:
        return x if isinstance(x, Traced) else self.literal(x, self.type_of(x))

    def literal(self, x: Any, kind: NumberType) -> Traced:
        """A constant, converted as by an assignment to an array."""
        value = np.empty((), kind.dtype)
        try:
            with np.errstate(all="ignore"):
                value[()] = x
        except (OverflowError, ValueError):
            raise ArgumentError(f"{x} does not fit {kind.dtype}; use a wider type") from None
        own = int(value) if kind.is_integer else 0
        constant = self.codec(kind.dtype).constant(value.item())
        return Traced(constant, kind._replace(low=own, high=own, varies=False))

    def length(self, name: str, source: tuple[Any, ...]) -> Value:
        """An int32 of the uniform that the shapes of a launch decide."""
        self.geometry[member := self._members.fresh(name)] = source
        self._module.uniforms[member] = i32
        return Value(self, i32, Op.NAME, f"params.{member}")

    def number(self, name: str, position: int, kind: NumberType) -> Traced:
        """One of a launch's numbers."""
        member, codec = self._members.fresh(name), self.codec(kind.dtype)
        self.numbers[member] = Number(position, kind.dtype, kind.dtype.kind in "fc")
        if kind.dtype.itemsize != 4:
            return Traced(self.scalar(member, kind.dtype, False), kind)
        self._module.uniforms[member] = codec.type
        return Traced(Value(self, codec.type, Op.NAME, f"params.{member}"), kind)

    def word(self, name: str) -> Value:
        if name not in self._words:
            self._module.uniforms[name] = u32
            self._words[name] = Value(self, u32, Op.NAME, f"params.{name}")
        return self._words[name]

    def variable(self, name: str, first: Value | Any) -> Register:
        """It starts as a value, or as the zero of a type."""
        if not isinstance(first, Value):
            first = Value(self, self._module.use_type(first), Op.NAME, f"{first}()")
        self._module.statement(Op.DECLARE, name := self.names.fresh(name), first)
        return Register(self._module.local(name, first.type))

    # Effects

    @contextlib.contextmanager
    def acting(self, is_valid: Value | None = None) -> Iterator[None]:
        """For what other threads or the host can see."""
        condition = both(self.is_live, is_valid)
        with contextlib.nullcontext() if condition is None else self.when(condition):
            yield

    def watch_faults(self) -> None:
        """After a fault, values are arbitrary, and a `while` loop on them might never end."""
        for is_shared in (False, True):
            if self.assumes("while") and (
                self.assumes(("check", is_shared)) or self.is_live is not None
            ):
                is_surplus = self.is_live is not None and not is_shared
                first = ~self.is_live if is_surplus else bool_  # type: ignore[operator]
                self._failed[is_shared] = self.variable("has_failed", first)

    def leave_if_failed(self) -> None:
        self.notes("while")
        is_shared = self.assumes("barrier") and not self.is_divergent
        if is_shared in self._failed and (self.assumes(("check", is_shared)) or not is_shared):
            with self.when(self._failed[is_shared].value):
                self.break_()

    def check(self, holds: Value, varies: bool, kind: str, detail: str, *shown: Value) -> None:
        """Report a fault unless something holds."""
        if not self.is_checked and kind != "assert":
            return
        self.reports.append(Report(self.spot, kind, detail))
        condition = holds if self.is_live is None else holds | ~self.is_live
        self._module.statement(Op.PERFORM, "assert", condition, *shown)
        is_shared = not (varies or self.is_divergent) and self.assumes("barrier")
        for each in {False, is_shared}:
            if self.notes(("check", each)) and each in self._failed:
                self._failed[each].value |= ~holds

    def perform(self, function: str, *arguments: Value) -> None:
        self._module.statement(Op.PERFORM, function, *arguments)

    def leave(self) -> None:
        self._module.statement(Op.RETURN, "")

    def finish(self) -> tuple[str, list[tuple[Any, ...]]]:
        """The WGSL, and what fills each word of the uniform that comes before the numbers."""
        uniforms = self._module.uniforms
        last = [
            w
            for name, x in self.numbers.items()
            for w in word_names(name, max(x.dtype.itemsize // 4, 1))
        ]
        uniforms.update({name: uniforms.pop(name) for name in last})
        words = [self.geometry.get(name, ("zero",)) for name in uniforms if name not in last]
        return _WHILE.sub(r"while \1 {\n", self.wgsl()).replace("return ;", "return;"), words


def both(a: Value | None, b: Value | None) -> Value | None:
    return b if a is None else a if b is None else a & b


def plain(text: str) -> str:
    """Text that stays text in a comment or a string of WGSL."""
    return re.sub(r"[^ -~]|[{}\\]", "?", text)
