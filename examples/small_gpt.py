"""Trains a small GPT on the bytes of a text, and continues it: python small_gpt.py [file] [steps]

A whole step is recorded once: it draws a batch, takes the gradient, and updates the parameters.
"""

import math
import sys
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import nn


def new_model(layers, width, context, tokens=256):
    """NumPy arrays, in the shapes of GPT-2's."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return 0.02 * rng.standard_normal(shape, np.float32)

    def layer(outputs, inputs):
        return [random(outputs, inputs), np.zeros(outputs, np.float32)]

    def norm():
        return [np.ones(width, np.float32), np.zeros(width, np.float32)]

    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 4 * width)
    blocks = [[norm(), norm(), *[layer(*shape) for shape in shapes]] for _ in range(layers)]
    return [random(tokens, width), random(context, width), blocks, norm()]


def converted(model, convert):
    return [converted(x, convert) for x in model] if isinstance(model, list) else convert(model)


def logits(model, tokens, nn=nn):
    """For the token after each, in a batch of rows."""
    meanings, places, blocks, last = model
    (rows, length), width = tokens.shape, meanings.shape[1]
    x = nn.embedding(tokens, meanings) + places[:length]
    for first, second, attend, merge, widen, narrow in blocks:
        parts = nn.linear(nn.layer_norm(x, (width,), *first), *attend)
        heads = parts.reshape(rows, length, 3, -1, min(width // 2, 64)).swapaxes(1, 3)
        y = nn.scaled_dot_product_attention(*[heads[:, :, n] for n in range(3)], is_causal=True)
        x = x + nn.linear(y.swapaxes(1, 2).reshape(rows, length, width), *merge)
        y = nn.linear(nn.layer_norm(x, (width,), *second), *widen)
        x = x + nn.linear(nn.gelu(y, approximate="tanh"), *narrow)
    return nn.linear(nn.layer_norm(x, (width,), *last), meanings)


def loss(model, rows, nn=nn):
    found = logits(model, rows[:, :-1], nn)
    return nn.cross_entropy(found.reshape(-1, found.shape[-1]), rows[:, 1:].reshape(-1))


def train(text, steps, layers=4, width=128, context=64, batch=32):
    model, rng = (
        converted(new_model(layers, width, context), emc.asarray),
        emc.random.default_rng(0),
    )
    rows = emc.sliding_window_view(emc.asarray(list(text), np.int32), context + 1)
    optimizer = emc.optim.AdamW(model, betas=(0.9, 0.95))
    with emc.record() as step:
        value, gradient = emc.value_and_grad(loss)(model, rows[rng.integers(len(rows), size=batch)])
        optimizer.step(gradient)
    for part in range(10):
        optimizer.lr = 0.4 / width * (1 + math.cos(math.pi * part / 10)) / 2
        step.replay(steps // 10)
        print(f"step {steps // 10 * (part + 1)}: loss {value:.3f}")
    return model


def continued(model, prompt, count):
    """It takes the likeliest byte each time."""
    context = len(model[1])
    tokens = emc.asarray([*prompt, *[0] * (count + context)], np.int32)
    for end in range(len(prompt), len(prompt) + count):
        start = max(end - context, 0)
        tokens[end] = logits(model, tokens[None, start : start + context])[
            0, end - start - 1
        ].argmax()
    return bytes(tokens[: len(prompt) + count].tolist())


if __name__ == "__main__":
    text = Path(sys.argv[1] if sys.argv[1:] else __file__).read_bytes()
    trained = train(text, int(sys.argv[2]) if sys.argv[2:] else 2000)
    print(continued(trained, text[:20], 300).decode(errors="replace"))
