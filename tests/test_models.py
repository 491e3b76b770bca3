"""The examples that download pretrained weights, which `make test-models` runs."""

import numpy as np
import pytest
from nn import reference
from PIL import Image
from sklearn.datasets import load_sample_image

import emcompute as emc
from examples import resnet18

pytestmark = pytest.mark.models


def test_resnet18_agrees_with_a_float64_reference():
    weights = resnet18.load_weights()
    x = resnet18.prepare(Image.fromarray(load_sample_image("china.jpg")))
    on_gpu = {name: emc.asarray(values) for name, values in weights.items()}
    logits = resnet18.resnet18(emc.asarray(x), on_gpu).numpy()
    np.testing.assert_allclose(logits, resnet18.resnet18(x, weights, reference), atol=1e-3)
    assert 698 in np.argsort(-logits[0])[:3]  # "palace": the picture is of the Summer Palace.
