"""Trains a convolutional network on scikit-learn's handwritten digits.

It needs `pip install ".[examples]"`.
"""

import numpy as np
from sklearn.datasets import load_digits

import emcompute as emc
from emcompute import nn


def logits(params, x):
    for filters, bias in params["convolutions"]:
        x = nn.max_pool2d(nn.relu(nn.conv2d(x, filters, bias, padding=1)), 2)
    return nn.linear(x.reshape(len(x), -1), *params["last"])


def loss(params, images, labels):
    return nn.cross_entropy(logits(params, images), labels)


def accuracy(epochs=6):
    """Train on three quarters of the digits, and return the share of the rest that is right."""
    digits, rng = load_digits(), emc.random.default_rng(0)
    images, labels = emc.asarray(digits.images[:, None] / 16, "f4"), emc.asarray(digits.target)
    held_out, training = emc.split(rng.permutation(len(images)), [len(images) - 21 * 64])

    def layer(*shape):
        return rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype("f4"), emc.zeros(
            shape[0]
        )

    params = {"convolutions": [layer(16, 1, 3, 3), layer(32, 16, 3, 3)], "last": layer(10, 128)}
    optimizer = emc.optim.AdamW(params, lr=0.01)
    for _ in range(epochs):
        for batch in rng.permutation(training).reshape(-1, 64):
            optimizer.step(emc.grad(loss)(params, images[batch], labels[batch]))
    return (logits(params, images[held_out]).argmax(1) == labels[held_out]).mean().item()


if __name__ == "__main__":
    print(f"{accuracy():.1%} of the held-out digits are right")
