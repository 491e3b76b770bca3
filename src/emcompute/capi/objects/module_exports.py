"""emc_module_*: each function returns 0 or raises."""

from functools import partial

from ...errors import ArgumentError
from ...kernels.binder import Binder
from ...kernels.entry_points import EntryPoints
from ...runtime.device import engine_of
from ...webgpu.native import CData
from ..kernel_options import KernelOptions
from ..pointers import optional_text, result, text_list
from ..tables import Held, devices, kernels, modules


def emc_module_create(
    device: CData, code: CData, pointer: CData, out: CData, is_path: bool = False
) -> int:
    result(out)
    given = KernelOptions(pointer)
    if given.entry_point is not None:
        raise ArgumentError("a module takes no entry_point; give it to emc_module_kernel")
    source = given.source(code, is_path, "module")
    engine = engine_of(devices[device])
    whole = EntryPoints(engine, source, given.constants, given.checks or "bounds")
    return modules.put(out, Held(whole, text_list(source.entry_points)))


emc_module_load = partial(emc_module_create, is_path=True)


def emc_module_entry_points(module: CData, out: CData, count: CData) -> int:
    names = modules[module].keep[0]
    result(out), result(count)
    out[0], count[0] = names, len(names)
    return 0


def emc_module_kernel(module: CData, entry_point: CData, pointer: CData, out: CData) -> int:
    result(out)
    given = KernelOptions(pointer)
    for field, value in vars(given).items():
        if value and field not in ("name", "constants"):
            raise ArgumentError(
                f"emc_module_kernel takes only a name and constants in its options, not {field}"
            )
    entry = optional_text(entry_point, "entry_point")
    _, compiled = modules[module].value.compile(entry, given.constants, given.name)
    return kernels.put(out, Binder(compiled, in_python=False))


emc_module_free = modules.free
