"""Expressions given as text, with seeded property tests."""

import contextlib
import random

import numpy as np
import pytest
from support import STRESS, assert_same, mutated

import emcompute as emc
from emcompute.capi import expressions, operations

REFUSALS = emc.ArgumentError, emc.BoundsError, emc.UnsupportedError, emc.LimitError


def random_expression(rng, depth=0):
    if depth == 4 or (depth and rng.random() < 0.3):
        return rng.choice("ab")
    left, right = random_expression(rng, depth + 1), random_expression(rng, depth + 1)
    forms = [
        "{} + {}",
        "({} - 3) * {}",
        "-{} // ({})",
        "maximum({}, {})",
        "where({} < 0, {}, 7)",
        "({}) ^ {}",
    ]
    return rng.choice(forms).format(left, right)


def test_expressions_mean_what_they_mean_to_numpy(vulkan):
    host = {"a": np.int32([-9, 0, 4, 70]), "b": np.int32([5, -2, 0, 3])}
    arrays = {name: emc.asarray(values, device=vulkan) for name, values in host.items()}
    others = [
        "(",
        ")",
        ",",
        "**",
        "<<",
        "9" * 30,
        "1e400",
        "'a'",
        "None",
        "sum",
        "=",
        "axis",
        ".",
        "[",
        "lambda",
        "1j",
        "0",
        "gelu",
        "astype",
        "clip",
        "~",
    ]
    for seed in range(20 * STRESS):
        rng = random.Random(seed)
        text = random_expression(rng)
        with np.errstate(all="ignore"):
            expected = eval(text, {"maximum": np.maximum, "where": np.where}, host)
        np.testing.assert_array_equal(expressions.evaluate(text, arrays).numpy(), expected, text)
        for _ in range(15):
            with contextlib.suppress(*REFUSALS):
                own = {name: x.copy() for name, x in arrays.items()}  # A third argument is written.
                expressions.evaluate(mutated(rng, text.replace("(", " ( ").split(), others), own)
                vulkan.synchronize()  # A fault, as of a negative power, is raised only now.


def test_numbers_in_an_expression_are_exact(vulkan):
    arrays = {"n": emc.asarray([3], device=vulkan), "x": emc.ones(1, device=vulkan)}
    assert_same(expressions.evaluate("n * 2 ** 3 + (-1) ** 99999", arrays), np.int64([23]))
    assert_same(expressions.evaluate("x * (1 << 100)", arrays), np.float32([2**100]))
    for text in ("x * 9 ** 9 ** 9", "x * (1 << 9999999999)", f"sum(x, axis=0x{'f' * 5000})"):
        with pytest.raises(emc.ArgumentError, match="too large"):
            expressions.evaluate(text, arrays)
    assert_same(expressions.evaluate("x * (-1) ** 0.5", arrays), np.complex64([(-1) ** 0.5]))


def test_a_comparison_of_numbers_is_inverted_as_one_of_arrays_is(vulkan):
    values = {"a": emc.asarray([1, 3], device=vulkan), "n": 2}
    assert_same(expressions.evaluate("(a > 2) | ~(n > 1)", values), np.array([False, True]))
    assert_same(expressions.evaluate("a * ~(n < 1) + ~n", values), np.int64([-2, 0]))


def test_a_value_of_the_wrong_kind_is_an_argument_error(vulkan):
    x = emc.ones((1, 1, 2, 2), device=vulkan)
    with pytest.raises(emc.ArgumentError, match="pad: "):
        operations.apply("pad", [x, 1], {"mode": x})


@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "a" + ")" * 5000, "-" * 9000 + "a", "a" + "+a" * 5000, "a" * 20_000],
    ids=len,
)
def test_huge_expressions_are_refused(text):
    with pytest.raises((emc.LimitError, emc.ArgumentError), match="nest|at most"):
        expressions.evaluate(text, {"a": emc.ones(1)})


def test_a_keyword_given_twice_is_refused():
    with pytest.raises(emc.ArgumentError, match="keyword twice"):
        expressions.evaluate("sum(a, axis=1, axis=0)", {"a": emc.ones((2, 3))})


@pytest.mark.parametrize(
    "text",
    [
        "a[1:, ::-1] @ b[:2].T + a[0, ..., None][:2]",
        "x += a[0] * 2; a[1:] -= b[:-1] * x",
        "t = a + b; a[t > 9] = 0; b[0, 1] = t.sum(); b[[0, 2]] *= 2; t.reshape(-1)[::2], x @ x",
        "concatenate([a, b], 1).mean(axis=0) / a.shape[0]",
        "linalg.norm(a.T * 2 + 1, axis=0)",
        "s = a.max(); old = s; s *= 2; v = a[0]; v += s; s - old",
        "concatenate(a) + hstack(a.T)",
        "stack(a, 1) + column_stack(a) + lexsort(-a)",
        "pad(a, [[1], [2]])",
    ],
)
def test_slices_products_and_statements(vulkan, text):
    host = {"a": np.arange(9.0).reshape(3, 3), "b": np.full((3, 3), 4.0), "x": np.ones(3)}
    arrays = {name: emc.asarray(values, device=vulkan) for name, values in host.items()}
    found = expressions.evaluate(text, arrays)
    *first, last = text.split("; ")
    scope = {**vars(np), **host}
    exec("; ".join([*first, f"result = {last}" if found is not None else last]), scope)
    for name, array in arrays.items():
        assert_same(array, host[name])
    if found is not None:
        pairs = (
            zip(found, scope["result"], strict=True)
            if "t =" in text
            else [(found, scope["result"])]
        )
        for pair in pairs:
            np.testing.assert_allclose(*pair)


def test_layers_and_the_order_of_results(vulkan):
    a = emc.ones((2, 3), device=vulkan)
    assert (
        expressions.evaluate("nn.softmax(linear(a, a), -1)", {"a": a}).tolist() == [[0.5] * 2] * 2
    )
    assert expressions.evaluate("a.T + 1", {"a": a}).strides == (8, 4)
    for name in ("exp", "copy", "positive", "zeros_like"):
        assert operations.in_c_order(operations.apply(name, [a.T], {})).strides == (8, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = a + 1", r"write a\[...\] ="),
        ("n += 1", "takes an array"),
        ("a.__class__", "cannot be in an expression"),
        ("a.tolist()", "is no operation"),
        ("import os", "cannot be in an expression"),
        ("", "empty"),
    ],
)
def test_what_a_statement_cannot_do(text, message):
    with pytest.raises(emc.ArgumentError, match=message):
        expressions.evaluate(text, {"a": emc.ones(2), "n": 3})
