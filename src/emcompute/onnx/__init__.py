"""Runs ONNX models. It needs the `onnx` package, which `emcompute[onnx]` installs."""

from .._names import publish as _publish
from .graphs import TensorInfo
from .model import Model, load

__all__ = ["Model", "TensorInfo", "load"]
_publish(globals(), __name__)
