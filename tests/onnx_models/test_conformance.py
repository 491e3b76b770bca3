"""The operator tests of `onnx.backend.test`, for those on numeric tensors of our dtypes."""

import functools
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node
from onnx.reference import ReferenceEvaluator
from onnx_models.building import by_onnxruntime
from support import STRESS

import emcompute as emc

pytestmark = pytest.mark.slow

DTYPES = {*range(1, 8), *range(9, 17)}
PARTS = 4 if STRESS == 1 else 16

#: These expect NumPy's own random numbers.
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero)")
#: These expect more digits than their own steps give, so the reference evaluator fails them too.
BY_THE_EVALUATOR = re.compile(r"small_lo.+_expanded")
#: It counts what a last window overhangs, and PyTorch and ONNX Runtime do not.
BY_ONNXRUNTIME = re.compile(
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
#: These allow less than a rounding of their largest value.
BY_ROUNDING = re.compile(r"dft_inverse|attention_4d_causal_fp16_expanded")
OTHERWISE = RANDOM, BY_THE_EVALUATOR, BY_ONNXRUNTIME, BY_ROUNDING


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        every = node.collect_testcases(None)
    return [
        case
        for case in every
        if all(
            value.type.tensor_type.elem_type in DTYPES
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def arrays(values):
    return [
        numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for x in values
    ]


def loaded(case, device):
    try:
        return emc.onnx.load(case.model, device)
    except emc.UnsupportedError:
        return None


def check(case, model):
    for given, expected in case.data_sets:
        inputs, expected = dict(zip(model.inputs, arrays(given), strict=True)), arrays(expected)
        if BY_THE_EVALUATOR.search(case.name):
            expected = ReferenceEvaluator(case.model).run(None, inputs)
        elif BY_ONNXRUNTIME.search(case.name):
            expected = by_onnxruntime(case.model, inputs)
        for found, wanted in zip(model(inputs).values(), arrays(expected), strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), case.name
            found, rtol, atol = found.numpy(), case.rtol, case.atol
            if wanted.dtype == emc.bfloat16:  # As the suite's own runner does.
                found, wanted, rtol = np.float32(found), np.float32(wanted), max(rtol, 2**-6)
            if BY_ROUNDING.search(case.name):
                atol = max(atol, np.finfo(wanted.dtype).eps * abs(wanted).max())
            if not RANDOM.search(case.name):
                np.testing.assert_allclose(found, wanted, rtol, atol, err_msg=case.name)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", range(PARTS))
def test_a_model_is_refused_or_gives_the_right_result(vulkan, part):
    """`make stress` runs them all. Otherwise a function's expansion runs through the function."""
    for case in cases()[part::PARTS]:
        if (STRESS > 1 or "_expanded" not in case.name) and (model := loaded(case, vulkan)):
            check(case, model)


def test_few_cases_are_refused_or_judged_otherwise(vulkan):
    plain = [case for case in cases() if not any(each.search(case.name) for each in OTHERWISE)]
    assert sum(loaded(case, vulkan) is not None for case in plain) >= 0.95 * len(cases()) > 1900
