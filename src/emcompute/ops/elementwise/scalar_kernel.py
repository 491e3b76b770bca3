"""A kernel that works through a list of steps on single elements, in order, on one thread.

The list is part of its uniform, so one kernel serves every list of the same kinds of step, whatever
their order and their addresses. An instruction is four words, and a value has up to four.
"""

from ...compiler.codegen.builder import ZERO, KernelBuilder
from ...compiler.codegen.formula import Evaluator, Formula, Lanes
from ...compiler.ir import Memory, Value, u32, vec
from ...plans.planner import Signature

#: The instructions, by their first word:
#:   (LOAD or STORE, register, buffer | itemsize << 8, offset in bytes)
#:   (MOVE, register, other register, 0)
#:   (a step's code, register, count of its vectors of numbers, 0), followed by those vectors
#: A step takes its operands from the first registers, and writes its own.
STOP, LOAD, STORE, MOVE, FIRST_CODE = range(5)
OPERAND_REGISTERS, REGISTERS = 4, 68
INSTRUCTIONS = 240

_WORDS = vec(u32, 4)


class ScalarKernel(Signature):
    #: Each step's code, its formula, and the count of its arrays. The formula's further inputs are
    #: its numbers.
    steps: tuple[tuple[int, Formula, int], ...]
    buffers: int

    def build(self, k: KernelBuilder) -> None:
        memories = [k.bind(f"memory{n}", 1, writable=True) for n in range(self.buffers)]
        k.word(ZERO), [k.word(f"memory{n}_start") for n in range(self.buffers)]
        program, registers = k.table("program", INSTRUCTIONS), k.registers(_WORDS, REGISTERS)
        skipped = k.register(u32)
        with k.loop(0, k.word(ZERO) + INSTRUCTIONS) as turn:
            at = k.smaller(turn + skipped.value, INSTRUCTIONS - 1)
            code, register, third, offset = program[at]
            with k.when(code == STOP):
                k.break_()
            with k.when(code == MOVE):
                registers[register] = registers[third]
            for number, memory in enumerate(memories):
                with k.when((code <= STORE) & (third & 0xFF == number)):
                    _transfer(k, code, memory, offset, third >> 8, registers, register)
            for own, formula, arrays in self.steps:
                with k.when(code == own):
                    registers[register] = _work_out(k, formula, arrays, registers, program, at)
                    skipped.value = skipped.value + third


def _transfer(
    k: KernelBuilder,
    code: Value,
    memory: Memory,
    offset: Value,
    size: Value,
    registers: Memory,
    register: Value,
) -> None:
    first, shift = offset >> 2, (offset & 3) * 8
    places = [first + k.smaller((size - 1) >> 2, word) for word in range(4)]
    with k.when(code == LOAD):
        registers[register] = k.vector(*[memory[place] >> shift for place in places])
    with k.otherwise():
        words = list(registers[register])
        for word in range(1, 4):
            with k.when(size > 4 * word):
                memory[places[word]] = words[word]
        mask = (k.const(0xFFFFFFFF, u32) >> (32 - 8 * k.smaller(size, 4))) << shift
        memory[first] = (memory[first] & ~mask) | ((words[0] << shift) & mask)


def _work_out(
    k: KernelBuilder, formula: Formula, arrays: int, registers: Memory, program: Memory, at: Value
) -> Value:
    dtypes = formula.input_dtypes

    def load(position: int, _rows: Lanes | None) -> Lanes:
        words = registers[position] if position < arrays else program[at + 1 + position - arrays]
        codec = k.codec(dtypes[position])
        return [codec.decode(list(words)[: codec.words])]

    ((value,),) = Evaluator(k, formula)(1, load)
    words = k.codec(formula.results[0]).encode(value)
    return k.vector(*words, *[k.const(0, u32)] * (4 - len(words)))
