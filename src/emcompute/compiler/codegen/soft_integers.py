"""64-bit integers as pairs of words, for devices that lack them. Nothing here loops, because old
llvmpipe limits how many loop iterations a thread may run."""

from ..ir import Builder, Type, Value, bool_, f32, i32, u32, u64, vec
from ..ir.nodes import Op
from ..ir.signatures import COMPARISONS
from .bits import high_product, is_negative, negated_if, routine

#: The WGSL type of an emulated integer. The low word is first.
PAIR = vec(u32, 2)


def retyped(k: Builder, x: Value, kind: Type) -> Value:
    """Give a value another IR type that is written as the same type in WGSL."""
    return x if x.type == kind else k._module.value(kind, Op.LET, "", x)


def halves(k: Builder, x: Value) -> list[Value]:
    return list(retyped(k, x, PAIR))


def whole(k: Builder, low: "Value | int", high: "Value | int", kind: Type = u64) -> Value:
    return retyped(k, k.vector(low, high), kind)


def constant(k: Builder, value: int, kind: Type) -> Value:
    high, low = divmod(value % 2**64, 2**32)
    result = Value(k, kind, Op.NAME, f"{PAIR}({low:#x}u, {high:#x}u)")
    result._constant = value
    return result


def unary(k: Builder, name: str, x: Value) -> Value:
    if name == "~":
        return retyped(k, ~retyped(k, x, PAIR), x.type)
    return {"-": lambda: 0 - x, "abs": lambda: negated_if(k, x < 0, x)}[name]()


def binary(k: Builder, name: str, a: Value, b: Value) -> Value:
    if name in ("&", "|", "^"):
        return retyped(k, k.binary(name, retyped(k, a, PAIR), retyped(k, b, PAIR)), a.type)
    if name in ("<<", ">>"):
        return _shifted(k, name, a, b)
    if name in COMPARISONS:
        return _compare(k, name, a, b)
    if name in ("min", "max"):
        return k.select(a < b if name == "min" else a > b, a, b)
    if name == "%":
        return a - b * (a / b)
    x, y = retyped(k, a, u64), retyped(k, b, u64)
    if name == "/" and a.type.kind == "i":
        size = _pair_quotient(k, negated_if(k, a < 0, x), negated_if(k, b < 0, y))
        return retyped(k, negated_if(k, (a < 0) ^ (b < 0), size), a.type)
    code = {"+": _pair_sum, "-": _pair_difference, "*": _pair_product, "/": _pair_quotient}[name]
    return retyped(k, code(k, x, y), a.type)


def cast(k: Builder, x: Value, kind: Type) -> Value:
    """Cast to or from a 64-bit integer. A float must be a float32 within the integer's range."""
    if x.type == f32:
        return retyped(k, _float_to_pair(k, x), kind)
    if x.type.bits < 64:
        high = k.bitcast(x >> 31, u32) if x.type == i32 else 0
        return whole(k, k.cast(x, u32) if x.type == bool_ else k.bitcast(x, u32), high, kind)
    if kind == f32:
        negative = x < 0
        size = retyped(k, negated_if(k, negative, x), u64)
        return negated_if(k, negative, _pair_to_float(k, size))
    if kind == bool_:
        return x != 0
    return retyped(k, x, kind) if kind.bits == 64 else k.bitcast(halves(k, x)[0], kind)


def _compare(k: Builder, name: str, a: Value, b: Value) -> Value:
    (low_a, high_a), (low_b, high_b) = halves(k, a), halves(k, b)
    if name in ("==", "!="):
        return k.binary(name, (low_a ^ low_b) | (high_a ^ high_b), 0)
    top_a, top_b = (k.bitcast(high, Type(f"{a.type.kind}32")) for high in (high_a, high_b))
    return k.select(high_a == high_b, k.binary(name, low_a, low_b), k.binary(name, top_a, top_b))


def _shifted(k: Builder, name: str, x: Value, count: Value) -> Value:
    (low, high), known = halves(k, x), count._constant
    if known == 0:
        return x
    near = count & 31 if known is None else k.const(known % 32, u32)
    far = 31 - near if known is None else k.const(31 - known % 32, u32)
    zero = k.const(0, u32)
    if name == "<<":
        short, long = [low << near, (high << near) | ((low >> 1) >> far)], [zero, low << near]
    else:
        top = k.bitcast(high, Type(f"{x.type.kind}32"))
        moved = k.bitcast(top >> near, u32)
        fill = k.bitcast(top >> 31, u32) if x.type.kind == "i" else zero
        short, long = [(low >> near) | ((high << 1) << far), moved], [moved, fill]
    if known is not None:
        return retyped(k, k.vector(*(short if known < 32 else long)), x.type)
    return retyped(k, k.select((count & 32) == 0, k.vector(*short), k.vector(*long)), x.type)


@routine
def _pair_sum(k: Builder, a: Value, b: Value) -> Value:
    (low_a, high_a), (low_b, high_b) = halves(k, a), halves(k, b)
    low = low_a + low_b
    return whole(k, low, high_a + high_b + k.cast(low < low_a, u32))


@routine
def _pair_difference(k: Builder, a: Value, b: Value) -> Value:
    (low_a, high_a), (low_b, high_b) = halves(k, a), halves(k, b)
    return whole(k, low_a - low_b, high_a - high_b - k.cast(low_a < low_b, u32))


@routine
def _pair_product(k: Builder, a: Value, b: Value) -> Value:
    (low_a, high_a), (low_b, high_b) = halves(k, a), halves(k, b)
    high = high_product(k, low_a, low_b) + low_a * high_b + high_a * low_b
    return whole(k, low_a * low_b, high)


@routine
def _pair_quotient(k: Builder, top: Value, bottom: Value) -> Value:
    """Each round subtracts a float32 estimate, which is slightly low and has 18 correct bits."""
    scale = (1 - 2.0**-19) / _pair_to_float(k, bottom)
    quotient = k.const(0, u64)
    for _ in range(4):
        part = _float_to_pair(k, _pair_to_float(k, top) * scale)
        quotient, top = quotient + part, top - part * bottom
    return quotient + k.cast(top >= bottom, u64)


@routine
def _float_to_pair(k: Builder, x: Value) -> Value:
    size = k.unary("abs", x)
    high = k.unary("floor", size * 2.0**-32)
    magnitude = whole(k, k.cast(size - high * 2.0**32, u32), k.cast(high, u32))
    return negated_if(k, is_negative(k, x), magnitude)


@routine
def _pair_to_float(k: Builder, x: Value) -> Value:
    low, high = halves(k, x)
    # The top 32 bits, with a sticky bit for all lower ones, round as the whole number would.
    shift = k.unary("countLeadingZeros", high) & 31
    top = (high << shift) | ((low >> 1) >> (31 - shift)) | k.cast(low << shift != 0, u32)
    scale = k.bitcast((159 - shift) << 23, f32)
    return k.select(high == 0, k.cast(low, f32), k.cast(top, f32) * scale)
