"""Puts a new entry point around the user's, to do what WebGPU promises and the stack does not."""

from .. import status
from ..tree import Declaration
from ..types import StructType
from .rewriter import Rewriter

#: The size of the hidden uniform of a split launch. It has two `vec4<u32>`: the first workgroup of
#: this dispatch, and the size of the whole grid. Their fourth words are 0 and 1. If the dispatch's
#: z axis continues its x axis, they are instead the length of the x axis and 0.
GRID_BYTES = 32

_VECTOR = "vec3<u32>"
#: The most lanes that llvmpipe runs together.
_LANES = 16


class Wrapper:
    """Gathers the new entry point's statements. In them `$` stands for the prefix."""

    def __init__(self, rewriter: Rewriter, is_split: bool) -> None:
        self._rewriter = rewriter
        self._interface = rewriter.interface
        self._is_split = is_split
        self._builtins: dict[str, str] = {}
        self._before: list[str] = []
        self._after: list[str] = []
        self._guard = ""
        #: The arguments of the parameters that the user's entry point has gained.
        self._leading: list[str] = []

    @property
    def is_needed(self) -> bool:
        return self._is_split or bool(self._before or self._after or self._leading)

    def pass_hidden_zero(self) -> None:
        """See `HiddenZero`. No square is 8, even where it wraps, but no compiler proves that."""
        group = f"{self._builtin('workgroup_id', _VECTOR)}.x"
        self._leading.append(f"u32({group} * {group} == 8u)")

    def zero_workgroup_memory(self) -> None:
        lines = ["$halt = 0u;"] if "vote" in self._rewriter.helpers else []
        if self._interface.shared:
            from .zeroing import zeroing

            lines += zeroing(self._rewriter, self._builtin("local_invocation_index", "u32"))
        self._before += [*lines, "workgroupBarrier();"] if lines else []

    def watch_loop_budget(self, has_idle_lanes: bool) -> None:
        """Old llvmpipe gives all loops of a thread 65,535 iterations between them, and after that
        each runs once. So a last loop of two iterations tells whether any were cut.

        Where a row of the workgroup does not fill its vectors, the spare lanes run too. They read
        zeros, so that a loop which ends on data never ends for them, and spends the budget. Their
        ids do not always give them away, but reading a word that holds 1 does.
        """
        width = self._interface.workgroup_size[0]
        lane = self._builtin("local_invocation_id", _VECTOR)
        group = self._builtin("workgroup_id", _VECTOR)
        self._before.append(
            f"let $one = atomicLoad(&$status[{status.ONES}u + (({lane}.x + {group}.x) & 1u)]);"
        )
        if "goes_on" in self._rewriter.helpers:
            self._before.append("$goes_on = $one == 1u;")
        if has_idle_lanes and width % _LANES:
            self._guard = f"if {lane}.x < {width}u && $one == 1u"
        blame = "$fail($suspect, 0u, 0u);" if "tick" in self._rewriter.helpers else ""
        self._after += [
            "var $iterations = 0u;",
            "while $iterations < 2u * $one { $iterations++; }",
            "if $iterations < 2u * $one {",
            f"atomicOr(&$status[{status.FLAGS}], {status.CUT}u); {blame} }}",
        ]

    def hand_in_faults(self) -> None:
        size = self._interface.workgroup_size
        self._after += [
            f"let $thread = {self._value('global_invocation_id', _VECTOR)};",
            f"let $all = {self._value('num_workgroups', _VECTOR)} * {_VECTOR}{size};",
            "$hand_in($thread, ($thread.z * $all.y + $thread.y) * $all.x + $thread.x);",
        ]

    def finish(self) -> str:
        """Make the user's entry point a plain function that the new one calls. Returns its name."""
        rewriter, entry = self._rewriter, self._interface.entry
        demoted = [entry.attributes["compute"], entry.attributes["workgroup_size"]]
        demoted += [attribute for each in entry.members for attribute in each.attributes.values()]
        for attribute in demoted:
            rewriter.editor.replace(attribute, " ")
        arguments = [*self._leading, *map(self._argument, entry.members)]
        call = f"{rewriter.name_of(entry)}({', '.join(arguments)});"
        body = [*self._before, f"{self._guard} {{ {call} }}", *self._after]
        if self._is_split:
            own = self._builtin("workgroup_id", _VECTOR)
            unfolded = f"{own}.x + {own}.z * $grid[0].w, {own}.y, {own}.z * $grid[1].w"
            body[:0] = [
                f"let $group = $grid[0].xyz + {_VECTOR}({unfolded});",
                "if $group.x >= $grid[1].x { return; }",
            ]
        parameters = ", ".join(f"@builtin({b}) ${b}: {kind}" for b, kind in self._builtins.items())
        head = f"@compute @workgroup_size{self._interface.workgroup_size} fn $main({parameters}) {{"
        return rewriter.declare("main", "\n".join([head, *body, "}"]))

    def _builtin(self, name: str, kind: str) -> str:
        self._builtins[name] = kind
        return f"${name}"

    def _value(self, name: str, kind: str) -> str:
        """A built-in value as it would be if the whole grid were one dispatch."""
        if self._is_split and name == "global_invocation_id":
            lane = self._builtin("local_invocation_id", _VECTOR)
            return f"$group * {_VECTOR}{self._interface.workgroup_size} + {lane}"
        if self._is_split and name in ("workgroup_id", "num_workgroups"):
            return "$group" if name == "workgroup_id" else "$grid[1].xyz"
        return self._builtin(name, kind)

    def _argument(self, parameter: Declaration) -> str:
        kind = self._interface.resolver.type_of(parameter)
        if isinstance(kind, StructType):
            struct = self._interface.declarations[kind.name]
            arguments = ", ".join(map(self._argument, struct.members))
            return f"{self._rewriter.name_of(struct)}({arguments})"
        return self._value(parameter.attributes["builtin"].arguments[0].text, str(kind))
