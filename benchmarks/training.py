"""Whole training steps beside eager PyTorch, and the backward launches of Python kernels."""

import functools
import itertools
import math
import types

import numpy as np

import emcompute as emc
from emcompute import lang, nn
from examples import small_gpt
from examples.resnet18 import resnet18

from .harness import MIB, on_software, queued_time, report, torch
from .networks import PICTURES, RNG, SHRINK, assert_near, random, resnet_weights

functional = torch and torch.nn.functional
converted = small_gpt.converted


def leaves(tree):
    return [x for each in tree for x in leaves(each)] if isinstance(tree, list) else [tree]


def tensor(values, is_parameter=False):
    return torch.from_numpy(values).cuda().requires_grad_(is_parameter)


def whole_step(title, loss, model, data, tolerance=1e-4):
    """`loss(model, *data, layers)` runs in either library. `model` is nested lists of arrays."""
    device, peers = emc.default_device(), {"PyTorch": None}
    if torch:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        theirs, given = converted(model, lambda x: tensor(x, True)), [*map(tensor, data)]
        their_optimizer = torch.optim.AdamW(leaves(theirs))

        def their_step():
            their_optimizer.zero_grad()
            loss(theirs, *given, functional).backward()
            their_optimizer.step()

        their_step()
        expected = [x.grad.cpu().numpy() for x in leaves(theirs)]
        peers["PyTorch"] = queued_time(their_step, "torch")
        their_peak = torch.cuda.max_memory_allocated() - before
        del theirs, given, their_optimizer
        torch.cuda.empty_cache()

    ours, own_data = converted(model, emc.asarray), [*map(emc.asarray, data)]
    optimizer, gradient = emc.optim.AdamW(ours), emc.grad(loss)
    if torch:
        found = leaves(gradient(ours, *own_data, nn))
        assert_near(
            *[np.concatenate([np.ravel(x) for x in own]) for own in (found, expected)], tolerance
        )
        del found

    def step():
        optimizer.step(gradient(ours, *own_data, nn))
        device.flush()

    report(title, queued_time(step), peers)
    peak = device.memory().peak
    with emc.record() as steps:
        optimizer.step(gradient(ours, *own_data, nn))
    report("  replayed", queued_time(steps.replay), peers)
    return peak, torch and their_peak, steps


def mlp():
    def loss(layers, x, classes, nn):
        for number, layer in enumerate(layers):
            x = nn.linear(nn.relu(x) if number else x, *layer)
        return nn.cross_entropy(x, classes)

    model = [[random(o, i) / 8, random(o)] for i, o in itertools.pairwise((784, 1024, 1024, 10))]
    data = random(batch := 256 // SHRINK, 784), RNG.integers(10, size=batch)
    return whole_step(f"MLP 784-1024-1024-10, batch {batch}", loss, model, data)[2]


def resnet():
    weights = resnet_weights()
    fixed = [name for name in weights if "running" in name]
    names = [name for name in weights if name not in fixed]

    def loss(model, x, classes, *rest):
        *statistics, nn = rest
        layers = types.SimpleNamespace(**vars(nn))
        layers.batch_norm = functools.partial(nn.batch_norm, training=True)
        own = dict(zip(names + fixed, [*model, *statistics], strict=True))
        return nn.cross_entropy(resnet18(x, own, layers), classes)

    pictures = random(*PICTURES)[(..., *[slice(64 if on_software() else None)] * 2)].copy()
    data = pictures, RNG.integers(1000, size=PICTURES[0]), *map(weights.get, fixed)
    if torch:
        torch.backends.cudnn.benchmark = True
    # A ReLU that rounds the other way changes the gradients before it by far more than a rounding.
    title, model = f"ResNet-18, batch {PICTURES[0]}", [*map(weights.get, names)]
    return whole_step(title, loss, model, data, 2e-2)[2]


def gpt():
    layers, width, rows, tokens = (1, 32, 1, 1000) if on_software() else (12, 768, 8, 50257)
    model = small_gpt.new_model(layers, width, 1024, tokens)
    title = f"GPT-2 ({sum(x.size for x in leaves(model)) / 1e6:.0f}M), {rows} x 512 tokens"
    data = [RNG.integers(tokens, size=(rows, 513))]
    ours, theirs, steps = whole_step(title, small_gpt.loss, model, data)
    report("  the most memory", ours, {"PyTorch": theirs}, lambda size: f"{size / MIB:,.0f} MiB")
    return steps


def wave():
    def energy(u, xp):
        before = u
        for _ in range(steps):
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            after = xp.zeros_like(u)
            after[1:-1, 1:-1] = 1.2 * u[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.2 * around
            before, u = u, after
        return (u * u).sum()

    side, steps = (128, 20) if on_software() else (1024, 200)
    start, peer = random(side, side), None
    ours = functools.partial(emc.grad(energy), emc.asarray(start), emc)
    if torch:
        u = tensor(start, True)
        assert_near(ours().numpy(), torch.autograd.grad(energy(u, torch), u)[0].cpu().numpy(), 1e-4)
        peer = queued_time(lambda: torch.autograd.grad(energy(u, torch), u), "torch")
    title = f"gradient of {steps} steps of a {side}^2 wave"
    report(title, queued_time(ours), {"PyTorch": peer})
    with emc.record() as recorded:
        found = ours()
    report("  replayed", queued_time(lambda: recorded.replay() and found), {"PyTorch": peer})
    return recorded


def check_optimizers():
    for name, options in [
        ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True}),
        ("AdamW", {}),
    ]:
        start = random(1001)
        x, y = emc.asarray(start), tensor(start, True)
        ours = getattr(emc.optim, name)(x, 0.01, **options)
        theirs = getattr(torch.optim, name)([y], 0.01, **options)
        for _ in range(50):
            y.grad = tensor(gradient := random(1001))
            ours.step(gradient), theirs.step()
        assert_near(x.numpy() - start, y.detach().cpu().numpy() - start, 1e-5)


# Python kernels, each of one array into another


def curve(x, out):
    i = lang.thread_id()
    out[i] = math.exp(-x[i] * x[i]) * math.sqrt(1 + x[i] * x[i])


def stencil(x, out):
    i, j = lang.thread_id()
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = x[i, j] * (x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])


def gravity(x, out):
    i = lang.thread_id()
    own, pull = x[i], lang.vec(0.0, 0.0, 0.0)
    for other in x:
        way = other - own
        square = lang.dot(way, way) + 0.01
        pull += way * (1 / (square * math.sqrt(square)))
    out[i] = pull


def pendulum(x, out):
    i = lang.thread_id()
    place, speed = x[i], 0.0
    for _ in range(200):
        speed -= 0.01 * math.sin(place)
        place += 0.01 * speed
    out[i] = place


def splat(x, out):
    i = lang.thread_id()
    place = (x[i] + 0.5) * (len(out) - 2)
    cell = int(place)
    lang.atomic_add(out, cell, (cell + 1 - place) * x[i])
    lang.atomic_add(out, cell + 1, (place - cell) * x[i])


def backward_launches():
    side = 64 if on_software() else 4096
    for function, shape, rank in [
        (curve, (side * side,), 1),
        (stencil, (side, side), 2),
        (gravity, (8 * side, 3), 1),
        (pendulum, (side * side // 16,), 1),
        (splat, (side * side // 4,), 1),
    ]:

        def total(x, kernel=emc.kernel(function), threads=shape[:rank]):  # noqa: B008
            kernel.run(threads if len(threads) > 1 else threads[0], x, out := emc.zeros_like(x))
            return out.sum()

        x = emc.asarray(random(*shape))
        with emc.profile() as profile:
            for _ in range(9):
                emc.eval(emc.grad(total)(x))
        forward, backward = (
            np.median([each.seconds for each in profile.launches if each.name == name])
            for name in (function.__name__, f"gradient of {function.__name__}")
        )
        report(f"backward launch of {function.__name__}", backward, {"forward": forward})


def main():
    if torch:
        check_optimizers()
    for work in (gpt, mlp, resnet, wave):  # The first has the device's peak of memory to itself.
        work()
    backward_launches()
