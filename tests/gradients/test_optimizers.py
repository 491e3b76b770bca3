"""The optimisers, against the algorithms that PyTorch's manual gives, in NumPy."""

import pickle

import numpy as np
import pytest
from ops.samples import narrow_device, noise
from support import slow

import emcompute as emc
from emcompute.optim import SGD, Adam, AdamW

SHAPES = [(3, 5), (), (1500,), (0,), (8,), (2, 3, 4), *[(1,)] * 12]


def descent(x, gradients, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    for count, given in enumerate(gradients):
        g = given + weight_decay * x
        speed = momentum * speed + (1 - dampening) * g if count and momentum else g  # noqa: F821
        x = x - lr * (g + momentum * speed if nesterov else speed)
    return x


def adam(x, gradients, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False, shrink=0):
    mean = squares = most = 0
    for count, given in enumerate(gradients, 1):
        g, x = given + weight_decay * x, x * (1 - lr * shrink)
        mean, squares = (
            betas[0] * mean + (1 - betas[0]) * g,
            betas[1] * squares + (1 - betas[1]) * g * g,
        )
        most = np.maximum(most, squares) if amsgrad else squares
        x = x - lr * mean / (1 - betas[0] ** count) / (
            np.sqrt(most / (1 - betas[1] ** count)) + eps
        )
    return x


def adam_w(x, gradients, lr, weight_decay=0.01, **options):
    return adam(x, gradients, lr, shrink=weight_decay, **options)


REFERENCES = {SGD: descent, Adam: adam, AdamW: adam_w}


def assert_steps(device, kind, options, dtype="f4", shapes=SHAPES, tolerance=2e-5, sign=1):
    starts = [np.asarray(noise(shape, dtype, n)) for n, shape in enumerate(shapes)]
    steps = [[np.asarray(noise(shape, dtype, 20 + n)) for shape in shapes] for n in range(5)]
    params = [emc.asarray(x, device=device) for x in starts]
    params[0] = params[0].T.copy().T
    optimizer = kind(params, 0.1, **options, maximize=sign < 0)
    for gradients in steps:
        optimizer.step([emc.asarray(g * sign, device=device) for g in gradients])
    for ours, x, *gradients in zip(params, starts, *steps, strict=True):
        expected = REFERENCES[kind](x.astype("f8"), np.float64(gradients), 0.1, **options)
        np.testing.assert_allclose(ours.numpy(), expected, tolerance, tolerance)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (AdamW, {}),
        slow(AdamW, {"betas": (0.5, 0.7), "weight_decay": 0.3, "amsgrad": True}),
        slow(Adam, {"betas": (0, 0.9), "eps": 0.1, "weight_decay": 0.2}),
        slow(SGD, {}),
        slow(SGD, {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
        slow(SGD, {"momentum": 0.9, "nesterov": True}),
    ],
)
def test_steps(device, kind, options):
    assert_steps(device, kind, options)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 3e-3), ("f8", 1e-12)])
def test_other_dtypes_and_the_way_up(vulkan, dtype, tolerance):
    assert_steps(vulkan, Adam, {}, dtype, SHAPES[:4], tolerance, -1)


@pytest.mark.slow
def test_parameters_larger_than_a_binding(backend):
    with narrow_device(backend) as device:
        assert_steps(device, AdamW, {}, shapes=[(50, 70), (3,), (2000,)])


@pytest.mark.slow
def test_a_complex_parameter_goes_down(vulkan):
    z = emc.asarray([3 + 4j], device=vulkan)
    SGD(z, 0.25).step(emc.grad(lambda z: (abs(z - 1j) ** 2).sum())(z))
    np.testing.assert_allclose(z.numpy(), [1.5 + 2.5j], 1e-6)


@pytest.mark.slow
def test_a_recorded_step_counts_on_and_sees_a_new_rate(vulkan):
    ours, theirs = (emc.asarray([1.0, -2.0], device=vulkan) for _ in "ab")
    recorded, plain, gradient = Adam(ours), Adam(theirs), emc.grad(lambda x: (x**4).sum())
    with emc.record() as step:
        recorded.step(gradient(ours))
    for recorded.lr in (0.1, 0.2, 0.05):
        plain.lr = recorded.lr
        step.replay()
        plain.step(gradient(theirs))
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-6)
    assert abs(ours[0].item() - 1) > 0.3


def test_a_rate_that_is_an_array_can_be_written(vulkan):
    params = [emc.zeros(1, dtype, vulkan) for dtype in ("f4", "f8", "f2")]
    optimizer = SGD(params, emc.asarray(1.0, device=vulkan))
    with emc.record() as step:
        optimizer.step([emc.ones_like(x) for x in params])
    optimizer.lr[...] = 0.25
    step.replay()
    optimizer.lr *= 2
    step.replay()
    assert [x.item() for x in params] == [-0.75] * 3


@pytest.mark.slow
def test_tied_parameters_and_resuming(vulkan):
    x = emc.ones(2, device=vulkan)
    first = SGD({"in": x, "out": x}, 1.0, 0.5)
    first.step({"out": [1.0, 0.0], "in": [2.0, 2.0]})
    assert x.tolist() == [-2, -1]
    second = SGD(y := x.copy(), 1.0, 0.5)
    for new, old in zip(second.state, pickle.loads(pickle.dumps(first.state)), strict=True):
        new[...] = old.numpy()
    second.step([0.0, 0.0])
    assert y.tolist() == [-3.5, -2]


def test_a_parameter_and_its_transpose_are_both_updated(vulkan):
    x = emc.zeros((2, 3), device=vulkan)
    SGD([x, x.T], 1.0).step([np.ones((2, 3)), np.full((3, 2), 10.0)])
    assert x.tolist() == [[-11] * 3] * 2


def test_mistakes_change_nothing(vulkan):
    x, y = emc.ones(2, device=vulkan), emc.ones(3, device=vulkan)
    optimizer = Adam(params := [x, y])
    for call, message in [
        (lambda: optimizer.step([x, x]), r"of shape \(2,\), for a parameter of \(3,\)"),
        (lambda: optimizer.step([x]), "the gradient"),
        (lambda: optimizer.step([x, None]), "a gradient is None"),
        (lambda: (params.reverse(), optimizer.step([y, x])), "holds other arrays now"),
        (lambda: SGD(np.ones(2)), "a parameter is ndarray"),
        (lambda: SGD([]), "no parameters"),
        (lambda: SGD(x, -1), "lr is -1"),
        (lambda: SGD(x, nesterov=True), "needs a momentum"),
        (lambda: Adam(x, betas=(0.9, 1)), "a beta is 1"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            call()
    assert x.tolist() + y.tolist() == [1] * 5
