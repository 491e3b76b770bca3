"""Puts a new entry point around the user's, to do what WebGPU promises and the stack does not."""

import itertools
import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .declarations import Declaration
from .interface import Interface
from .source import Edit, apply_edits
from .types import Array, Scalar, Struct, Type

#: The bytes of the hidden uniform of a split launch: two `vec4<u32>`, the first workgroup of
#: this piece and the size of the whole grid.
GRID_BYTES = 32


class Wrapped(NamedTuple):
    text: str
    entry_point: str
    #: The bindings in group 0 of the hidden uniform and of the hidden status, if there are any.
    grid_binding: int | None = None
    status_binding: int | None = None


def wrap(
    interface: Interface, *, split: bool, watch_loops: bool, padded: Collection[str] = ()
) -> Wrapped:
    """The source to compile.

    `split`: the grid runs in pieces. `watch_loops`: report when the driver cut loops short.
    `padded`: variables whose binding is one element longer than their argument.
    """
    source, entry = interface.source, interface.entry
    edits = [
        Edit(start, end, f"({source.text[start:end]} - 1u)")
        for name in padded
        for start, end in interface.usage.lengths.get(name, ())
    ]
    if not (split or watch_loops or interface.shared):
        return Wrapped(apply_edits(source.text, edits), entry.name)

    demoted = [entry.attributes["compute"], entry.attributes["workgroup_size"]]
    demoted += [attribute for p in entry.members for attribute in p.attributes.values()]
    edits += [Edit(attribute.start, attribute.end, " ") for attribute in demoted]
    writer = _Writer(interface, split)
    taken = {v.binding for v in interface.variables if v.group == 0 and v.used}
    free = (binding for binding in itertools.count() if binding not in taken)
    grid = next(free) if split else None
    status = next(free) if watch_loops else None
    text = apply_edits(source.text, edits) + "\n" + writer.entry_point(grid, status)
    return Wrapped(text, f"{writer.prefix}main", grid, status)


class _Writer:
    def __init__(self, interface: Interface, split: bool) -> None:
        self._interface = interface
        self._split = split
        self._builtins: dict[str, str] = {}
        taken = set(re.findall(r"emc\d+_", interface.source.text))
        self.prefix = next(p for n in itertools.count() if (p := f"emc{n}_") not in taken)

    def entry_point(self, grid: int | None, status: int | None) -> str:
        entry, p = self._interface.entry, self.prefix
        head, body = [], self._zero_shared()
        body.append(f"{entry.name}({', '.join(map(self._argument, entry.members))});")
        if grid is not None:
            head.append(f"@group(0) @binding({grid}) var<uniform> {p}grid: array<vec4<u32>, 2>;")
        if status is not None:
            # Old llvmpipe gives all loops of a thread 65,535 iterations between them; after that
            # each runs once. The status holds two words, so this loop runs twice if any are left.
            head.append(f"@group(0) @binding({status}) var<storage, read_write> {p}s: array<u32>;")
            body += [
                f"var {p}laps = 0u;",
                f"while {p}laps < arrayLength(&{p}s) {{ {p}laps += 1u; }}",
                f"if {p}laps < 2u {{ {p}s[0] = 1u; }}",
            ]
        parameters = ", ".join(f"@builtin({b}) {p}{b}: {t}" for b, t in self._builtins.items())
        head.append(f"@compute @workgroup_size{self._interface.workgroup_size}")
        return "\n".join([*head, f"fn {p}main({parameters}) {{", *body, "}"])

    def _builtin(self, name: str, kind: str) -> str:
        self._builtins[name] = kind
        return self.prefix + name

    def _argument(self, parameter: Declaration) -> str:
        kind = self._interface.resolver.type_of(parameter)
        if isinstance(kind, Struct):
            members = self._interface.declarations[kind.name].members
            return f"{kind.name}({', '.join(map(self._argument, members))})"
        name = parameter.attributes["builtin"].arguments[0].text
        first = f"{self.prefix}grid[0].xyz"
        if self._split and name == "num_workgroups":
            return f"{self.prefix}grid[1].xyz"
        value = self._builtin(name, str(kind))
        if self._split and name == "workgroup_id":
            return f"{value} + {first}"
        if self._split and name == "global_invocation_id":
            return f"{value} + {first} * vec3<u32>{self._interface.workgroup_size}"
        return value

    def _zero_shared(self) -> list[str]:
        """wgpu-native leaves workgroup memory as the last kernel left it; WGSL says it is zero."""
        if not self._interface.shared:
            return []
        i, threads = f"{self.prefix}i", math.prod(self._interface.workgroup_size)
        first = self._builtin("local_invocation_index", "u32")
        lines = []
        for name, kind in self._interface.shared.items():
            for place, leaf, count in _leaves(name, kind, i, 1):
                atomic = isinstance(leaf, Scalar) and leaf.atomic
                store = f"atomicStore(&{place}, 0)" if atomic else f"{place} = {leaf}()"
                lines.append(
                    f"for (var {i} = {first}; {i} < {count}u; {i} += {threads}u) {{ {store}; }}"
                )
        return [*lines, "workgroupBarrier();"]


def _leaves(place: str, kind: Type, i: str, count: int) -> Iterator[tuple[str, Type, int]]:
    """Expressions that, as `i` runs up to their count, name all the memory of a variable."""
    if isinstance(kind, Struct):
        for member in kind.members:
            yield from _leaves(f"{place}.{member.name}", member.type, i, count)
    elif isinstance(kind, Array):
        assert kind.count is not None
        index = f"{i} / {count}u % {kind.count}u"
        yield from _leaves(f"{place}[{index}]", kind.element, i, count * kind.count)
    else:
        yield place, kind, count
