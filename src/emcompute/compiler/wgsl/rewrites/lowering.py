"""Makes the text that runs from an entry point that the compiler has accepted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..editor import Located
from ..interface import Interface
from ..text import Text
from . import corrections
from .bounds import clamp_constant_indices, clamp_indices
from .edits import drop_pointer_types
from .floats import FloatGuards
from .hidden_zero import HiddenZero
from .rewriter import Rewriter
from .stand_ins import replace_builtins
from .tuning.tables import move_tables
from .wrapping import Wrapper
from .writes import WriteGuards

if TYPE_CHECKING:
    from .reports import ReportSite


class DriverTraits(NamedTuple):
    """What a rewrite needs to know about a driver."""

    #: Whether the device itself keeps each access of a buffer inside its binding.
    guards_buffers: bool = False
    writes_glsl: bool = False
    writes_spirv: bool = False
    writes_metal: bool = False
    #: Whether it needs the optimisations in `tuning`, which it does not make itself.
    needs_unrolling: bool = False
    #: See `Wrapper.watch_loop_budget`.
    may_cut_loops: bool = False
    has_idle_lanes: bool = False
    #: See `correct_loop_exits`.
    mistakes_loop_exits: bool = False
    #: See `convergence`.
    loses_convergence: bool = False
    #: See `hide_lanes`.
    misfolds_lanes: bool = False
    #: See `stand_ins`.
    misfolds_packing: bool = False
    #: See `tuning.tables`.
    copies_tables: bool = False
    #: See `booleans`.
    loses_shared_bools: bool = False
    #: Whether its built-in functions assume that no step overflows.
    has_fast_math: bool = False
    workgroup_bytes: int = 16384
    binding_bytes: int = 128 << 20


class LaunchTraits(NamedTuple):
    """The properties of a launch that need a differently lowered kernel."""

    #: Whether the grid differs from the dispatch: it runs in pieces, or its size is on the device.
    is_split: bool = False
    #: The variables whose binding is one element longer than their argument.
    padded: tuple[str, ...] = ()
    #: Whether a buffer that the kernel only reads shares its memory with one that it writes.
    is_aliased: bool = False


class Lowered(NamedTuple):
    #: None if the text that the compiler has accepted serves as it is.
    text: Text | None
    entry_point: str
    #: The overrides' values, each under its id or else its name, as the pipeline wants.
    overrides: dict[str, float]
    #: Whether the compiler has to add its bounds checks.
    needs_checks: bool
    #: The read_write variables that have become read-only.
    narrowed: frozenset[str]
    #: The bindings in group 0 of the hidden uniform and of the status, if there are any.
    grid_binding: int | None
    status_binding: int | None
    sites: "Sequence[ReportSite]"
    #: The binding in group 0 of the constant tables that have moved to a buffer, and its contents.
    tables: tuple[int, bytes] | None


def lower(interface: Interface, target: DriverTraits, checks: str, launch: LaunchTraits) -> Lowered:
    """Each step's edits go around those of the steps before, so the order matters."""
    rewriter, usage = Rewriter(interface), interface.usage
    rewriter.unhide_builtins()
    _bind_immediates(rewriter)
    _shorten_lengths(rewriter, launch.padded)
    is_debug, sites = checks == "debug", []
    is_tuned = target.needs_unrolling and not is_debug
    narrowed = _narrow(rewriter) if is_tuned and not launch.is_aliased else frozenset[str]()
    has_slow_tables = is_tuned or target.copies_tables
    tables = move_tables(rewriter, is_tuned, target.writes_glsl) if has_slow_tables else b""
    if is_tuned and usage.loops:
        from .tuning.hoisting import Hoisting

        read_only = {each.name for each in interface.variables if each.access == "read"}
        hoisting = Hoisting(rewriter, read_only | narrowed)
    zero = HiddenZero(rewriter)
    floats = FloatGuards(rewriter, zero)
    floats.guard_expressions(target.has_fast_math)
    if target.misfolds_lanes:
        corrections.hide_lanes(rewriter, zero)
    zero.pass_down()
    if is_debug or usage.reports:
        from .reports import Reporter

        reporter = Reporter(rewriter)
        sites = reporter.sites
    if is_debug:
        reporter.check_indices(launch.padded)
    needs_checks = checks != "none"
    guarded_bytes = target.binding_bytes if target.guards_buffers else 0
    writes = WriteGuards(rewriter, guarded_bytes) if needs_checks else None
    spared = writes.spared if writes else ()
    # For GLSL naga checks no index at all, and one that is far out can crash the driver.
    if needs_checks and (target.guards_buffers or target.writes_glsl):
        is_complete = clamp_indices(rewriter, spared)
        needs_checks = target.writes_glsl or not is_complete or bool(interface.handles)
    else:
        clamp_constant_indices(rewriter, spared)
    corrections.correct_expressions(rewriter, target.writes_glsl)
    replace_builtins(rewriter, target.writes_glsl, target.misfolds_packing)
    if target.writes_spirv:
        corrections.correct_longs(rewriter)
    if target.writes_glsl:
        corrections.correct_switches(rewriter)
    if target.writes_glsl and interface.handles:
        from .textures import mend_textures

        mend_textures(rewriter)
    if usage.reports:
        reporter.lower_calls()
    floats.guard_updates()
    corrections.correct_declarations(rewriter)
    if target.may_cut_loops and target.mistakes_loop_exits:
        corrections.correct_loop_exits(rewriter)
    if writes:
        writes.apply(reads_first=is_debug)
    if is_debug:
        reporter.stop_runaway_loops(interface.shared_bytes + 16 <= target.workgroup_bytes)
    elif is_tuned and usage.loops:
        from .tuning.loops import optimise_loops

        optimise_loops(rewriter, hoisting, writes.reshaped if writes else ())
    if target.loses_convergence:
        from .convergence import end_rounds_together

        end_rounds_together(rewriter)

    wrapper = Wrapper(rewriter, launch.is_split)
    if zero.is_used:
        wrapper.pass_hidden_zero()
    wrapper.zero_workgroup_memory()
    if is_watched := target.may_cut_loops and usage.loops:
        wrapper.watch_loop_budget(target.has_idle_lanes)
    if "hand_in" in rewriter.helpers:
        wrapper.hand_in_faults()
    entry_point = wrapper.finish() if wrapper.is_needed else rewriter.name_of(interface.entry)
    free = interface.free_bindings()

    def bind(space: str, name: str, kind: str) -> int:
        binding = next(free)
        rewriter.declare(name, f"@group(0) @binding({binding}) var<{space}> ${name}: {kind};")
        return binding

    grid = bind("uniform", "grid", "array<vec4<u32>, 2>") if launch.is_split else None
    has_status = sites or is_watched
    status = bind("storage, read_write", "status", "array<atomic<u32>>") if has_status else None
    placed = (bind("storage", "tables", "$Tables"), tables) if tables else None
    names = {each.name: rewriter.name_of(each) for each in usage.reached}
    overrides = {names.get(key, key): value for key, value in interface.overrides.items()}
    text = None
    if target.writes_metal:
        from .metal import for_metal

        source = interface.source.rewritten(rewriter.pieces())
        text, entry_point = for_metal(source, entry_point, overrides)
    elif rewriter.editor.edit_count:
        text = Text(interface.source.name, rewriter.pieces())
    return Lowered(
        text, entry_point, overrides, needs_checks, narrowed, grid, status, sites, placed
    )


def _bind_immediates(rewriter: Rewriter) -> None:
    for variable in rewriter.interface.variables:
        if variable.used and variable.address_space == "immediate":
            declaration = rewriter.interface.declarations[variable.name]
            rewriter.editor.replace(declaration.qualifiers[0], variable.buffer_space)
            rewriter.editor.wrap(declaration, f"@group(0) @binding({variable.binding}) ")


def _shorten_lengths(rewriter: Rewriter, padded: tuple[str, ...]) -> None:
    for call in rewriter.nodes if padded else ():
        is_length = rewriter.module.is_builtin_call(call, ("arrayLength",))
        if is_length and call.children[1].root().text in padded:
            rewriter.editor.wrap(call, "(", " - 1u)")


def _narrow(rewriter: Rewriter) -> frozenset[str]:
    """Make unwritten buffers read-only, or the driver would neither cache nor reorder their loads.
    Many kernels declare every buffer read_write."""
    interface, editor = rewriter.interface, rewriter.editor
    unwritten = [v for v in interface.variables if v.used and not v.written and not v.has_atomics]
    narrowed = frozenset(v.name for v in unwritten if v.access != "read")
    for name in narrowed:
        space, access = interface.declarations[name].qualifiers
        editor.replace(Located(space.start, access.end), "storage")
    # The type of a pointer into such a buffer would still say read_write.
    drop_pointer_types(editor, rewriter.functions, lambda v: not v.local and v.text in narrowed)
    return narrowed
