"""Convolutions and poolings from ResNet, MobileNet and a U-Net."""

import statistics

import numpy as np

import emcompute as emc
from emcompute import nn

from .harness import on_software, queued_time, report, torch
from .networks import assert_near, random

#: A name, the function, the shape of x, that of the weight or the window's size, and options.
CASES = [
    ("ResNet's stem", "conv2d", (32, 3, 224, 224), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
    ("ResNet's pooling", "max_pool2d", (32, 64, 112, 112), 3, {"stride": 2, "padding": 1}),
    ("ResNet, early 3x3", "conv2d", (32, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
    ("ResNet, late 3x3", "conv2d", (32, 512, 7, 7), (512, 512, 3, 3), {"padding": 1}),
    ("ResNet, strided 1x1", "conv2d", (32, 128, 28, 28), (256, 128, 1, 1), {"stride": 2}),
    ("depthwise", "conv2d", (32, 144, 56, 56), (144, 1, 3, 3), {"padding": 1, "groups": 144}),
    ("pointwise", "conv2d", (32, 96, 14, 14), (576, 96, 1, 1), {}),
    ("global average", "adaptive_avg_pool2d", (32, 1280, 7, 7), 1, {}),
    ("U-Net, 3x3", "conv2d", (4, 64, 256, 256), (64, 64, 3, 3), {"padding": 1}),
    ("U-Net, upwards", "conv_transpose2d", (4, 128, 128, 128), (128, 64, 2, 2), {"stride": 2}),
]


def measure(title, name, shape, second, options):
    """Returns our speed beside PyTorch's."""
    if on_software():
        shape = (1, shape[1], *[max(length // 4, 7) for length in shape[2:]])
    host = [random(*each) if isinstance(each, tuple) else each for each in (shape, second)]

    def call(module, convert):
        args = [convert(each) if isinstance(each, np.ndarray) else each for each in host]
        return lambda: getattr(module, name)(*args, **options)

    ours, peer = call(nn, emc.asarray), None
    if torch:
        theirs = call(torch.nn.functional, lambda values: torch.from_numpy(values).cuda())
        assert_near(ours().numpy(), theirs().cpu().numpy(), 1e-4)
        peer = queued_time(theirs, "torch")
    seconds = queued_time(ours)
    report(f"{title}, {'x'.join(map(str, shape))}", seconds, {"PyTorch": peer})
    return peer and peer / seconds


def main():
    if torch:
        torch.backends.cudnn.benchmark = True
    ratios = [measure(*case) for case in CASES]
    if torch:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
