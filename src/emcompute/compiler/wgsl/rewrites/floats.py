"""Gives the float idioms that programmers rely on the results that they have in C.

WGSL lets a compiler assume that there is no NaN, reorder sums, and leave `pow` of a negative number
undefined. Drivers do all three. Only these forms are rewritten, so other arithmetic is as fast as
it was.
"""

from ..editor import Located
from ..resolver import flattened
from ..tree import Expr, Statement
from ..types import SCALARS, DataType, scalar_of, with_scalar
from .cancellation import Cancellations, is_float
from .edits import as_call, assign_call, components, is_plain, operands
from .hidden_zero import HiddenZero
from .rewriter import Rewriter

#: A function with none of these has nothing to guard.
_SUSPECTS = frozenset(("-", "/", "==", "!=", "<=", ">=", "pow", "tanh"))
#: The comparisons that hold between a float and itself unless it is NaN, with their helpers' names.
_REFLEXIVE = {"==": "equal", "<=": "at_most", ">=": "at_least"}
#: Whole exponents below this are multiplied out, which is exact where the result can be.
_MULTIPLIED = 32
_SQUARINGS = " ".join(
    f"r *= select(1.0, square, (n & {1 << bit}u) != 0u); square *= square;" for bit in range(5)
)
_POWER = f"""fn $power(x: f32, y: f32) -> f32 {{
    let is_whole = y == floor(y);
    if is_whole && abs(y) < {_MULTIPLIED} {{
        let n = u32(abs(y));
        var r = 1.0;
        var square = x;
        {_SQUARINGS}
        return select(r, 1.0 / r, y < 0.0);
    }}
    let bits = bitcast<u32>(x);
    var size = bitcast<u32>(select(pow(abs(x), y), 1.0, abs(x) == 1.0));
    size = select(size, 0x7f800000u, x == 0.0 && y < 0.0);
    let is_odd = is_whole && floor(0.5 * y) < 0.5 * y;
    let has_no_root = !is_whole && x < 0.0 && bits != 0xff800000u;
    let is_nan = has_no_root || (bits & 0x7fffffffu) > 0x7f800000u;
    return bitcast<f32>(select(size | select(0u, bits & 0x80000000u, is_odd), 0x7fc00000u, is_nan));
}}"""
#: Beyond these magnitudes tanh rounds to 1, and at them exp(2x) does not yet overflow.
_LEVEL_TANH = {"f32": 10.0, "f16": 5.0}


class FloatGuards:
    def __init__(self, rewriter: Rewriter, zero: HiddenZero) -> None:
        self._rewriter, self._editor, self._zero = rewriter, rewriter.editor, zero
        self._helper = rewriter.helper
        #: The compound assignments that are fragile, each with the start of its helper's call.
        self._updates: dict[Statement, str] = {}

    def guard_expressions(self, has_fast_math: bool) -> None:
        """Each edit lies inside its own expression, so this must run before the other rewrites."""
        for function in self._rewriter.functions:
            subtracts = any(each.operator == "-=" for each in function.statements)
            is_suspect = subtracts or any(node.text in _SUSPECTS for node in function.nodes)
            if is_suspect and any(map(is_float, function.nodes)):
                self._function = function
                self._found = Cancellations(self._rewriter.module, function)
                self._guard_function(has_fast_math)

    def guard_updates(self) -> None:
        """Rewriting `a += b` copies the text of `a`, so this must run after the edits in `a`."""
        for statement, head in self._updates.items():
            assign_call(self._editor, statement, head)

    def _guard_function(self, has_fast_math: bool) -> None:
        module, found = self._rewriter.module, self._found
        for node in self._function.nodes:
            if node in found.fragile or (node in found.reflexive and node.text == "/"):
                self._round_as_written(node)
            elif node in found.reflexive and node.text in (*_REFLEXIVE, "!="):
                self._compare_with_itself(node)
            elif node.text == "!=" and any(map(is_float, node.children)):
                # naga's own is false where an operand is NaN.
                self._editor.replace(node.word, "==")
                self._editor.wrap(operands(node), "!(", ")")
            elif module.is_builtin_call(node, ("pow",)) and is_float(node):
                self._power(node)
            elif has_fast_math and module.is_builtin_call(node, ("tanh",)) and is_float(node):
                self._level_tanh(node)
        for statement in self._function.statements:
            if statement in found.fragile and is_plain(module, target := statement.values[0]):
                operator = statement.operator[0]
                self._updates[statement] = self._as_written(statement, operator, target)

    def _hide(self, kind: DataType, operator: str = "|") -> str:
        """Declare a function of a float and the hidden zero, which returns the float as a value
        that the compiler does not know. Different operators give values that it cannot equate."""
        words, single = (with_scalar(kind, SCALARS[name]) for name in ("u32", "f32"))
        hidden = f"bitcast<{single}>(bitcast<{words}>({single}(x)) {operator} {words}(zero))"
        if scalar_of(kind) is SCALARS["f64"]:  # Its bits would need 64-bit integers.
            hidden = f"select(x, {'-' * (operator == '^')}abs(x), zero != 0u)"
        stem = "hide" if operator == "|" else "hide_apart"
        return self._helper(stem, kind, f"x: {kind}, zero: u32", kind, f"return {kind}({hidden});")

    def _as_written(self, site: Expr | Statement, operator: str, result: Expr) -> str:
        """The start of a call of a function that hides its operands and its result."""
        kind = result.type
        assert isinstance(kind, DataType)
        hide, stem = self._hide(kind), {"+": "plus", "-": "minus", "/": "over"}.get(operator, "fma")
        is_reflexive = site in self._found.reflexive
        last = self._hide(kind, "^") if is_reflexive else hide
        parameters = f"zero: u32, a: {kind}, b: {kind}"
        value = f"{hide}(a, zero) {operator} {last}(b, zero)"
        if operator == "fma":
            parameters += f", c: {kind}"
            value = f"fma({hide}(a, zero), b, {hide}(c, zero))"
        body = f"return {hide}({value}, zero);"
        name = self._helper(stem + "_itself" * is_reflexive, kind, parameters, kind, body)
        return f"{name}({self._zero.within(self._function)}, "

    def _round_as_written(self, node: Expr) -> None:
        head = self._as_written(node, node.text, node)
        if node.kind == "call":
            self._editor.replace(Located(node.at, node.children[1].start), head)
        else:
            as_call(self._editor, node, head, node.type)

    def _compare_with_itself(self, node: Expr) -> None:
        """Add a test for NaN by the bits. A double is narrowed first, which keeps a NaN a NaN.
        The comparison itself stays, since the operands may only seem to be the same value."""
        kind, result = node.children[0].type, node.type
        assert isinstance(kind, DataType)
        words, single = (with_scalar(kind, SCALARS[name]) for name in ("u32", "f32"))
        bits = f"bitcast<{words}>({single}({self._hide(kind)}(a, zero))) & {words}(0x7fffffffu)"
        operator = "==" if node.text == "!=" else node.text
        body = f"return (({bits}) <= {words}(0x7f800000u)) & (a {operator} b);"
        parameters = f"zero: u32, a: {kind}, b: {kind}"
        test = self._helper(_REFLEXIVE[operator], kind, parameters, result, body)
        head = f"{'!' * (node.text == '!=')}{test}({self._zero.within(self._function)}, "
        self._editor.replace(node.word, ", ")
        self._editor.wrap(operands(node), head, ")")

    def _power(self, call: Expr) -> None:
        """Replace `pow`, unless its exponent is a fractional constant, which the hardware handles.
        For a whole constant, the compiler reduces the replacement to multiplications."""
        kind, exponent = call.type, call.children[2]
        known = self._rewriter.interface.resolver.known(exponent) if exponent.is_constant else None
        is_fractional = known and all(y.value % 1 for y in flattened(known))
        if is_fractional or scalar_of(kind) is SCALARS["f64"]:
            return
        assert isinstance(kind, DataType)
        power = self._rewriter.declare("power", _POWER)
        results = ", ".join(f"{power}(f32(x{part}), f32(y{part}))" for part in components(kind))
        body = f"return {kind}({with_scalar(kind, SCALARS['f32'])}({results}));"
        name = self._helper("pow", kind, f"x: {kind}, y: {kind}", kind, body)
        self._editor.replace(call.word, name)

    def _level_tanh(self, call: Expr) -> None:
        """Metal's tanh is a quotient of exponentials, and so gives NaN once those overflow."""
        kind = call.type
        if isinstance(kind, DataType) and (level := _LEVEL_TANH.get(str(scalar_of(kind)))):
            limit = f"clamp(x, {kind}(-1), {kind}(1))"
            body = f"return select(tanh(x), {limit}, abs(x) > {kind}({level}));"
            self._editor.replace(call.word, self._helper("tanh", kind, f"x: {kind}", kind, body))
