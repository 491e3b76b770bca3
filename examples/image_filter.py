"""Filters a picture through a texture and a sampler.

python examples/image_filter.py photo.jpg filtered.png
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import emcompute as emc


def filtered(pixels, turn=1.5):
    """`pixels` are (height, width, 4) of uint8, and so is the result."""
    kernel = emc.Kernel(Path(__file__).with_suffix(".wgsl"))
    picture = emc.Texture.from_array(pixels)
    result = emc.Texture(picture.shape, "rgba8unorm")
    height, width = picture.shape
    kernel.run((width, height), picture, emc.Sampler("linear", "mirror"), result, turn=turn)
    return result.numpy()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with Image.open(sys.argv[1]) as photo:
        pixels = np.asarray(photo.convert("RGBA"))
    Image.fromarray(filtered(pixels)).convert("RGB").save(sys.argv[2])
