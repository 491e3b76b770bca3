"""Trains a small network on scikit-learn's handwritten digits, each step a replayed recording.

It needs `pip install ".[examples]"`.
"""

import numpy as np
from sklearn.datasets import load_digits

import emcompute as emc
from emcompute import nn

BATCH, HIDDEN, EPOCHS = 64, 48, 12


@emc.fuse
def momentum_step(velocity, gradient):
    return 0.9 * velocity - 0.1 * gradient


def accuracy():
    """Train on three quarters of the rows, and return the share of the rest that is right."""
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    held_out, training = np.split(rng.permutation(len(images)), [len(images) // 4])

    all_images, all_targets = emc.asarray(images), emc.asarray(np.eye(10, dtype=np.float32)[labels])
    w1 = emc.asarray(rng.normal(0, (2 / 64) ** 0.5, (64, HIDDEN)), np.float32)
    w2 = emc.asarray(rng.normal(0, HIDDEN**-0.5, (HIDDEN, 10)), np.float32)
    parameters = [w1, b1 := emc.zeros(HIDDEN), w2, b2 := emc.zeros(10)]
    velocities = [emc.zeros(parameter.shape) for parameter in parameters]
    rows = emc.zeros(BATCH, np.int32)

    with emc.record() as step:
        x, targets = emc.take(all_images, rows, axis=0), emc.take(all_targets, rows, axis=0)
        hidden = nn.dense(x, w1, b1, "relu")
        # The gradient of the mean cross-entropy, for the logits.
        error = (nn.softmax(nn.dense(hidden, w2, b2)) - targets) / BATCH
        back, *second = nn.dense_backward(error, hidden, w2)
        _, *first = nn.dense_backward(back, x, w1, b1, "relu")
        for parameter, velocity, gradient in zip(
            parameters, velocities, first + second, strict=True
        ):
            velocity[...] = momentum_step(velocity, gradient)
            parameter += velocity

    for _ in range(EPOCHS):
        order = rng.permutation(training).astype(np.int32)
        for start in range(0, len(order) - BATCH + 1, BATCH):
            rows.write(order[start : start + BATCH])
            step.replay()

    guesses = nn.dense(nn.dense(images[held_out], w1, b1, "relu"), w2, b2).argmax(1)
    return float(np.mean(guesses.numpy() == labels[held_out]))


if __name__ == "__main__":
    print(f"{accuracy():.1%} of the held-out digits are right")
