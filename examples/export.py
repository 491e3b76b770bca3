"""Exports two programs that then need no Python: python export.py FOLDER

FOLDER/c is for c_examples/exported, and FOLDER/web is a page: python -m http.server -d FOLDER/web
"""

import json
import shutil
import sys
from pathlib import Path

from reaction_diffusion import RATES, STEP, seeded
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import emcompute as emc
from emcompute import nn

SIZE = 128
folder = Path(sys.argv[1])
react = emc.Kernel(STEP, template={"size": SIZE})
cells, spare = emc.asarray(seeded(SIZE)), emc.empty((SIZE, SIZE, 2))


def pattern():
    """Each run takes twenty more steps, and gives the cells' colours."""
    for _ in range(10):
        react.run((SIZE, SIZE), before=cells, after=spare, rates=RATES)
        react.run((SIZE, SIZE), before=spare, after=cells, rates=RATES)
    level = cells[..., 1]
    colours = emc.stack([6 * level**2, 0.1 + 2.5 * level, 0.25 + 1.5 * level, level + 1], -1)
    return (255 * colours.clip(0, 1)).astype(emc.uint8)


emc.export(pattern, {}, folder / "c", name="pattern")
emc.export(pattern, {}, folder / "web/pattern", name="pattern", language="js")

pictures, labels = load_digits(return_X_y=True)
trained = MLPClassifier([32], max_iter=900, random_state=0).fit(pictures[20:], labels[20:])
first, second, *biases = (emc.asarray(x, emc.float32) for x in trained.coefs_ + trained.intercepts_)


def read(pixels):
    hidden = nn.dense(pixels, first, biases[0], "relu")
    return nn.dense(hidden, second, biases[1]).argmax(-1).astype(emc.int32)


emc.export(read, {"pixels": emc.empty(64)}, folder / "web/digits", name="digits", language="js")
(folder / "web/pictures.json").write_text(json.dumps(pictures[10:20].tolist()))
shutil.copy(Path(__file__).with_suffix(".html"), folder / "web/index.html")
