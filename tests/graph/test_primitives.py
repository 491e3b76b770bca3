"""A graph keeps what the program did, under its names, and can be printed and verified."""

import logging

import numpy as np
import pytest
from graph.verify import verify
from plans.test_plans import TARGET

import emcompute as emc
from emcompute.arrays import calls
from emcompute.core.layout import dense_layout
from emcompute.graph import nodes
from emcompute.graph.functions import called, expanded
from emcompute.graph.nodes import Node
from emcompute.graph.primitives import Cast
from emcompute.graph.printing import describe
from emcompute.ops.scan.scan import Cumulate
from emcompute.plans.planner import Operand

FLOAT = np.dtype("f4")
X = nodes.leaf(TARGET, Operand.given(0, dense_layout((2, 3), FLOAT)))


@pytest.fixture
def planned(caplog):
    caplog.set_level(logging.DEBUG, "emcompute.graphs")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "emcompute.graphs"]


def test_views_stay_in_a_graph_beside_its_operations(vulkan, planned):
    x = emc.asarray(np.arange(6, dtype=FLOAT).reshape(2, 3), device=vulkan)
    total = (x * 2.5)[:, ::2].sum(1)
    assert total.tolist() == [5, 20]
    assert planned()[0].splitlines()[1:] == [
        "%0 = Input(operand=<offset 0, strides (12, 4)>): float32[2, 3]",
        "%1 = multiply(%0, number 0): float32[2, 3]",
        "%2 = view(%1, offset=0, shape=(2, 2), strides=(12, 8), dtype=float32, is_stored=False): "
        "float32[2, 2]",
        "%3 = sum(%2, axis=1, keepdims=False, dtype=None): float32[2]",
    ]


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("copy", lambda x: x.copy()),
        ("fill", lambda x: x.fill(3)),
        ("assignment", lambda x: x.__setitem__(slice(1), x[1:2])),
        ("assignment", lambda x: x.__setitem__([0, 2], x[1])),
        ("at", lambda x: emc.add.at(x, [0, 0], 1)),
        ("arange", lambda x: emc.arange(5, device=x.device)),
        ("draw", lambda x: emc.random.default_rng(0, x.device).random(3)),
    ],
)
def test_copies_and_assignments_are_primitives(vulkan, planned, name, action):
    emc.eval(action(x := emc.asarray(np.ones(3, FLOAT), device=vulkan)), x)
    assert any(f" = {name}(" in graph for graph in planned())


def test_an_operation_expands_into_named_primitives():
    (total,) = called(TARGET, calls.reducing(calls.SUM, 0, False, None), [X])
    assert describe([expanded(total)]).splitlines()[1].startswith("%1 = Reduce(%0, name=sum, ")


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        (Node(TARGET, Cast(), FLOAT, (2, 3), X, X), "2 operands"),
        (Node(TARGET, Cast(), FLOAT, (4,), X), "does not broadcast"),
        (X.with_shape((6,)), "another shape"),
        (Node(TARGET, Cumulate("cumsum", None, 0, False), FLOAT, (2, 3), X), "reducer is None"),
    ],
)
def test_a_wrong_graph_is_found(node, problem):
    with pytest.raises(AssertionError, match=problem):
        verify([node])
