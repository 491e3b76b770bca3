"""What is no function of one thread's values: atomics, subgroups, and the forms of statements."""

import functools
import itertools
import operator
import random
from functools import partial

import numpy as np

from .cases import LANES, THREADS, Case, exactly
from .model import SHAPES
from .snippets import SNIPPETS
from .values import FLOATS, INTEGERS, Type, bits, fitted, literal, samples

_UPDATES = {
    "Store": lambda old, new: new,
    "Exchange": lambda old, new: new,
    "Add": operator.add,
    "Sub": operator.sub,
    "Max": max,
    "Min": min,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
}
_FOLDS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": min,
    "Max": max,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
}
#: The lane whose value a lane gets, from its own number and the second operand.
_MOVES = {
    "subgroupBroadcastFirst({})": lambda lane, _: 0,
    "subgroupBroadcast({}, {})": lambda lane, n: n,
    "subgroupShuffle({}, {})": lambda lane, n: n,
    "subgroupShuffleXor({}, {})": operator.xor,
    "subgroupShuffleUp({}, {})": operator.sub,
    "subgroupShuffleDown({}, {})": operator.add,
    "quadBroadcast({}, {})": lambda lane, n: n,
    "quadSwapX({})": lambda lane, _: lane ^ 1,
    "quadSwapY({})": lambda lane, _: lane ^ 2,
    "quadSwapDiagonal({})": lambda lane, _: lane ^ 3,
}


def entries():
    for family in (_atomics, _subgroups, _overrides, _snippets):
        for name, make, *arguments in family():
            yield name, partial(make, name, *arguments)


def _atomics():
    operands = ("input", "negated", "literal", "untyped")
    for scalar, space in itertools.product((*INTEGERS, "f32"), ("storage", "workgroup")):
        updates = [*_UPDATES, "CompareExchangeWeak"]
        if scalar == "f32":
            updates = updates[:4] if space == "storage" else []
        for update, operand in itertools.product(updates, operands):
            if operand != "negated" or scalar[0] != "u":
                name = f"atomic{update}(atomic<{scalar}>), {operand}, {space}"
                yield name, _atomic, scalar, space, update, operand


def _atomic(name, scalar, space, update, operand):
    """Each thread has an atomic of its own."""
    rng, pool = random.Random(name), samples(scalar)
    olds, news = (rng.choices(pool, k=THREADS) for _ in range(2))
    inputs = [(scalar, olds), (scalar, news)]
    if operand == "negated":
        text, news = "-IN1", [fitted(scalar, -new) for new in news]
    elif operand == "input":
        text = "IN1"
    else:
        news = [fitted(scalar, 6 if scalar[0] == "u" else -6)] * THREADS
        text = literal(scalar, news[0], operand == "literal")
    declared = "BOUND var<storage, read_write>" if space == "storage" else "var<workgroup>"
    head = f"{declared} cells$: array<atomic<{scalar}>, {THREADS}>;"
    call, outputs = f"OUT1 = atomic{update}(cell, {text});", [exactly(scalar, olds)]
    if update == "CompareExchangeWeak":
        hopes = [old if n % 2 else rng.choice(pool) for n, old in enumerate(olds)]
        inputs.append((scalar, hopes))
        call = f"""loop {{ let r = atomic{update}(cell, IN2, {text});
            if r.exchanged || r.old_value != IN2 {{ OUT1 = r.old_value; break; }} }}"""
        after = [n if old == hope else old for old, n, hope in zip(olds, news, hopes, strict=True)]
    else:
        after = [fitted(scalar, number) for number in map(_UPDATES[update], olds, news)]
    if update == "Store":
        call, outputs = call.removeprefix("OUT1 = "), []
    body = f"""let cell = &cells$[thread]; atomicStore(cell, IN0); {call}
        OUT0 = atomicLoad(cell); atomicStore(cell, 0);"""
    buffers = {"cells$": (bytes(bits(scalar) // 8 * THREADS),) * 2} if space == "storage" else None
    return Case(name, body, inputs, [exactly(scalar, after), *outputs], head, buffers=buffers)


def _subgroups():
    for scalar, shape in itertools.product((*INTEGERS, *FLOATS), SHAPES):
        kind = Type(scalar, shape)
        for fold, scan in itertools.product(_FOLDS, ("", "Inclusive", "Exclusive")):
            is_defined = scalar in INTEGERS or fold in ("Add", "Mul", "Min", "Max")
            if is_defined and (not scan or fold in ("Add", "Mul")):
                form, meaning = f"subgroup{scan}{fold}({{}})", partial(_folded, fold, scan)
                for value in ("input", "constant"):
                    yield (
                        f"{form.format(kind)}, {value}, alone",
                        _across,
                        kind,
                        form,
                        meaning,
                        value,
                    )
        for form, move in _MOVES.items():
            seconds = ["2u"]
            if form.count("{}") == 2:
                seconds += ["2", "(1 + 1)", "two$"]
                seconds += ["2i"] * ("Broadcast" in form or "Shuffle(" in form)
                seconds += ["(2 + 0 * lane)", "i32(2 + 0 * lane)"] * ("Shuffle(" in form)
            for second in seconds:
                name = f"{form.format(kind, 'n')}, {second}, alone"
                yield name, _across, kind, form.format("{}", second), partial(_moved, move), "input"


def _folded(fold, scan, lane, numbers):
    end = {"": LANES, "Inclusive": lane + 1, "Exclusive": lane}[scan]
    return functools.reduce(_FOLDS[fold], numbers[:end] or [int(fold == "Mul")])


def _moved(move, lane, numbers):
    source = move(lane, 2)
    return numbers[source] if 0 <= source < LANES else None


def _across(name, kind, form, meaning, value):
    rng, scalar = random.Random(name), kind.scalar
    pool = [-2.0, -0.5, 0.25, 1.0, 1.5, 3.0] if scalar in FLOATS else samples(scalar)
    columns = [rng.choices(pool, k=THREADS) for _ in np.ndindex(kind.shape)]
    parts = [f"IN{n}" for n in range(len(columns))]
    if value == "constant":
        columns = [[fitted(scalar, n + 2)] * THREADS for n in range(len(columns))]
        parts = [literal(scalar, each[0], scalar not in ("i32", "f32")) for each in columns]
    body = f"let r: {kind} = {form.format(kind.made_of(parts))};"
    body += "".join(f"OUT{n} = {part};" for n, part in enumerate(kind.components("r")))
    outputs = []
    for column in columns:
        groups = [column[first : first + LANES] for first in range(0, THREADS, LANES)]
        results = [meaning(lane, group) for group in groups for lane in range(LANES)]
        outputs.append(exactly(scalar, [each and fitted(scalar, each) for each in results]))
    return Case(name, body, [(scalar, column) for column in columns], outputs, "const two$ = 2;")


def _overrides():
    for seed in range(60):
        yield f"overrides that depend on each other, seed {seed}, alone", _override_graph


def _override_graph(name):
    """Overrides, and the variables that they size or start, declared in any order."""
    rng, values, constants, lines, uses = random.Random(name), {"3": 3}, {}, [], []
    for number in range(8):
        a, b, own = *rng.choices([*values], k=2), f"o{number}$"
        text, value = rng.choice(
            [
                (a, values[a]),
                (f"{a} + {b}", values[a] + values[b]),
                (f"max({a}, {b} / 2)", max(values[a], values[b] // 2)),
                (f"vec2({a}, {b}).y", values[b]),
            ]
        )
        form = rng.choice(["default", "default", "given", "both", "array", "private"])
        if form == "array":
            lines.append(f"var<workgroup> {own}: array<i32, {text}>;")
            last = f"{own}[{value - 1} * IN0]"
            uses.append((f"if lane == 0 {{ {last} = 9; }} workgroupBarrier();", last, 9))
            continue
        if form in ("given", "both"):
            constants[own] = value = rng.randint(1, 5)
        keyword = "var<private>" if form == "private" else "override"
        lines.append(f"{keyword} {own}: i32{'' if form == 'given' else ' = ' + text};")
        values |= {own: value} if form != "private" else {}
        uses.append(("", own, value))
    rng.shuffle(lines)
    uses = rng.sample(uses, 5)
    body = "".join(f"{before} OUT{n} = {text};" for n, (before, text, _) in enumerate(uses))
    outputs = [exactly("i32", value) for *_, value in uses]
    return Case(name, body, [("i32", [1] * THREADS)], outputs, " ".join(lines), constants)


def _snippets():
    for title, (text, *results) in SNIPPETS.items():
        yield f"{title}, statement, alone", _snippet, text, results


def _snippet(name, text, results):
    head, _, body = text.rpartition("---")
    outputs = [
        exactly("i32", [result(t % LANES) for t in range(THREADS)] if callable(result) else result)
        for result in results
    ]
    constants = {"zero$": 0} if "override zero$" in head else None
    return Case(name, f"let one = IN0; {body}", [("i32", [1] * THREADS)], outputs, head, constants)
