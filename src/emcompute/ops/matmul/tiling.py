"""Chooses a matmul's tile, and into how many parts K is split."""

from collections.abc import Sequence
from typing import NamedTuple

from ...core.geometry import ceildiv
from ...errors import LimitError
from ...plans.target import Target
from .operands import Tile
from .tensor_core_kernel import MatrixTile


class Candidate(NamedTuple):
    tile: Tile | MatrixTile
    #: Its rate on a full GPU, as a share of the best tile's.
    speed: float
    #: The share of that rate with one workgroup on a core, and how many reach the full rate.
    alone: float
    residents: int


#: Measured on an NVIDIA H200.
CANDIDATES = [
    Candidate(Tile(128, 128, 16, 8, 16), 1.0, 0.6, 2),
    Candidate(Tile(64, 128, 16, 8, 8), 0.9, 0.78, 3),
    Candidate(Tile(64, 64, 16, 8, 4), 0.81, 0.56, 3),
    Candidate(Tile(32, 64, 32, 4, 4, stages=2), 0.55, 0.85, 2),
    Candidate(Tile(32, 32, 16, 4, 4), 0.61, 0.45, 6),
    Candidate(Tile(16, 128, 16, 8, 4), 0.5, 0.45, 6),
]
#: For 64-bit dtypes, whose sums take twice the registers. Measured on an H100.
FOR_DOUBLES = [
    Candidate(Tile(128, 128, 16, 8, 8), 0.45, 1.0, 2),
    Candidate(Tile(64, 64, 16, 8, 4), 0.42, 0.6, 3),
    Candidate(Tile(32, 32, 16, 4, 4), 0.31, 0.45, 6),
]
#: Tiles for a convolution, whose columns take longer to load than its rows. Measured on an H100.
FOR_WINDOWS = [
    Candidate(Tile(128, 64, 16, 8, 8), 0.82, 0.7, 3),
    Candidate(Tile(64, 128, 16, 8, 8), 0.76, 0.7, 3),
    Candidate(Tile(64, 64, 16, 8, 4), 0.67, 0.56, 3),
    Candidate(Tile(32, 128, 16, 8, 4), 0.54, 0.56, 3),
    Candidate(Tile(32, 32, 16, 4, 4), 0.41, 0.45, 6),
    Candidate(Tile(16, 128, 8, 4, 8), 0.38, 0.45, 6),
]
#: For subgroup matrices of 16 x 16 x 16, on the same scale. From an H200, where a tile with over
#: 32 KiB of workgroup memory has a core to itself, and is a third slower.
FOR_MATRICES = {
    MatrixTile(128, 128, 32, 2, 2): (6.2, 0.85, 3),
    MatrixTile(64, 128, 32, 1, 2): (4.5, 0.65, 2),
    MatrixTile(64, 64, 64, 2, 2): (4.3, 0.9, 3),
    MatrixTile(32, 64, 64, 2, 2): (3.1, 0.7, 2),
}
#: Short code, which a software driver compiles quickly, and which fits any device.
SMALL = Tile(32, 32, 8, 4, 4)
SMALLEST = Tile(8, 8, 4, 4, 4)

#: WebGPU does not tell how many cores a GPU has. This is a large card's count.
_CORES = {"discrete": 132, "other": 132, "integrated": 16}
#: In multiply-adds of one core: a launch, and moving one value of a partial result.
_LAUNCH_COST, _PARTIAL_COST = 1_800_000, 0.45
#: Old llvmpipe allows a thread 65,535 loop iterations.
_MOST_ITERATIONS = 1 << 15
#: The numbers of parts that K may be split into.
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512)


def for_tensor_cores(target: Target) -> list[Candidate]:
    """The tensor-core tiles that fit the device. There may be none."""
    sizes = target.dialect.matrices
    scaled = [Candidate(x.scaled(sizes), *rates) for x, rates in FOR_MATRICES.items() if sizes]
    return [candidate for candidate in scaled if candidate.tile.fits(target, 4)]


def most_k(target: Target) -> int:
    """The longest K of one launch, as a workgroup cannot be split to avoid a driver's watchdog."""
    if target.is_software:
        return SMALLEST.k * _MOST_ITERATIONS
    return 1 << 20 if target.device_type == "discrete" else 1 << 16


def choose(
    target: Target,
    candidates: Sequence[Candidate],
    batches: int,
    m: int,
    n: int,
    k_length: int,
    itemsize: int,
) -> tuple[Tile | MatrixTile, int]:
    """The tile and the count of parts with the least estimated time."""
    candidates = FOR_DOUBLES if itemsize == 8 and candidates is CANDIDATES else candidates
    usable = [candidate for candidate in candidates if candidate.tile.fits(target, itemsize)]
    cores = _CORES.get(target.device_type)
    if cores is None or not usable:
        last = candidates[-1].tile
        small = [last] if isinstance(last, MatrixTile) else [SMALL, SMALLEST]
        tile = next((tile for tile in small if tile.fits(target, itemsize)), None)
        if tile is None:
            raise LimitError("matmul: the device's workgroup limits are too low for any tile")
        return tile, 1

    def cost(candidate: Candidate, parts: int) -> float:
        tile, speed, alone, residents = candidate
        groups = batches * ceildiv(m, tile.rows) * ceildiv(n, tile.columns) * parts
        each = ceildiv(groups, cores)
        # Filling and emptying a tile costs about as much as two more iterations.
        work = tile.rows * tile.columns * (ceildiv(k_length, parts * tile.k) + 2) * tile.k
        busy = min(1, alone + (1 - alone) * (each - 1) / (residents - 1))
        joining = _LAUNCH_COST + _PARTIAL_COST * parts * batches * m * n if parts > 1 else 0
        return each * work / speed / busy + joining

    splits = [parts for parts in _SPLITS if parts == 1 or k_length // parts >= 64]
    candidate, parts = min(((c, p) for c in usable for p in splits), key=lambda pair: cost(*pair))
    return candidate.tile, parts
