"""`export`: it records a function for a portable device, and checks the recording on one."""

import contextlib
import dataclasses
import gc
import os
import traceback
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..arrays import trees
from ..arrays.array import Array
from ..arrays.functions.creation import asarray, zeros
from ..errors import ArgumentError, EMComputeError, UnsupportedError
from ..runtime.capture import refuse_in_recording, tapes
from ..runtime.device import Device, engine_of
from ..runtime.recording import Recording, Tape, record
from ..runtime.registry import queue_for
from ..webgpu.adapters import Adapter
from ..webgpu.buffers import Buffer
from ..webgpu.commands import Dispatch
from ..webgpu.context import NativeError, Resource, one_line
from ..webgpu.pipelines import Pipeline, compile_module

if TYPE_CHECKING:
    from .tables import ExportTables

_PACKAGE = str(Path(__file__).parent.parent) + os.sep


def export(
    function: Callable[..., Any],
    inputs: Mapping[str, Any],
    folder: str | os.PathLike[str],
    *,
    name: str,
    language: str = "c",
    features: Collection[str] = (),
    device: Device | None = None,
) -> None:
    """Write a function out as a program that needs no Python, for inputs of fixed shapes.

    Args:
        function: Anything that a recording could hold. It gives an array, or a tuple or a dict of
            them. The arrays and textures that it closes over are stored with it, and keep their
            values from run to run.
        inputs: An example array for each of its parameters.
        folder: A new or empty one, or that of an earlier export of this name.
        name: An identifier, with which the names of the files and of C's functions start.
        language: "c", or "js" for an ES module.
        features: Those that the program may need of a GPU, such as "shader-f16".
        device: That of the function's arrays. By default an input's, or else the default device.
    """
    from ..shipping.folders import filling
    from . import portable, writing
    from .tables import ExportTables

    refuse_in_recording("export")
    if not writing.is_plain(name) or name in writing.TAKEN:
        raise ArgumentError(
            f"export: name is {name!r}; give an identifier of C that starts with a small letter, "
            "and is no word or header of C's or C++'s"
        )
    if language not in ("c", "js"):
        raise ArgumentError(f"export: language is {language!r}; use 'c' or 'js'")
    if not (isinstance(inputs, Mapping) and all(isinstance(key, str) for key in inputs)):
        raise ArgumentError("export: inputs is a dict, with an example array for each parameter")
    if not (callable(function) and isinstance(folder, str | os.PathLike)):
        raise ArgumentError("export takes a function, a dict of inputs and a path")
    if tapes:
        raise ArgumentError("export cannot be called inside grad")
    device = device or next((x.device for x in inputs.values() if isinstance(x, Array)), None)
    engine, write = engine_of(device), writing.write_c if language == "c" else writing.write_js
    adapter = portable.portable_adapter(engine, features, language)
    with filling(folder, "an export", writing.file_names(name, language)) as scratch:
        examples = {key: asarray(x, device=device) for key, x in inputs.items()}
        with portable.planning_for(engine, adapter):
            recording, results = _recorded(function, given := _zeros_like(examples))
            engines = {recording._tape.engine, *(x._view.engine for x in results.values())}
            if engines - {None, engine}:
                raise ArgumentError("export: the function works on another Device; give that one")
            _check_second_call(function, given, recording._tape)
            given = _plainly_named(given, "input", {name})
            results = _plainly_named(results, "result", {name, *given})
            tables = ExportTables(engine, recording._tape, given, results)
        _check_portable(adapter, tables)
        write(scratch, name, tables, given, results, adapter.library.major_version)


def _zeros_like(arrays: dict[str, Array]) -> dict[str, Array]:
    return {key: zeros(x.shape, x.dtype, x.device) for key, x in arrays.items()}


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """An array that is still held gets stored, so the kernels would depend on the moment at which
    the garbage collector frees a cycle."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _recorded(function: Any, given: dict[str, Array]) -> tuple[Recording, dict[Any, Array]]:
    try:
        with _without_collection(), record() as recording:
            found = function(**given)
            arrays = [] if found is None else trees.leaves(found)
            if not all(isinstance(each, Array) for each in arrays):
                raise ArgumentError("the function must give Arrays, alone or in a tuple or a dict")
            names = _names_in(found) or range(len(arrays))
            results = {key: x.copy("C") for key, x in zip(names, arrays, strict=True)}
            del found, arrays  # What is only copied then need not be stored.
    except EMComputeError as error:
        frames = [
            x
            for x in traceback.extract_tb(error.__traceback__)
            if not x.filename.startswith(_PACKAGE)
        ]
        where = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        error.args = (f"export: {where}{error}".replace("record()", "the function"),)
        raise
    if recording._tape.living() > len(results):
        gc.collect()
    if recording._tape.living() > len(results):
        raise ArgumentError(
            "export: the function keeps an array that it has made, which now holds no values. Make "
            "such an array before the export, and update it in place, as in state += x, or "
            "state[...] += x for a scalar"
        )
    written = recording._tape.written_buffers
    if not results and any(x._view.allocation.buffer in written for x in given.values()):
        raise ArgumentError(
            "export: the function writes to an input and gives nothing. An export never changes "
            "its caller's inputs, so return that array"
        )
    return recording, results


def _check_second_call(function: Any, inputs: dict[str, Array], first: Tape) -> None:
    """Every run repeats the first call, so the next must not depend on what that left in Python."""
    second = _recorded(function, given := _zeros_like(inputs))[0]._tape
    written = first.written_buffers | second.written_buffers
    state = written & (used := first.used_buffers) & second.used_buffers
    is_repeated = _work_of(first, state) == _work_of(second, state)
    is_kept = bool(second.used_buffers & {x._view.allocation.buffer for x in inputs.values()})
    lent = weakref.WeakSet([x._view.allocation for x in given.values()])
    # What the second call has made or uploaded goes with its tape. Any other of these is state.
    others = weakref.WeakSet(
        [x for p in second.parts for x in p.allocations if x.buffer not in used]
    )
    del second, given
    if lent or others:
        gc.collect()
    if is_kept or lent:
        raise ArgumentError(
            "export: the function keeps an input, which the next run replaces. Copy it to an array "
            "that was made before the export, as in previous[...] = x"
        )
    if others or not is_repeated:
        raise ArgumentError(
            "export: the function does other work in its second call, as when it swaps two arrays, "
            "counts its calls or sets something up. Keep such state in arrays that were made "
            "before the export, and update them in place, as in old[...] = new"
        )


def _work_of(tape: Tape, state: set[Resource]) -> list[Any]:
    """What two calls have in common if they do the same. Each has its own memory but `state`."""
    work: list[Any] = []
    for part in tape.parts:
        work += [each.buffer if each.buffer in state else None for each in part.allocations]
        work += map(_without_memory, part.commands)
    return work


def _without_memory(command: Any) -> list[Any]:
    if not isinstance(command, Dispatch):
        fields = [getattr(command, each.name) for each in dataclasses.fields(command)]
        return [type(command), *[each for each in fields if not isinstance(each, Resource)]]
    pipeline, grid = command.program.pipeline, command.grid
    ranges: Sequence[Any] = command.bound.ranges
    return [
        (pipeline.module["code"], pipeline.entry_point, pipeline.overrides),
        [at if isinstance(x, Buffer) else x.descriptor for x, at, _ in ranges],
        command.constants,
        None if isinstance(grid, Buffer) else grid,
    ]


def _names_in(found: Any) -> list[Any]:
    """The keys of a dict, or the fields of a named tuple, if each of its items is one array."""
    names = found if isinstance(found, dict) else getattr(found, "_fields", ())
    is_flat = all(isinstance(each, Array) for each in trees.items(found) or ())
    return [*names] if is_flat else []


def _plainly_named(arrays: Mapping[Any, Array], stem: str, taken: set[str]) -> Any:
    """A name that cannot stand in code gives way to the array's number."""
    from .writing import is_plain

    found: dict[str, Array] = {}
    for number, (name, array) in enumerate(arrays.items()):
        if not is_plain(name) or name in taken:
            name = stem if len(arrays) == 1 else f"{stem}{number}"
            while name in (*taken, *arrays, *found):
                name += "_"
        found[name] = array
    return found


def _check_portable(adapter: Adapter, tables: "ExportTables") -> None:
    """Make its objects on a device that has only the named features and the default limits."""
    context, code = queue_for(adapter).context, ""
    try:
        with context.lock:
            for descriptor in tables.rows["TEXTURES"]:
                Resource(context, "Texture", **descriptor)
        for each in tables.pipelines:
            module = compile_module(context, code := each.module["code"], each.module["checked"])
            slots = [slot._replace(dynamic=False) for slot in each.slots]
            Pipeline(module, each.entry_point, slots, each.overrides)
    except NativeError as error:
        lacking = code and adapter.library.complaint(code, str(error))[2]
        raise UnsupportedError(
            "export: the function needs more than the default limits and the features that were "
            f"named: {lacking or one_line(str(error))}"
        ) from None
