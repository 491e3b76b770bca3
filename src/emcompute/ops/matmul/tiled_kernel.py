"""The tiled matmul kernel.

A workgroup keeps a tile of each operand in workgroup memory, both laid out along K, and each
thread keeps a block of the result in named vectors. The next tile is fetched into registers while
this one is used. Sizes are uniforms, so one kernel serves every shape.
"""

from ...compiler.codegen.builder import KernelBuilder
from ...compiler.ir import u32
from ...plans.access import Access
from ...plans.loaders import in_packs
from ...plans.planner import Signature
from .operands import Side, Tile
from .share import PACK, Ending, Share, spread


class ProductKernel(Signature):
    tile: Tile
    sides: tuple[Side, Side]
    is_ragged: bool
    ending: Ending
    checked = False

    def build(self, k: KernelBuilder) -> None:
        tile = self.tile
        share = Share(k, self.ending, tile.rows, tile.columns, tile.k, self.is_ragged)
        run = PACK if self.ending.output.access is Access.VECTOR else 1
        a, b = (
            x.staging(k, part, tile, run) for x, part in zip(self.sides, share.parts, strict=True)
        )
        wide = tile.columns // tile.thread_columns
        row, column = k.local_id[0] / wide, k.local_id[0] % wide
        column_packs = tile.thread_columns // PACK
        sums = [[k.register(a.type) for _ in range(column_packs)] for _ in range(tile.thread_rows)]

        begin, iterations = share.begin, share.iterations
        a.fetch(begin)
        b.fetch(begin)
        with k.loop(0, iterations) as iteration:
            # Tint drops an index's clamp if it knows its range, which it does not through `&`.
            stage = iteration % tile.stages if tile.stages > 1 else k.const(0, u32)
            a.stash(begin + iteration * tile.k, stage)
            b.stash(begin + iteration * tile.k, stage)
            k.barrier()
            following = begin + k.smaller(iteration + 1, iterations - 1) * tile.k
            a.fetch(following)
            b.fetch(following)
            a_base, b_base = a.base(stage, row), b.base(stage, column)
            for level in range(tile.k):
                lefts = [value for pack in a.read(a_base, level) for value in pack]
                rights = b.read(b_base, level)
                for value, registers in zip(lefts, sums, strict=True):
                    repeated = spread(k, value)
                    for pack, register in zip(rights, registers, strict=True):
                        register.value = k.fma(repeated, pack, register.value)
            if tile.stages == 1:
                k.barrier()

        packs = in_packs(b.positions(column), PACK)
        located = [share.locate([j for _, _, j in pack]) for pack in packs]
        for (_, _, i), registers in zip(a.positions(row), sums, strict=True):
            with k.when(share.has_row(i)):
                for places, where in zip(packs, located, strict=True):
                    own = k.vector(*[registers[index].value[lane] for index, lane, _ in places])
                    share.store(own, i, where)
