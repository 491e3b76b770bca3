"""Compile WGSL files or the kernels of Python files, and show their errors or their interface."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import EMComputeError, NoDeviceError
from . import options as shared

if TYPE_CHECKING:
    from ..compiler.wgsl.interface import Interface
    from ..runtime.engine import Engine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--portable", action="store_true", help="hold to WebGPU's default limits")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--c-structs", action="store_true", help="print the structs as C")
    form.add_argument("--json", action="store_true", help="print JSON")
    shared.add_kernel_options(parser)
    parser.add_argument("--arguments", metavar="PYTHON", help="examples for a Python kernel")


def run(options: argparse.Namespace) -> int:
    from ..compiler.wgsl.c_structs import c_structs
    from ..runtime import selection
    from ..runtime.device import Device, engine_of

    adapter = selection.choose(None, selection.BACKENDS, "high", warn=False)
    engine = engine_of(Device(adapter.info, limits="webgpu" if options.portable else None))
    reports = []
    for path in map(Path, options.files):
        report: dict[str, Any] = {"file": str(path)}
        reports.append(report)
        try:
            if path.suffix == ".py":
                from .python_kernels import compiled

                kernels = dict(compiled(engine, path, options.entry, options.arguments))
                report["kernels"], interfaces = [*kernels], [*kernels.values()]
            else:
                interfaces = _compile(engine, path, options)
        except NoDeviceError:
            raise
        except EMComputeError as error:
            place = {key: getattr(error, key, None) for key in ("file", "line", "column")}
            report["error"] = {"message": str(error), **place}
            if not options.json:
                print(error, file=sys.stderr)
            continue
        report |= _describe(interfaces)
        if options.c_structs:
            print(c_structs([variable.type for variable in interfaces[0].variables]))
        elif not options.json:
            _show(report)
    if options.json:
        print(json.dumps(reports, indent=2))
    return int(any("error" in report for report in reports))


def _compile(engine: "Engine", path: Path, options: argparse.Namespace) -> "list[Interface]":
    from ..compiler.wgsl.source import open_source
    from ..kernels.compiled import Compiled
    from ..kernels.entry_points import EntryPoints

    template, defines = shared.substitutions(path, options)
    source = open_source(path, str(path), None, template, defines, options.include_dir)
    constants = shared.constants(options)
    if options.entry or len(source.entry_points) < 2:
        return [Compiled(engine, source, options.entry, constants).interface]
    whole = EntryPoints(engine, source, constants, "bounds")
    return [whole.compile(name, None, str(path))[1].interface for name in source.entry_points]


def _describe(interfaces: "list[Interface]") -> dict[str, Any]:
    from ..compiler.wgsl.c_structs import structs_in

    variables = interfaces[0].variables
    bindings = {binding.name: binding for each in interfaces for binding in each.bindings}
    fields = ("name", "group", "binding", "address_space", "access")
    return {
        "entry_points": [
            {
                "name": each.entry.name,
                "workgroup_size": each.workgroup_size,
                "workgroup_bytes": each.shared_bytes,
                "bindings": [binding.name for binding in each.bindings if binding.used],
            }
            for each in interfaces
        ],
        "bindings": [
            {**{field: getattr(v, field) for field in fields}, "type": str(v.type)}
            for v in bindings.values()
        ],
        "structs": [
            {
                "name": kind.name,
                "size": kind.size,
                "align": kind.align,
                "members": [
                    {"name": m.name, "type": str(m.type), "offset": m.offset, "size": m.type.size}
                    for m in kind.members
                ],
            }
            for kind in structs_in([variable.type for variable in variables])
        ],
    }


def _show(report: dict[str, Any]) -> None:
    print(f"{report['file']}: no errors")
    if "kernels" in report:
        print("\n".join([f"  kernel {call}" for call in report["kernels"]]))
        return
    for entry in report["entry_points"]:
        size, bindings = " x ".join(map(str, entry["workgroup_size"])), ", ".join(entry["bindings"])
        print(f"  entry point {entry['name']}({bindings}), workgroups of {size}")
    for binding in report["bindings"]:
        line = "  group {group}, binding {binding}: {name}: {type} ({address_space}, {access})"
        print(line.format(**binding))
    for kind in report["structs"]:
        print("  struct {name}: {size} bytes, aligned to {align}".format(**kind))
        for member in kind["members"]:
            print("    {offset:6}  {name}: {type}".format(**member))
