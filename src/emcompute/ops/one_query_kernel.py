"""The kernel of attention that gives each query a workgroup, for decoding."""

from dataclasses import dataclass

from ..codegen.builder import KernelBuilder
from ..ir import f32
from ..memory.geometry import power_of_two
from .attention_head import (
    LOWEST,
    VECTOR,
    AttentionKernel,
    Head,
    add_products,
    decay,
    largest,
    spread,
)
from .rows import RADIX


@dataclass(frozen=True)
class OneQueryKernel(AttentionKernel):
    """Each thread scores one key of a block, and then adds up one pack of some of its values."""

    width: int
    checked: bool

    #: Of workgroup memory, for each thread.
    BYTES = 48

    def build(self, k: KernelBuilder) -> None:
        head, thread = Head(k, self.operands, 1), k.local_id[0]
        key_packs, packs = self.operands.packs
        query, gathered = k.shared("asked", VECTOR, key_packs), k.shared("all", VECTOR, k.width)
        scores, tops, weights = (k.shared(n, f32, k.width) for n in ("scores", "tops", "weights"))
        lanes, few = power_of_two(packs), min(RADIX, k.width)
        group, lane, groups = thread / lanes, thread % lanes, k.width // lanes
        top, total, sums = k.register(f32, LOWEST), k.register(f32), k.register(VECTOR)
        with k.when(thread < key_packs):
            query[thread] = head.load(head.query, head.top, thread)
        k.barrier()
        with k.loop(head.begin, head.end, k.width) as start:
            product = k.register(f32, 0.0)
            with k.loop(0, key_packs) as pack:
                add_products(k, product, query[pack], head.load(head.key, start + thread, pack))
            score = scores[thread] = head.score(product.value, head.top, start + thread)
            k.barrier()
            with k.when(thread < few):
                tops[thread] = largest(k, [scores[thread + n] for n in range(0, k.width, few)])
            k.barrier()
            new = largest(k, [top.value, *[tops[n] for n in range(few)]])
            factor = decay(k, top.value, new)
            weights[thread] = decay(k, score, new)
            top.value, total.value = new, total.value * factor
            sums.value *= spread(k, factor)
            k.barrier()
            with k.loop(0, lanes) as turn:
                key = turn * groups + group
                weight = weights[key]
                total.value += weight
                value = head.load(head.value, start + key, k.smaller(lane, packs - 1))
                sums.value = k.fma(spread(k, weight), value, sums.value)
        gathered[thread], scores[thread] = sums.value, total.value
        k.barrier()
        with k.when(group == 0):
            with k.loop(1, groups) as other:
                sums.value += gathered[other * lanes + lane]
                total.value += scores[other * lanes + lane]
            head.store(head.top, lane, sums.value, top.value, total.value)
