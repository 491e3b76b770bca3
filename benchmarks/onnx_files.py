"""Models exported from PyTorch with random weights, beside it and ONNX Runtime on WebGPU."""

import importlib.util
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import emcompute as emc
from examples import semantic_search

from .harness import median_time, on_software, report
from .harness import torch as cuda
from .networks import assert_near

RUNTIME = "WebGpuExecutionProvider"


def warm_time(work):
    """After half a second of the same, since the GPU has idled while the model was exported."""
    if on_software():
        return median_time(work, 1)
    end = time.perf_counter() + 0.5
    while time.perf_counter() < end:
        work()
    return median_time(work, 9)


def models():
    """Each with a function that makes its input for a batch."""
    import transformers as t

    rng, layers = np.random.default_rng(0), 1 if on_software() else 12

    def pictures(batch):
        return rng.standard_normal((batch, 3, 224, 224), np.float32)

    resnet = t.ResNetConfig(depths=[1] * 4 if on_software() else [3, 4, 6, 3])
    mini = t.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    yield "ResNet-50", t.ResNetModel(resnet), pictures
    yield "MiniLM", t.BertModel(mini, False), lambda batch: rng.integers(0, 30000, (batch, 128))
    yield "ViT", t.ViTModel(t.ViTConfig(num_hidden_layers=layers), False), pictures


def export(network, example, path):
    import torch

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, x):
            states = self.network(x).last_hidden_state
            return states.mean((2, 3) if states.ndim == 4 else 1)

    whole, options = Pooled().eval(), {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(whole, (torch.from_numpy(example),), path, dynamo=False, **options)
    return whole


def peers(network, path, x, expected):
    """All take the input from the host, and give the result back."""
    import onnxruntime

    found = {"ONNX Runtime": None, "PyTorch": None}
    if RUNTIME in onnxruntime.get_available_providers():
        session = onnxruntime.InferenceSession(path, providers=[RUNTIME])
        assert_near(session.run(None, {"x": x})[0], expected, 1e-3)
        found["ONNX Runtime"] = warm_time(lambda: session.run(None, {"x": x}))
    if cuda:
        network = network.cuda()
        with cuda.inference_mode():
            found["PyTorch"] = warm_time(lambda: network(cuda.from_numpy(x).cuda()).cpu())
    return found


def by_hand(network, x):
    """The replayed time of MiniLM as the example writes it."""
    weights = {k: emc.asarray(v.cpu().numpy()) for k, v in network.network.state_dict().items()}
    tokens, lengths = emc.asarray(x), emc.full(len(x), x.shape[1])
    with emc.record() as steps:
        vectors = semantic_search.encode(tokens, lengths, weights)
    return warm_time(lambda: (tokens.write(x), steps.replay(), vectors.numpy()))


def main():
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "onnx", "onnxruntime"))):
        print("It needs torch, transformers, onnx and onnxruntime.")
        return
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    ratios = {}
    for name, network, make in models():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            network = export(network, make(2), path)
            model, reference = (
                emc.onnx.load(path),
                onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]),
            )
            for x in map(make, (1,) if on_software() else (1, 32)):
                (output,), (expected,) = model.outputs, reference.run(None, {"x": x})
                for _ in range(2):
                    assert_near(model(x=x)[output].numpy(), expected, 1e-4)
                ours = warm_time(lambda: model(x=x)[output].numpy())
                others = peers(network, path, x, expected)
                others |= {"by hand": by_hand(network, x)} if name == "MiniLM" else {}
                report(f"{name}, batch {len(x)}", ours, others)
                for peer in filter(others.get, others):
                    ratios.setdefault(peer, []).append(others[peer] / ours)
    for peer, each in ratios.items():
        print(f"geometric mean beside {peer}: {statistics.geometric_mean(each):.2f}x")
