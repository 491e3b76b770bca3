"""emc_model_*: each function returns 0 or raises."""

from functools import partial
from typing import Any

import numpy as np

from ... import onnx
from ...errors import ArgumentError
from ...webgpu.native import CData
from ..arguments import read_arguments
from ..pointers import items, path, result, text_list
from ..tables import Held, arrays, devices, models


def emc_model_load(device: CData, file: CData, out: CData) -> int:
    result(out)
    model = onnx.load(path(file, "path"), devices[device])
    return models.put(out, Held(model, [text_list(model.inputs), text_list(model.outputs)]))


def _names(side: int, model: CData, out: CData, count: CData) -> int:
    names = models[model].keep[side][0]
    result(out), result(count)
    out[0], count[0] = names, len(names)
    return 0


emc_model_inputs, emc_model_outputs = partial(_names, 0), partial(_names, 1)


def emc_model_run(handle: CData, arguments: CData, count: int, out: CData, wanted: int) -> int:
    model = models[handle].value
    items(out, wanted, "outputs")
    if wanted != len(model.outputs):
        raise ArgumentError(f"output_count is {wanted}, but the model gives {[*model.outputs]}")
    values, names = read_arguments(arguments, count, "emc_model_run")
    inputs = model.inputs
    names = [*[*inputs][: count - len(names)], *names]
    if len(set(names)) != count:
        raise ArgumentError(f"the model takes each of the inputs {[*inputs]} once")
    given = {
        name: _shaped(name, x, inputs.get(name)) for name, x in zip(names, values, strict=True)
    }
    for index, array in enumerate(model(given).values()):
        arrays.put(out + index, array)
    return 0


def _shaped(name: str, value: Any, wanted: onnx.TensorInfo | None) -> Any:
    """Host items have no shape of their own."""
    if not (isinstance(value, np.ndarray | tuple) and wanted and wanted.shape is not None):
        return value
    try:
        found = np.reshape(value, [n if type(n) is int else -1 for n in wanted.shape])
    except ValueError:
        raise ArgumentError(
            f"the input {name!r} has {len(value)} items, which do not tell its shape "
            f"{wanted.shape}; give an array"
        ) from None
    return found.tolist() if type(value) is tuple else found


emc_model_free = models.free
