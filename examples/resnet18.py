"""Classifies a picture with ResNet-18: python resnet18.py [picture]

It needs `pip install ".[examples]"`, and downloads the weights of timm/resnet18.a1_in1k.
"""

import sys

import numpy as np

import emcompute as emc
from emcompute import nn


def load_weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def prepare(picture):
    """The middle 224 x 224 of a Pillow image, normalised as the model was trained."""
    from PIL import Image, ImageOps

    square = ImageOps.fit(picture.convert("RGB"), (236, 236), Image.Resampling.BICUBIC)
    pixels = np.asarray(square)[6:230, 6:230] / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return normalised.transpose(2, 0, 1)[None].astype(np.float32)


def resnet18(x, weights, nn=nn):
    """The logits for a batch of pictures of any size."""

    def convolve(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        x = nn.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return nn.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    x = nn.max_pool2d(nn.relu(convolve(x, "conv1", "bn1", 2)), 3, 2, 1)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = nn.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = nn.relu(x + y)
    return x.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


if __name__ == "__main__":
    from PIL import Image
    from sklearn.datasets import load_sample_image

    picture = (
        Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(load_sample_image("china.jpg"))
    )
    on_gpu = {name: emc.asarray(values) for name, values in load_weights().items()}
    chances = nn.softmax(resnet18(emc.asarray(prepare(picture)), on_gpu)).numpy()[0]
    for index in np.argsort(-chances)[:3]:
        print(f"ImageNet class {index}: {chances[index]:.1%}")
