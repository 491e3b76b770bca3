"""Fits scikit-learn's estimators on the GPU, and compares them with the same on NumPy.

It needs `pip install ".[examples]"`. The estimators follow the arrays that they are given.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # Before SciPy is imported.

import numpy as np
import sklearn
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import emcompute as emc


def analyse(table, grower):
    scaled = StandardScaler().fit_transform(table)
    components = PCA(5, svd_solver="full").fit_transform(scaled)
    alcohol = Ridge(solver="svd").fit(scaled[:, 1:], table[:, 0]).predict(scaled[:, 1:])
    chances = LinearDiscriminantAnalysis().fit(components, grower).predict_proba(components)
    return {"StandardScaler": scaled, "PCA": components, "Ridge": alcohol, "LDA": chances}


if __name__ == "__main__":
    sklearn.set_config(array_api_dispatch=True)
    table, grower = load_wine(return_X_y=True)
    expected = analyse(table, grower)
    for name, found in analyse(emc.asarray(table, np.float32), emc.asarray(grower)).items():
        np.testing.assert_allclose(found.numpy(), expected[name], atol=1e-4)
        print(f"{name} agrees with NumPy")
