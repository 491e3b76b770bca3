"""Small ONNX models from their text, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import emcompute as emc


def model_of(text, opset=17, **constants):
    head = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>\n'
    model = onnx.parser.parse_model(head + text)
    for name, values in constants.items():
        values = np.float32(values) if isinstance(values, float) else np.asarray(values)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def by_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def assert_agrees(model, inputs, device=None, bound=2e-5):
    """Within a share of each output's largest value. Gives the names of the kernels that ran."""
    loaded = emc.onnx.load(model, device)
    with emc.profile() as profile:
        found = loaded(inputs)
    for own, theirs in zip(found.values(), by_onnxruntime(model, inputs), strict=True):
        assert (own.dtype, own.shape) == (theirs.dtype, theirs.shape)
        scale = abs(theirs.astype(float)).max(initial=0)
        np.testing.assert_allclose(own.numpy(), theirs, rtol=0, atol=bound * scale)
    return [each.name for each in profile.launches]
