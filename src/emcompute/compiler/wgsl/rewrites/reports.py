"""Makes a kernel report through the status buffer: printf, assert and the debug checks.

A thread keeps its first fault in private memory, and writes it to the buffer when it ends.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from .. import status
from ..editor import Located
from ..formats import FormatError, PrintFormat
from ..tree import LOOPS, Expr
from ..types import SCALARS, ArrayType, PointerType, ScalarType, VectorType, concrete, scalar_of
from .bounds import indexed
from .edits import around_index, as_written, components
from .rewriter import Rewriter

_FAULT = """var<private> $fault: vec3<u32>;
var<private> $is_stopped: bool;
fn $fail(site: u32, index: u32, count: u32) {
    if $fault.x == 0u && !$is_stopped { $fault = vec3<u32>(site, index, count); }
}"""
# A thread writes a record only if its number is lower than all before it, so few threads do.
_HAND_IN = f"""fn $hand_in(thread: vec3<u32>, number: u32) {{
    if $fault.x == 0u {{ return; }}
    if atomicMax(&$status[{status.LOWEST}], ~number) > ~number {{ return; }}
    let slot = atomicAdd(&$status[{status.FAULTS}], 1u);
    if slot >= {status.MOST_FAULTS}u {{ return; }}
    let at = {status.FIRST_FAULT}u + slot * {status.FAULT_WORDS}u;
    {" ".join(f"atomicStore(&$status[at + {i}u], $fault[{i}]);" for i in range(3))}
    {" ".join(f"atomicStore(&$status[at + {3 + i}u], thread[{i}]);" for i in range(3))}
}}"""
_ASSERT = "fn $assert(site: u32, holds: bool, a: u32, b: u32) { if !holds { $fail(site, a, b); } }"
_CHECK = """fn $check(index: u32, count: u32, site: u32) -> u32 {
    if index >= count { $fail(site, index, count); }
    return index;
}"""
# A subgroup matrix's offset and stride are separate arguments, so the first is kept for the second.
_CHECK_MATRIX = """var<private> $offset{number}: u32;
fn $keep{number}(offset: u32) -> u32 {{ $offset{number} = offset; return offset; }}
fn $matrix{number}(stride: u32, count: u32) -> u32 {{
    let reach = clamp(stride, {line}u, 1u << 24u) * {steps}u + {line}u - 1u;
    let last = min($offset{number}, 1u << 31u) + reach;
    if last >= count {{ $fail({number}u, last, count); }}
    return stride;
}}"""
_MATRIX_ACCESSES = ("subgroupMatrixLoad", "subgroupMatrixStore")
_MATRIX_TYPE = re.compile(r"subgroup_matrix_\w+<[fiu](\d+), (\d+), (\d+)>")
# A runaway loop in one thread stops all threads, or each would take as long to find its own.
_TICK = f"""var<private> $ticks: u32;
var<private> $suspect: u32;
fn $tick(first: u32, site: u32) -> bool {{
    $ticks++;
    if $ticks - first > 4096u {{ $suspect = site; }}
    if $ticks - first > {status.MOST_ITERATIONS}u {{
        $fail(site, 0u, 0u);
        atomicOr(&$status[{status.FLAGS}], {status.STOPPED}u);
        $is_stopped = true;
    }} else if $ticks % 1024u == 0u {{
        $is_stopped |= (atomicLoad(&$status[{status.FLAGS}]) & {status.STOPPED}u) != 0u;
    }}
    return $is_stopped;
}}"""
# A workgroup leaves a loop with a barrier all at once, or the rest would wait for ever.
_VOTE = """var<workgroup> $halt: u32;
fn $vote(first: u32, site: u32) -> bool {
    if $tick(first, site) { $halt = 1u; }
    return workgroupUniformLoad(&$halt) != 0u;
}"""
# The first test keeps the count from wrapping. Returns 0 if the line has no room.
_RESERVE = f"""fn $reserve(site: u32, count: u32) -> u32 {{
    if atomicLoad(&$status[{status.PRINTED}]) > {status.PRINT_WORDS}u {{ return 0u; }}
    let at = atomicAdd(&$status[{status.PRINTED}], count);
    if at >= {status.PRINT_WORDS}u {{ return 0u; }}
    let fits = at + count <= {status.PRINT_WORDS}u;
    atomicStore(&$status[{status.FIRST_LINE}u + at], select(0u, site, fits));
    return select(0u, {status.FIRST_LINE}u + at, fits);
}}"""


class ReportSite(NamedTuple):
    """A place that can report. Its number is its position among them, counting from 1."""

    #: "index", "loop", "assert" or "printf".
    kind: str
    offset: int
    #: The variable that is indexed, or the condition that is asserted.
    text: str = ""
    is_signed: bool = False
    format: PrintFormat | None = None
    #: Whether an assertion has values to show.
    has_values: bool = False


class Reporter:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._editor = rewriter.editor
        self._source = rewriter.module.source
        self.sites: list[ReportSite] = []

    def _site(self, site: ReportSite) -> str:
        self.sites.append(site)
        if site.kind != "printf":
            self._rewriter.declare("fail", _FAULT)
            self._rewriter.declare("hand_in", _HAND_IN)
        return f"{len(self.sites)}u"

    def lower_calls(self) -> None:
        """Turn printf and assert into calls of functions that do their work."""
        for call in self._rewriter.interface.usage.reports:
            first, *values = call.children[1:]
            if call.text == "assert":
                condition = " ".join(self._source.text[first.start : first.end].split())
                site = self._site(
                    ReportSite("assert", call.start, condition, has_values=bool(values))
                )
                self._editor.wrap(first, f"{site}, ", "" if values else ", 0u, 0u")
                self._editor.replace(call.word, self._rewriter.declare("assert", _ASSERT))
                continue
            kinds = [concrete(value.type) for value in values]
            try:
                parsed = PrintFormat(first.text, kinds)
            except FormatError as error:
                culprit = first if error.argument is None else values[error.argument]
                raise self._source.error(f"printf: {error}", culprit.start) from None
            self._editor.replace(first, self._site(ReportSite("printf", call.start, format=parsed)))
            printable = [kind for kind in kinds if isinstance(kind, ScalarType | VectorType)]
            self._editor.replace(call.word, self._printer(printable))

    def _printer(self, kinds: list[ScalarType | VectorType]) -> str:
        words = [word for n, kind in enumerate(kinds) for word in _words(f"a{n}", kind)]
        parameters = "".join(f", a{n}: {kind}" for n, kind in enumerate(kinds))
        stores = [f"atomicStore(&$status[at + {n}u], {word});" for n, word in enumerate(words, 1)]
        name = "_".join(["print", *map(str, kinds)]).replace("<", "").replace(">", "")
        self._rewriter.declare("reserve", _RESERVE)
        return self._rewriter.declare(
            name,
            f"fn ${name}(site: u32{parameters}) {{ let at = $reserve(site, {len(words) + 1}u); "
            f"if at != 0u {{ {' '.join(stores)} }} }}",
        )

    def check_indices(self, padded: Collection[str]) -> None:
        for access in self._rewriter.nodes:
            if access.kind == "index" and (kind := indexed(access)):
                self._check_index(access, kind.count, padded)
            elif access.kind == "call" and access.text in _MATRIX_ACCESSES:
                self._check_matrix(access, padded)

    def _length(self, whole: Expr, count: int | None, padded: Collection[str]) -> str:
        if count is not None:
            return f"{count}u"
        pointer = f"{'' if whole.is_pointer else '&'}({self._editor.render(whole)})"
        return f"arrayLength({pointer}) - {int(whole.root().text in padded)}u"

    def _check_matrix(self, call: Expr, padded: Collection[str]) -> None:
        """The index that it reports is that of the matrix's last element."""
        callee, memory, offset, *others, stride = call.children
        matrix = others.pop(0) if call.text == "subgroupMatrixStore" else call
        sizes = _MATRIX_TYPE.fullmatch(str(matrix.type))
        array = memory.type.target if isinstance(memory.type, PointerType) else None
        if sizes is None or not isinstance(array, ArrayType):
            return
        bits, columns, rows = map(int, sizes.groups())
        if others:  # The older form has a flag.
            is_by_columns = self._rewriter.interface.resolver.value(others[0]).value
        else:
            is_by_columns = callee.children[-1].text == "col_major"
        lines, across = (columns, rows) if is_by_columns else (rows, columns)
        length, line = self._length(memory, array.count, padded), across * bits // 8 // array.stride
        self._site(ReportSite("index", call.start, as_written(memory.root().text)))
        number = len(self.sites)
        helpers = _CHECK_MATRIX.format(number=number, line=max(line, 1), steps=lines - 1)
        check = self._rewriter.declare(f"matrix{number}", helpers)
        self._editor.wrap(offset, f"{self._rewriter.prefix}keep{number}(u32(", "))")
        self._editor.wrap(stride, f"{check}(u32(", f"), {length})")

    def _check_index(self, access: Expr, count: int | None, padded: Collection[str]) -> None:
        (whole, index), root = access.children, access.root()
        if count is not None and self._rewriter.ranges[index].is_within(0, count - 1):
            return
        length = self._length(whole, count, padded)
        is_signed = scalar_of(concrete(index.type)) is SCALARS["i32"]
        site = self._site(ReportSite("index", access.start, as_written(root.text), is_signed))
        check = self._rewriter.declare("check", _CHECK)
        around_index(self._editor, access, f"{check}(u32(", f"), {length}, {site})")

    def stop_runaway_loops(self, can_vote: bool) -> None:
        """Without room in workgroup memory for a vote, loops with barriers are left alone."""
        rewriter = self._rewriter
        for loop in rewriter.statements:
            votes = loop.kind in LOOPS and rewriter.module.synchronises(loop)
            if loop.kind not in LOOPS or (votes and not can_vote):
                continue
            site = self._site(ReportSite("loop", loop.start))
            first = f"{rewriter.prefix}first{loop.start}"
            test = rewriter.declare("tick", _TICK)
            if votes:
                test = rewriter.declare("vote", _VOTE)
            opening = Located(loop.parts[0].start, loop.parts[0].start + 1)
            self._editor.wrap(opening, after=f" if {test}({first}, {site}) {{ break; }}")
            self._editor.wrap(loop, f"{{ let {first} = {rewriter.prefix}ticks; ", " }")


def _words(name: str, kind: ScalarType | VectorType) -> list[str]:
    """The u32 expressions that hold a value."""
    if isinstance(kind, VectorType):
        return [word for part in components(kind) for word in _words(name + part, kind.element)]
    if kind.size == 8:
        bits = f"bitcast<u64>({name})"
        return [f"u32({bits})", f"u32({bits} >> 32u)"]
    return [f"bitcast<u32>(f32({name}))" if kind.name[0] == "f" else f"u32({name})"]
