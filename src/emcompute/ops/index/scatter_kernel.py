"""The kernel that sends values to the rows that it works out for them."""

from ...compiler.codegen.builder import KernelBuilder, address, coordinates
from ...compiler.codegen.formula import Evaluator, Formula, Lanes
from ...compiler.ir import Value, atomic, u32
from ...plans import faults
from ...plans.access import Access, Pattern
from ...plans.loaders import Loader, Site, Storer, site_along
from ...plans.plan import Explainer
from ...plans.planner import Signature

#: The number of elements whose loads a thread issues together.
UNROLL = 4


class ScatterKernel(Signature):
    #: Its results are a row and a value. A value whose row does not exist is dropped.
    formula: Formula
    inputs: tuple[Pattern, ...]
    rank: int
    #: The atomic operation, or None to store.
    update: str | None
    #: If not 0, 32-bit integers are first added up in this many words of workgroup memory.
    bins: int

    @property
    def explain(self) -> Explainer | None:
        return faults.explainer(self.formula)

    def build(self, k: KernelBuilder) -> None:
        output = _Output(k, self)
        inputs = Loader.numbered(k, "in", self.inputs, self.rank, 1)
        lengths = k.words("length", self.rank)
        size, iterations = k.word("size"), k.word("iterations")
        with k.loop(0, iterations) as iteration:
            first = (k.workgroup() * iterations + iteration) * (self.width * UNROLL) + k.local_id[0]
            sites = []
            for index in range(UNROLL):
                number = first + index * self.width
                place = coordinates(k.smaller(number, size - 1), lengths[1:])
                sites.append(site_along(k, place, -1, lengths[-1], 1, number < size))
            evaluator = Evaluator(k, self.formula)
            rows, values = evaluator(
                UNROLL, lambda i, _: [inputs[i].load(site)[0] for site in sites], is_stored=False
            )
            for site, row, value in zip(sites, rows, values, strict=True):
                own = row - k.word("first_row")
                is_live = site.is_live & (own < k.word("rows"))
                output.send(site._replace(is_live=is_live), own, value)
            if evaluator.checks:
                faults.report(k, evaluator.checks, [site.is_live for site in sites])
        output.finish()


class _Output:
    def __init__(self, k: KernelBuilder, signature: ScatterKernel) -> None:
        self._k, self._s = k, signature
        dtype = signature.formula.results[1]
        self._codec = k.codec(dtype)
        if signature.update is None:
            self._storer = Storer(k, "out", Pattern(dtype, Access.EACH), signature.rank, 1)
            return
        kind = u32 if dtype.itemsize == 8 else self._codec.type
        self._memory = k.bind("out", 1, writable=True, shared=True, element=kind)
        if signature.bins:
            self._bins = k.shared("bins", atomic(kind), signature.bins)
            with k.loop(k.local_id[0], k.word("rows"), k.width) as row:
                self._bins[row] = 0
            k.barrier()

    def send(self, site: Site, row: Value, value: Value) -> None:
        k, update = self._k, self._s.update
        shift = row * k.word("out_step")
        if update is None:
            self._storer.store(site, [value], shift)
            return
        with k.when(site.is_live):
            at = address(k.word("out_start"), site.first, k.words("out_stride", self._s.rank))
            at += shift
            if self._s.bins:
                k.atomic(update, self._bins, row, value)
            elif self._codec.words == 1:
                k.atomic(update, self._memory, at, value)
            else:
                self._add_words(at * 2, self._codec.encode(value))

    def _add_words(self, at: Value, words: Lanes) -> None:
        """Whoever makes the low word wrap adds the carry, so the sum is right once all are done."""
        k, (low, high) = self._k, words
        carried = high + k.cast(k.atomic("add", self._memory, at, low) + low < low, u32)
        with k.when(carried != 0):
            k.atomic("add", self._memory, at + 1, carried)

    def finish(self) -> None:
        k = self._k
        if self._s.bins:
            k.barrier()
            with k.loop(k.local_id[0], k.word("rows"), k.width) as row:
                total = self._bins[row]
                with k.when(total != 0):
                    at = k.word("out_start") + row * k.word("out_step")
                    k.atomic("add", self._memory, at, total)
