"""The kernels of python_kernels.py for Numba's CUDA, from the same text wherever it allows that.

A function that is defined here takes the place of the one with its name there. Those here go
through the same translation, which keeps their literals from turning float32 into float64.
"""

import ast
import inspect
import math

import numpy as np

from . import python_kernels
from .python_kernels import column_of

try:
    from numba import cuda

    # The CUDA target that is built into Numba cannot inline helpers, and numba-cuda's can.
    cuda = cuda if "numba_cuda" in cuda.__file__ and cuda.is_available() else None
except Exception:  # It is not installed, or has no CUDA device.
    cuda = None
if cuda:  # numba-cuda 0.30 cannot compile without this alias, which NumPy 2.5 removed.
    vars(np).setdefault("row_stack", np.vstack)

IDS = {"local_id": "cuda.threadIdx", "workgroup_id": "cuda.blockIdx"}
RENAMED = {"barrier": "cuda.syncthreads", "atomic_add": "cuda.atomic.add"}
# A global array would be in constant memory, which is slow where threads read different entries.
TABLES = {"aes": {"SBOX": python_kernels.SBOX}}


class Translation(ast.NodeTransformer):
    """One kernel and its helpers in Numba. `threads` and `block` have the fastest axis first."""

    def __init__(self, name, threads, block):
        self.name, self.axes = name, "xyz"[: len(threads)]
        self.scope = vars(python_kernels) | {"cuda": cuda}
        # Numba runs whole blocks, so the threads beyond a ragged edge have to leave.
        guards = [
            ast.parse(f"if {self.thread_id(axis)} >= {count}: return").body[0]
            for axis, count, width in zip(self.axes, threads, block, strict=False)
            if count % width
        ]
        self.kernel = self.define(name, guards)

    def define(self, name, guards=(), **options):
        function = inspect.unwrap(globals().get(name) or getattr(python_kernels, name))
        tree = ast.parse(inspect.getsource(function))
        tree.body[0].decorator_list = []
        tree.body[0].args.args += map(ast.arg, TABLES.get(name, ()))
        self.visit(tree).body[0].body[:0] = guards
        exec(ast.unparse(tree), self.scope)
        self.scope[name] = cuda.jit(self.scope[name], fastmath=True, **options)
        return self.scope[name]

    def thread_id(self, axis):
        return "cuda.grid(1)" if self.axes == "x" else f"cuda.grid(2)[{self.axes.index(axis)}]"

    def visit_Call(self, node):
        self.generic_visit(node)
        owner, _, name = ast.unparse(node.func).rpartition(".")
        if not owner and inspect.isfunction(self.scope.get(name)):
            # Only a helper that Numba itself inlines can return a local array.
            self.define(name, device=True, inline="always")
        if name == "reversed":  # Numba lacks it, and the kernels use it only on range(count).
            return expression(f"range({ast.unparse(node.args[0].args[0])} - 1, -1, -1)")
        if owner != "lang":
            return node
        given = [ast.unparse(argument) for argument in node.args]
        if name in RENAMED:
            return expression(f"{RENAMED[name]}({', '.join(given)})")
        if name in ("shared", "local"):
            return expression(f"cuda.{name}.array({given[0]}, {[*given, 'np.float32'][1]})")
        ids = [self.thread_id(a) if name == "thread_id" else f"{IDS[name]}.{a}" for a in self.axes]
        return expression(", ".join(reversed(ids)))

    def visit_Assign(self, node):
        # Numba does not zero arrays. This is the only local one that is read before it is written.
        zeroed = self.name == "matmul_registers" and "sums" in ast.unparse(node.targets[0])
        self.generic_visit(node)
        zeroing = "for i in range(8):\n for j in range(8): sums[i, j] = 0"
        return [node, *ast.parse(zeroing).body] if zeroed else node

    def visit_BinOp(self, node):
        # An int64 literal would widen a float32 operand, which one of 16 bits leaves alone.
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div):
            node.left, node.right = (
                expression(f"np.int16({side.value})")
                if isinstance(side, ast.Constant) and side.value < 2**15
                else side
                for side in (node.left, node.right)
            )
        return node

    def visit_Constant(self, node):
        return expression(f"np.float32({node.value})") if type(node.value) is float else node

    def visit_Attribute(self, node):
        is_infinity = ast.unparse(node) == "math.inf"
        return expression("np.float32(math.inf)") if is_infinity else self.generic_visit(node)


def expression(text):
    return ast.parse(text, mode="eval").body


def prepared(name, block, case):
    """A launch on resident copies of the case's arrays, and the array for its result."""
    values = {
        k: np.int32(v) if type(v) is int else cuda.to_device(np.ascontiguousarray(v))
        for k, v in (case.arguments | TABLES.get(name, {})).items()
    }
    grid = tuple(-(-count // width) for count, width in zip(case.threads, block, strict=False))
    # A specialized kernel does not look at the types of its arguments at each launch.
    kernel = Translation(name, case.threads, block).kernel.specialize(*values.values())[grid, block]
    return lambda: kernel(*values.values()), values["out"]


# Numba has no vectors.


def grayscale(x, out, n):
    j, i = cuda.grid(2)
    pixel = x[i, j]
    red, green, blue = np.uint8(pixel), np.uint8(pixel >> 8), np.uint8(pixel >> 16)
    out[i, j] = 0.299 * red + 0.587 * green + 0.114 * blue


def nearest_eight(points, out, n, count):
    own, best = cuda.grid(1), cuda.local.array(8, np.float32)
    x, y, z = points[own, 0], points[own, 1], points[own, 2]
    for j in range(8):
        best[j] = math.inf
    for k in range(count):
        d = (points[k, 0] - x) ** 2 + (points[k, 1] - y) ** 2 + (points[k, 2] - z) ** 2
        if d < best[7]:
            best[7] = d
            for j in range(7, 0, -1):
                if best[j - 1] <= best[j]:
                    break
                best[j - 1], best[j] = best[j], best[j - 1]
    total = 0.0
    for j in range(8):
        total += math.sqrt(best[j])
    out[own] = total / 8


def nbody(bodies, out, n):
    own, t, tile = cuda.grid(1), cuda.threadIdx.x, cuda.shared.array((256, 4), np.float32)
    x, y, z = bodies[own, 0], bodies[own, 1], bodies[own, 2]
    pull_x = pull_y = pull_z = 0.0
    for first in range(0, len(bodies), 256):
        for c in range(4):
            tile[t, c] = bodies[first + t, c]
        cuda.syncthreads()
        for k in range(256):
            dx, dy, dz = tile[k, 0] - x, tile[k, 1] - y, tile[k, 2] - z
            inverse = cuda.libdevice.rsqrtf(dx * dx + dy * dy + dz * dz + 0.01)
            scale = tile[k, 3] * inverse * inverse * inverse
            pull_x, pull_y, pull_z = pull_x + dx * scale, pull_y + dy * scale, pull_z + dz * scale
        cuda.syncthreads()
    out[own, 0], out[own, 1], out[own, 2], out[own, 3] = pull_x, pull_y, pull_z, 0.0


def mandelbrot(out, n):
    j, i = cuda.grid(2)
    pitch, x, y, steps = 3 / np.float32(n), 0.0, 0.0, 0
    real, imaginary = np.float32(j) * pitch - 2, np.float32(i) * pitch - 1.5
    while steps < 256 and x * x + y * y <= 4.0:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        steps += 1
    out[i, j] = steps


def scene(x, y, z):
    u, w = x - 2 * cuda.libdevice.floorf(x * 0.5) - 1, z - 2 * cuda.libdevice.floorf(z * 0.5) - 1
    return min(math.sqrt(u * u + y * y + w * w) - 0.6, y + 1 + 0.1 * math.sin(x) * math.cos(z))


def ray_marcher(out, n):
    j, i = cuda.grid(2)
    u, v = np.float32(j) / np.float32(n) - 0.5, np.float32(i) / np.float32(n) - 0.9
    scale, depth = cuda.libdevice.rsqrtf(u * u + v * v + 1), 0.0
    for _ in range(128):
        gap = scene(u * scale * depth, 2 + v * scale * depth, scale * depth)
        depth += gap
        if gap < 0.001 or depth > 40.0:
            break
    out[i, j] = min(depth, 40.0)


# Numba's integer arithmetic has 64 bits unless its results are narrowed.


def life(x, out, n):
    (j, i), size, around = cuda.grid(2), np.uint32(n), 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            around += x[np.uint32(i + dy + size) % size, np.uint32(j + dx + size) % size]
    out[i, j] = around == 3 or around - x[i, j] == 3


def edit_distance(x, text, out, n, letters):
    word, row = column_of(x, 32), cuda.local.array(33, np.uint32)
    for j in range(33):
        row[j] = j
    for i, letter in enumerate(text):
        diagonal, row[0] = row[0], i + 1
        for j in range(1, 33):
            above, changed = row[j], np.uint32(diagonal + (word[j - 1] != letter))
            row[j], diagonal = min(np.uint32(min(above, row[j - 1]) + 1), changed), above
    out[cuda.grid(1)] = row[32]


def rotated(v, by):
    return np.uint32(v << by) | np.uint32(v >> (32 - by))


def draw(state):
    after = np.uint32(state * 747796405 + 2891336453)
    word = np.uint32(((after >> ((after >> 28) + 4)) ^ after) * 277803737)
    return after, np.float32(np.uint32((word >> 22) ^ word) >> 8) / 16777216.0


# Numba does not zero shared memory.


def histogram(x, out, n):
    t, bins = cuda.threadIdx.x, cuda.shared.array(256, np.uint32)
    bins[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        word = x[i]
        for shift in range(0, 32, 8):
            cuda.atomic.add(bins, (word >> shift) & 255, 1)
    cuda.syncthreads()
    cuda.atomic.add(out, t, bins[t])
