"""Every operator, conversion and built-in function of values, with its types and its meaning.

It is written from the specification's words and shares no code with the library. The 64-bit types,
which the specification lacks, follow the rules of the 32-bit ones.
"""

import itertools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .values import (
    CONCRETE,
    FLOATS,
    INTEGERS,
    SIGNED,
    Type,
    bits,
    dtype,
    each,
    fitted,
    limits,
    samples,
)

SHAPES, VECTORS = [(), (2,), (3,), (4,)], [(2,), (3,), (4,)]
MATRICES = [*itertools.product((2, 3, 4), repeat=2)]
REALS, WHOLE = (*FLOATS, "float"), (*INTEGERS, "int")
NUMBERS = REALS + WHOLE
U32, BOOL = Type("u32"), Type("bool")
#: The error of a few operations, as a share of the largest of 1, the operands and the result.
ROUNDING = {"f16": 2**-7, "f32": 2**-19, "f64": 2**-48}
#: WGSL allows the elementary functions far more.
ELEMENTARY = {"f16": 2**-5, "f32": 2**-10, "f64": 2**-22}


class Overload(NamedTuple):
    #: With `{}` for each operand.
    form: str
    parameters: tuple[Type, ...]
    result: Type
    #: Takes and gives arrays. It raises ArithmeticError or ValueError where any result will do.
    meaning: Callable
    errors: dict[str, float] | None = None
    #: Whether constant operands are allowed. At run time, the others have a result too.
    allows: Callable = lambda *operands: True
    #: The numbers to try for an operand, by position, if not its type's samples.
    pools: dict[int, list] | None = None
    #: How many of the first operands decide the result's type, if not all.
    deciding: int | None = None


def _clamp(x, low, high):
    return min(max(x, low), high)


def _quotient(a, b):
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else a


def _remainder(a, b):
    if not isinstance(a, float):
        return a - b * _quotient(a, b) if b else 0
    if 0 < abs(a / b - round(a / b)) < 0.02 or (a % b == 0 and abs(math.frexp(b)[0]) != 0.5):
        raise ValueError("the quotient may be rounded to either side of a whole number")
    return math.fmod(a, b)


def _operators():
    arithmetic = {"+": operator.add, "-": operator.sub, "*": operator.mul}
    arithmetic |= {"/": _quotient, "%": _remainder}
    comparisons = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    equalities = {"==": operator.eq, "!=": operator.ne}
    bitwise = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
    for scalar, shape in itertools.product((*NUMBERS, "bool"), SHAPES):
        own, one = Type(scalar, shape), Type(scalar)
        for sign, meaning in (equalities | (comparisons if scalar != "bool" else {})).items():
            yield Overload(
                f"({{}} {sign} {{}})", (own, own), own.of("bool"), partial(each, meaning)
            )
        for sign, meaning in bitwise.items():
            if scalar in WHOLE or (scalar == "bool" and sign != "^"):
                yield Overload(f"({{}} {sign} {{}})", (own, own), own, partial(each, meaning))
        if scalar == "bool":
            yield Overload("(!{})", (own,), own, partial(each, operator.not_))
            continue
        if scalar[0] != "u":
            yield Overload("(-{})", (own,), own, operator.neg)
        for sign, meaning in arithmetic.items():
            for pair in dict.fromkeys([(own, own), (own, one), (one, own)]):
                row = Overload(f"({{}} {sign} {{}})", pair, own, partial(each, meaning), ROUNDING)
                yield row._replace(allows=partial(_divides, scalar)) if sign in "/%" else row
        if scalar in WHOLE:
            yield Overload("(~{})", (own,), own, operator.invert)
            yield from _shifts(own)
    yield Overload("({} && {})", (BOOL, BOOL), BOOL, partial(each, operator.and_))
    yield Overload("({} || {})", (BOOL, BOOL), BOOL, partial(each, operator.or_))


def _divides(scalar, a, b):
    return np.all(b != 0) and (scalar[0] != "i" or not np.any((a == limits(scalar)[0]) & (b == -1)))


def _shifts(own):
    size, (low, high) = bits(own.scalar), limits(own.scalar)
    counts = [0, 1, 5, 20] if own.scalar == "int" else [0, 1, 5, 31, 32, 33, size - 1, size, 1000]
    shift = partial(Overload, parameters=(own, own.of("u32")), result=own, pools={1: counts})
    yield shift(
        "({} << {})",
        meaning=lambda a, n: a << n % size,
        allows=lambda a, n: np.all(n < size) and np.all((low <= a << n) & (a << n <= high)),
        deciding=1,
    )
    yield shift(
        "({} >> {})",
        meaning=lambda a, n: a >> n % size,
        allows=lambda a, n: np.all(n < size),
        deciding=1,
    )


def _smoothstep(low, high, x):
    if abs(high - low) < 0.5:
        raise ValueError("so steep a step magnifies every error")
    t = _clamp((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _power(x, y):
    if x <= 0:
        raise ValueError("WGSL defines it by a logarithm")
    return x**y


def _angle(y, x):
    if x == 0 or y == 0:
        raise ValueError("its accuracy is given for normal numbers only")
    return math.atan2(y, x)


#: By the error that they are allowed: the number of operands, and the meaning.
_OF_REALS = [
    (
        None,
        {
            **{name: (1, getattr(math, name)) for name in ("ceil", "floor", "trunc")},
            "round": (1, round),
            "saturate": (1, lambda x: _clamp(x, 0, 1)),
            "step": (2, operator.le),
        },
    ),
    (
        ROUNDING,
        {
            "degrees": (1, math.degrees),
            "radians": (1, math.radians),
            "fma": (3, lambda a, b, c: a * b + c),
            "fract": (1, lambda x: x - math.floor(x)),
            "inverseSqrt": (1, lambda x: 1 / math.sqrt(x)),
            "mix": (3, lambda a, b, t: a * (1 - t) + b * t),
            "smoothstep": (3, _smoothstep),
            "sqrt": (1, math.sqrt),
        },
    ),
    (
        ELEMENTARY,
        {
            **{name: (1, getattr(math, name)) for name in ("exp", "exp2", "log", "log2")},
            **{
                name: (1, getattr(math, name))
                for stem in ("sin", "cos", "tan")
                for name in (stem, f"a{stem}", f"{stem}h", f"a{stem}h")
            },
            "tan": (1, lambda x: math.sin(x) / _clear(math.cos(x))),
            "atan2": (2, _angle),
            "pow": (2, _power),
        },
    ),
]
_LARGE = [0.49999997, 3.5, 1023.5, 2**23 + 1, 2**31, 3e9, 2**32 + 0.5, 2**52 + 1, 1e19, 1e30]


def _with_large(scalar, sizes=_LARGE):
    largest = float(np.finfo(dtype(scalar)).max)
    signed = [sign * size for size in (*sizes, 60000) for sign in (1, -1) if size <= largest]
    return [*samples(scalar), *(fitted(scalar, number) for number in signed)]


def _call(name, count):
    return f"{name}({', '.join(['{}'] * count)})"


def _real_functions():
    for scalar, shape in itertools.product((*REALS, "int"), SHAPES):
        own = Type(scalar, shape)
        result = own.of("float") if scalar == "int" else own
        for errors, functions in _OF_REALS:
            for name, (count, meaning) in functions.items():
                if scalar == "f64" and errors is ELEMENTARY:
                    continue  # No driver has them, and tests/kernel checks that they are refused.
                if scalar == "int" and name == "atanh":
                    continue  # Only 0 would do.
                is_unbounded = scalar in FLOATS and (errors is None or name in ("tanh", "atan"))
                pools = {0: _with_large(scalar)} if is_unbounded else None
                row = (own,) * count, result, partial(each, meaning), errors
                yield Overload(_call(name, count), *row, pools=pools)
        if scalar == "int":
            continue
        if shape:
            blend = partial(each, _OF_REALS[1][1]["mix"][1])
            yield Overload("mix({}, {}, {})", (own, own, Type(scalar)), own, blend, ROUNDING)
        whole = own.of("int" if scalar == "float" else "i32")
        scaling = (own, whole), own, partial(each, math.ldexp)
        yield Overload("ldexp({}, {})", *scaling, pools={1: [-9, -1, 0, 1, 3, 12]}, deciding=1)
        for form, result, meaning in [
            ("frexp({}).fract", own, lambda x: math.frexp(x)[0]),
            ("frexp({}).exp", whole, lambda x: math.frexp(x)[1]),
            ("modf({}).fract", own, lambda x: math.modf(x)[0]),
            ("modf({}).whole", own, lambda x: math.modf(x)[1]),
        ]:
            yield Overload(form, (own,), result, partial(each, meaning))
        if scalar in ("f32", "float"):
            halved = partial(each, partial(fitted, "f16"))
            yield Overload("quantizeToF16({})", (own,), own.of("f32"), halved, {"f32": 2**-10})


def _is_ordered(x, low, high):
    return np.all(low <= high)


def _bounded(x, low, high):
    if isinstance(x, float) and low > high:
        raise ValueError("it may be the median")
    return _clamp(x, low, high)


def _number_functions():
    for scalar, shape in itertools.product((*NUMBERS, "bool"), SHAPES):
        own = Type(scalar, shape)
        for condition in dict.fromkeys([BOOL, own.of("bool")]):
            choice = partial(each, lambda a, b, is_second: b if is_second else a)
            yield Overload("select({}, {}, {})", (own, own, condition), own, choice, deciding=2)
        if scalar == "bool":
            yield Overload("all({})", (own,), BOOL, np.all)
            yield Overload("any({})", (own,), BOOL, np.any)
            continue
        yield Overload("abs({})", (own,), own, abs)
        yield Overload("min({}, {})", (own, own), own, partial(each, min))
        yield Overload("max({}, {})", (own, own), own, partial(each, max))
        yield Overload(
            "clamp({}, {}, {})", (own,) * 3, own, partial(each, _bounded), None, _is_ordered
        )
        if scalar[0] != "u":
            yield Overload("sign({})", (own,), own, partial(each, lambda x: (x > 0) - (x < 0)))
        if shape:
            yield Overload("dot({}, {})", (own, own), Type(scalar), np.dot, ROUNDING)


def _bit_functions(own):
    result = own.concrete
    size, is_signed = bits(result.scalar), result.scalar in SIGNED

    def digits(x):
        return f"{x % 2**size:0{size}b}"

    def field(offset, count):
        return min(offset, size), min(count, size - min(offset, size))

    def extracted(x, offset, count):
        offset, count = field(offset, count)
        part = (x >> offset) % 2**count
        return part - 2**count if is_signed and count and part >> (count - 1) else part

    def inserted(x, new, offset, count):
        offset, count = field(offset, count)
        mask = (2**count - 1) << offset
        return (x & ~mask) | ((new << offset) & mask)

    for name, meaning in {
        "countOneBits": lambda x: digits(x).count("1"),
        "countLeadingZeros": lambda x: (digits(x) + "1").index("1"),
        "countTrailingZeros": lambda x: (digits(x)[::-1] + "1").index("1"),
        "firstLeadingBit": lambda x: max(x, ~x).bit_length() - 1,
        "firstTrailingBit": lambda x: digits(x)[::-1].find("1"),
        "reverseBits": lambda x: int(digits(x)[::-1], 2),
    }.items():
        yield Overload(f"{name}({{}})", (own,), result, partial(each, meaning))
    places = [0, 1, 4, 8, 13, 31, 32, 36, size - 8, size, 2**32 - 1]
    for name, count, meaning in [("extractBits", 1, extracted), ("insertBits", 2, inserted)]:
        yield Overload(
            _call(name, count + 2),
            (*[own] * count, U32, U32),
            result,
            partial(each, meaning),
            allows=lambda *operands: sum(operands[-2:]) <= size,
            pools={count: places, count + 1: places},
            deciding=count,
        )


def _length(v):
    return math.sqrt(np.sum(v * v))


def _clear(number):
    if abs(number) < 0.1:
        raise ValueError("rounding may decide its sign")
    return number


def _refract(ray, normal, ratio):
    cosine = np.dot(normal, ray)
    k = _clear(1 - ratio * ratio * (1 - cosine * cosine))
    return ray * 0 if k < 0 else ratio * ray - (ratio * cosine + math.sqrt(k)) * normal


def _geometry(scalar):
    one, small = Type(scalar), dict.fromkeys(range(3), (0.0, 0.25, -0.5, 0.75, 1.0, -1.0, 1.5))
    row = partial(Overload, errors=ROUNDING)
    for own in (Type(scalar, shape) for shape in SHAPES):
        yield row("length({})", (own,), one, _length)
        yield row("distance({}, {})", (own, own), one, lambda a, b: _length(a - b))
    for own in (Type(scalar, shape) for shape in VECTORS):
        yield row("normalize({})", (own,), own, lambda v: v / _length(v))
        facing = lambda a, b, c: a if _clear(np.dot(b, c)) < 0 else -a  # noqa: E731
        yield row("faceForward({}, {}, {})", (own,) * 3, own, facing)
        reflected = lambda a, n: a - 2 * np.dot(n, a) * n  # noqa: E731
        yield row("reflect({}, {})", (own, own), own, reflected, pools=small)
        yield row("refract({}, {}, {})", (own, own, one), own, _refract, pools=small)
        if own.shape == (3,):
            yield row("cross({}, {})", (own, own), own, np.cross)
    # An array's first index is the column here, so each product is the transposed one.
    for columns, rows in MATRICES:
        own = Type(scalar, (columns, rows))
        across, down = Type(scalar, (columns,)), Type(scalar, (rows,))
        yield row("({} + {})", (own, own), own, operator.add)
        yield row("({} - {})", (own, own), own, operator.sub)
        yield row("({} * {})", (own, one), own, operator.mul)
        yield row("({} * {})", (one, own), own, operator.mul)
        yield row("({} * {})", (own, across), down, lambda m, v: v @ m)
        yield row("({} * {})", (down, own), across, lambda v, m: m @ v)
        for count in (2, 3, 4):
            right, product = Type(scalar, (count, columns)), Type(scalar, (count, rows))
            yield row("({} * {})", (own, right), product, lambda a, b: b @ a)
        yield Overload("transpose({})", (own,), Type(scalar, (rows, columns)), np.transpose)
        if columns == rows:
            determinant = lambda m: np.linalg.det(m.astype(float))  # noqa: E731
            yield row("determinant({})", (own,), one, determinant, pools=small)


def _reinterpreted(given, wanted, value):
    numbers = np.array(np.ravel(value).tolist(), given).view(wanted)
    if numbers.dtype.kind == "f":
        smallest = np.finfo(wanted).tiny
        if not all(x == 0 or smallest <= abs(x) < math.inf for x in numbers.tolist()):
            raise ValueError("a device may change what is no normal number")
    return np.array(numbers.tolist(), object)


def _packing():
    def packed(code, convert, v):
        return _reinterpreted(code, "u4", each(convert, v))

    def unpacked(code, convert, word):
        return each(convert, _reinterpreted("u4", code, word))

    def quantised(low, top, x):
        scaled = top * _clamp(x, low, 1)
        if abs(scaled % 1 - 0.5) < 0.01:
            raise ValueError("drivers break a tie either way")
        return math.floor(0.5 + scaled)

    for name, code in {
        "4x8snorm": "i1",
        "4x8unorm": "u1",
        "2x16snorm": "i2",
        "2x16unorm": "u2",
    }.items():
        vector, top, low = Type("f32", (int(name[0]),)), np.iinfo(code).max, -(code[0] == "i")
        pack = partial(packed, code, partial(quantised, low, top))
        yield Overload(f"pack{name}({{}})", (vector,), U32, pack)
        unpack = partial(unpacked, code, lambda field, top=top: max(field / top, -1))
        yield Overload(f"unpack{name}({{}})", (U32,), vector, unpack, ROUNDING)
    pair, exact = Type("f32", (2,)), {0: samples("f16")}
    yield Overload("pack2x16float({})", (pair,), U32, partial(packed, "f2", float), pools=exact)
    halves = partial(unpacked, "f2", float)
    yield Overload("unpack2x16float({})", (U32,), pair, halves, pools={0: _WORDS})
    for letter in "iu":
        vector, code, name = Type(f"{letter}32", (4,)), f"{letter}1", f"{letter.upper()}8"
        clamped = partial(_clamp, low=np.iinfo(code).min, high=np.iinfo(code).max)
        yield Overload(
            f"pack4x{name}({{}})", (vector,), U32, partial(packed, "u1", lambda x: x % 256)
        )
        yield Overload(f"pack4x{name}Clamp({{}})", (vector,), U32, partial(packed, code, clamped))
        fields = partial(unpacked, code, int)
        yield Overload(f"unpack4x{name}({{}})", (U32,), vector, fields)
        product = lambda a, b, fields=fields: fields(a) @ fields(b)  # noqa: E731
        yield Overload(f"dot4{name}Packed({{}}, {{}})", (U32, U32), Type(vector.scalar), product)


#: Words that are normal numbers as a float of any size.
_WORDS = [0, 0x40003C00, 0x3C00BC01, 0x12345678, 0xC1234567, 0xB5553555]


def _converted(given, wanted, x):
    """A float goes to the nearest integer towards zero that both types hold."""
    if given[0] != "f" or wanted[0] not in "iu":
        return x
    low, high = limits(wanted)
    spare = max(high.bit_length() - np.finfo(dtype(given)).nmant - 1, 0)
    return _clamp(math.trunc(x), low, high >> spare << spare)


def _conversions():
    for given, wanted in itertools.product((*CONCRETE, "int", "float"), CONCRETE):
        meaning = partial(each, partial(_converted, given, wanted))
        pools = {0: _with_large(given)} if given in FLOATS else None
        if given in ("int", "float") and wanted[0] == "u":
            pools = {0: [abs(number) for number in samples(given)]}
        # A number between two floats may become either.
        errors = {"f16": 2**-10, "f32": 2**-23, "f64": 2**-52}
        for shape in SHAPES + MATRICES * (given[0] == wanted[0] == "f"):
            result = Type(wanted, shape)
            yield Overload(
                f"{result}({{}})", (result.of(given),), result, meaning, errors, pools=pools
            )
    for scalar, (count,) in itertools.product((*NUMBERS, "bool"), VECTORS):
        own, one = Type(scalar, (count,)), Type(scalar)
        yield Overload(f"vec{count}({{}})", (one,), own, partial(np.full, count, dtype=object))
        yield Overload("{}.yxy", (own,), Type(scalar, (3,)), lambda v: v[[1, 0, 1]])
        index = {1: range(count)}
        yield Overload("{}[{}]", (own, U32), one, lambda v, i: v[int(i)], pools=index, deciding=1)
        if count > 2:
            joined = lambda *parts: np.hstack(parts)  # noqa: E731
            yield Overload(
                f"vec{count}({{}}, {{}})", (one, Type(scalar, (count - 1,))), own, joined
            )


def bitcasts():
    """Each pair of types, and whether one can be taken for the other."""
    types = [Type(scalar, shape) for scalar in CONCRETE for shape in SHAPES]
    for pair in itertools.product(types, repeat=2):
        sizes = {dtype(kind.scalar).itemsize * math.prod(kind.shape) for kind in pair}
        yield *pair, len(sizes) == 1 and all(kind.scalar != "bool" for kind in pair)


def _bitcasts():
    for given, wanted, is_valid in bitcasts():
        if is_valid:
            codes = dtype(given.scalar), dtype(wanted.scalar)
            numbers = _reinterpreted("u4", codes[0], _WORDS).tolist()
            meaning = partial(_reinterpreted, *codes)
            yield Overload(
                f"bitcast<{wanted}>({{}})", (given,), wanted, meaning, pools={0: numbers}
            )
    for shape, scalar in itertools.product(SHAPES, ("u32", "i32", "f32")):
        wanted = Type(scalar, shape)
        numbers = {"int": _WORDS if scalar == "u32" else _WORDS[2:4], "float": samples("f32")}
        for given, code in [("int", "u4"), ("float", "f4")]:
            meaning = partial(_reinterpreted, code, dtype(scalar))
            form = f"bitcast<{wanted}>({{}})"
            yield Overload(form, (wanted.of(given),), wanted, meaning, pools={0: numbers[given]})


def overloads():
    for family in (
        _operators,
        _real_functions,
        _number_functions,
        _packing,
        _conversions,
        _bitcasts,
    ):
        yield from family()
    for scalar, shape in itertools.product(WHOLE, SHAPES):
        yield from _bit_functions(Type(scalar, shape))
    for scalar in REALS:
        yield from _geometry(scalar)
