"""The kernel of attention that gives each query a workgroup, for decoding."""

import operator

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.codegen.cooperation import RADIX
from ...compiler.codegen.reducers import pairwise
from ...compiler.ir import f32
from ...core.geometry import power_of_two
from ..matmul.share import spread
from .head import LOWEST, VECTOR, AttentionKernel, Head, decay, largest

#: In each block, a thread loads a pack of at most this many keys.
_MOST_TURNS = 16


class OneQueryKernel(AttentionKernel):
    """Neighbouring threads take the packs of one key and of its value, for several keys in turn.
    All of a block's loads are issued together, because waiting for them takes most of the time."""

    checked = False

    #: The workgroup memory that each thread takes.
    BYTES = 4 * _MOST_TURNS + 40

    @staticmethod
    def block(width: int, packs: tuple[int, int]) -> int:
        """How many keys it takes at once."""
        lanes = power_of_two(max(packs))
        return width // lanes * min(lanes, _MOST_TURNS)

    def build(self, k: KernelBuilder) -> None:
        head, thread, packs = Head(k, self.operands, 1), k.local_id[0], self.operands.packs
        lanes, block = power_of_two(max(packs)), self.block(k.width, packs)
        group, lane = thread / lanes, thread % lanes
        groups, few = k.width // lanes, min(RADIX, block)
        products = k.shared("products", f32, block * (lanes | 1))
        gathered = k.shared("all", VECTOR, k.width)
        scores, tops, totals = (k.shared(n, f32, k.width) for n in ("scores", "tops", "totals"))
        top, total, sums = k.register(f32, LOWEST), k.register(f32), k.register(VECTOR)
        key_pack, value_pack = (k.smaller(lane, count - 1) for count in packs)
        query = head.load(head.query, head.top, key_pack)
        own = [group + first for first in range(0, block, groups)]
        with k.loop(head.begin, head.end, block) as start:
            keys = [head.load(head.key, start + key, key_pack) for key in own]
            values = [head.fetch(head.value, start + key, value_pack) for key in own]
            for key, pack in zip(own, keys, strict=True):
                products[key * (lanes | 1) + lane] = pairwise(operator.add, list(query * pack))
            k.barrier()
            with k.when(thread < block):
                terms = [products[thread * (lanes | 1) + n] for n in range(packs[0])]
                scores[thread] = head.score(pairwise(operator.add, terms), head.top, start + thread)
            k.barrier()
            with k.when(thread < few):
                tops[thread] = largest(k, [scores[thread + n] for n in range(0, block, few)])
            k.barrier()
            new = largest(k, [top.value, *[tops[n] for n in range(few)]])
            factor = decay(k, top.value, new)
            top.value, total.value = new, total.value * factor
            sums.value *= spread(k, factor)
            for key, fetched in zip(own, values, strict=True):
                weight = decay(k, scores[key], new)
                value = head.decode(head.value, start + key, value_pack, fetched)
                total.value += weight
                sums.value = k.fma(spread(k, weight), value, sums.value)
        gathered[thread], totals[thread] = sums.value, total.value
        k.barrier()
        with k.when(group == 0):
            with k.loop(1, groups) as other:
                sums.value += gathered[other * lanes + lane]
                total.value += totals[other * lanes + lane]
            head.store(head.top, lane, sums.value, top.value, total.value)
