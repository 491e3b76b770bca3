"""A work list that shrinks on the GPU: how long each number's Collatz sequence takes to reach 1.

Each round takes some steps for the numbers that are left, and lists those that are not yet done.
The length of that list sets the size of the next launch, without the host seeing it.
"""

import numpy as np

import emcompute as emc

ROUND = """
@group(0) @binding(0) var<storage, read> work: array<vec2u>;  // A position and a value.
@group(0) @binding(1) var<storage, read> count: u32;
@group(0) @binding(2) var<storage, read_write> left: array<vec2u>;
@group(0) @binding(3) var<storage, read_write> left_count: atomic<u32>;
@group(0) @binding(4) var<storage, read_write> steps: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= count { return; }
    var item = work[id.x];
    for (var k = 0; k < 8 && item.y != 1; k++) {
        assert(item.y % 2 == 0 || item.y < 0x55555555);
        item.y = select(item.y / 2, 3 * item.y + 1, item.y % 2 == 1);
        steps[item.x]++;
    }
    if item.y != 1 { left[atomicAdd(&left_count, 1u)] = item; }
}
"""


def collatz_steps(n, report=lambda count: None):
    """For the numbers from 1 to n."""
    kernel = emc.Kernel(ROUND)
    positions = np.arange(n, dtype=np.uint32)
    lists = [emc.asarray(np.stack([positions, positions + 1], 1)), emc.zeros((n, 2), np.uint32)]
    counts = [emc.asarray(n, np.uint32), emc.zeros((), np.uint32)]
    steps = emc.zeros(n, np.uint32)
    with emc.record() as two_rounds:
        for old, new in ((0, 1), (1, 0)):
            counts[new][...] = 0
            kernel.run(counts[old], lists[old], counts[old], lists[new], counts[new], steps)
    while left := int(counts[0]):
        report(left)
        two_rounds.replay(4)
    return steps.numpy()


if __name__ == "__main__":
    steps = collatz_steps(100_000, lambda count: print(f"{count:7,} numbers left"))
    print(f"{steps.argmax() + 1:,} takes longest: {steps.max()} steps")
