"""The public interface changes only on purpose: public_interface.txt has a line for each part.

Run this file to record a change. If a line goes, CHANGELOG.md needs the upgrade step.
"""

import dataclasses
import enum
import importlib
import inspect
import re
import sys
from pathlib import Path

import cffi
from support import SAXPY, run

import emcompute as emc
from emcompute._api import NAMES
from emcompute.capi import operations
from emcompute.runtime.profiling import Timing

RECORD = Path(__file__).with_name("public_interface.txt")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def python_lines(name, item):
    if not getattr(item, "__module__", "emcompute").startswith("emcompute") or name == "ndarray":
        yield name
    elif not inspect.isclass(item):
        yield name + (signature(item) if callable(item) else "")
        for method in {"at", "reduce", "accumulate", "outer"} & set(dir(item)):
            yield f"{name}.{method}{signature(getattr(item, method))}"
    elif issubclass(item, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in item)
    elif issubclass(item, BaseException):
        yield from (f"{name} is {base.__name__}" for base in item.__mro__[1:-2])
    else:
        if (
            name not in ("Array", "Event", "ir.Value", "ir.Memory", "ir.Register")
            and "(" not in name
        ):
            yield name + signature(item)
        is_record = dataclasses.is_dataclass(item) or issubclass(item, tuple)
        for member, value in inspect.getmembers(item):
            is_own = inspect.isfunction(value) and member not in ("__init__", "__repr__")
            if member[0] != "_" and not hasattr(tuple, member):
                yield f"{name}.{member}{signature(value) if is_own else ''}"
            elif is_own and member.startswith("__") and not is_record:
                yield f"{name}.{member}"


def fields(name, item):
    return [
        f"{name}.{key}" for key in getattr(item, "_fields", None) or vars(item) if key[0] != "_"
    ]


def flag_lines():
    for command in ("info", "config", "check", "run", "bundle", "selftest"):
        usage = run([sys.executable, "-m", "emcompute", command, "--help"]).stdout
        yield from (f"emcompute {command} {f}" for f in re.findall(r"(?<=[ \[])--?\w[\w-]*", usage))


def c_lines():
    import build_ffi

    types, functions = build_ffi.declaration()
    ffi = cffi.FFI()
    ffi.cdef(types)
    for result, name, parameters in functions:
        yield f"{result} {name}({', '.join(re.sub(r' ?[a-z_]+$', '', p) for p in parameters)})"
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if kind.kind == "enum":
            yield from (f"{name}: {key} = {number}" for key, number in kind.relements.items())
        elif kind.kind == "struct":
            yield from (f"{name}.{key}: {f.type.cname} at {f.offset}" for key, f in kind.fields)
            if not name.endswith("_options"):  # Those may grow.
                yield f"{name}: {ffi.sizeof(kind)} bytes"


def current():
    lines = [
        *c_lines(),
        *flag_lines(),
        *fields("Device.memory()", emc.default_device().memory()),
        *fields("Kernel.bindings[]", emc.Kernel(SAXPY).bindings["x"]),
        *fields("profile().launches[]", Timing),
        *fields("ir.Builder", emc.ir.Builder()),
        *python_lines("kernel()", type(emc.kernel(signature))),
        *python_lines("record()", type(emc.record())),
        *python_lines("profile()", type(emc.profile())),
    ]
    for name in NAMES:
        lines += python_lines(name, getattr(emc, name))
    for prefix in (
        "compat",
        "fft",
        "ir",
        "lang",
        "linalg",
        "nn",
        "onnx",
        "optim",
        "random",
        "sparse",
        "sparse.linalg",
    ):
        for name in (module := importlib.import_module(f"emcompute.{prefix}")).__all__:
            lines += python_lines(f"{prefix}.{name}", getattr(module, name))
    lines += [f"numpy.{name}" for name in emc.numpy.__all__]
    lines += [f'emc_array_apply("{name}")' for name in operations.ALL]
    return set(lines)


def test_nothing_recorded_has_changed_and_nothing_public_is_unrecorded():
    recorded, found = set(RECORD.read_text().splitlines()), current()
    assert recorded - found == set(), "these have changed or gone"
    assert found - recorded == set(), "these are new: run tests/test_public_interface.py"


if __name__ == "__main__":
    sys.path.insert(0, str(RECORD.parent.parent))
    RECORD.write_text("\n".join(sorted(current())) + "\n")
