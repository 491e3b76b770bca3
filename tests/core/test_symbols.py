"""A run on Symbols holds for a length only if a run on that length gives the same."""

import random

import pytest
from support import STRESS

from emcompute.core.geometry import ceildiv, power_of_two
from emcompute.core.symbols import Formulas, Symbol

FORMS = """{} + {}; {} - {}; {} * {}; {} // (abs({}) + 1); {} % (abs({}) + 2); min({}, {})
    ({} if {} == 8 else 3); ({} if {} else -1); ceildiv({}, 4) + power_of_two({})
    ({} >> 2) + ({} << 1); (({} != 5) + ({} <= 11)); ({} & 3) + len(range({} % 3))"""


def formula(rng, depth):
    if not depth:
        return rng.choice(["m", "n", "m", "n", str(rng.randint(-3, 9))])
    form = rng.choice(FORMS.replace("\n", ";").split(";")).strip()
    return "(" + form.format(*[f"({formula(rng, depth - 1)})" for _ in "ab"]) + ")"


@pytest.mark.parametrize("seed", range(4 * STRESS))
def test_random_formulas(seed):
    rng, served = random.Random(seed), 0
    names = {"ceildiv": ceildiv, "power_of_two": power_of_two}
    for _ in range(50):
        text, formulas = formula(rng, rng.randint(1, 3)), Formulas()
        symbols = {name: formulas.symbol(name, rng.randint(0, 20)) for name in "mn"}
        result = eval(text, names, symbols)
        lines = [*formulas.lines(), f"return {result.text if type(result) is Symbol else result}"]
        exec("def shortcut(m, n):\n " + "\n ".join(lines), scope := {})
        own = [symbol.term.value for symbol in symbols.values()]
        for m, n in [own, *[(rng.randint(0, 20), rng.randint(0, 20)) for _ in range(40)]]:
            found = scope["shortcut"](m, n)
            assert found == eval(text, names, {"m": m, "n": n}) or (found is None and [m, n] != own)
            served += found is not None
    assert served > 400


def test_only_a_symbol_over_itself_is_one():
    n = Formulas().symbol("n", 7)
    assert [int((n - 2) // (n - 1)), (n - 1) // (n - 1)] == [0, 1]  # -1 and -2 have one hash.
