"""Soft discs that push each other apart in a periodic box: python particles.py [count] [steps]

Each step sorts the discs by the cell of a grid that they are in, so that a disc has to look only at
those in the nine cells around it.
"""

import sys
import time

import emcompute as emc

PUSH = """
@group(0) @binding(0) var<storage, read> position: array<vec2f>;
@group(0) @binding(1) var<storage, read> starts: array<i32>;
@group(0) @binding(2) var<storage, read_write> force: array<vec2f>;
@group(0) @binding(3) var<uniform> side: u32;

@compute @workgroup_size(128)
fn push(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&position) { return; }
    let here = position[id.x];
    var total = vec2f();
    for (var n = 0u; n < 9u; n++) {
        let near = (vec2u(here) + vec2u(n % 3u, n / 3u) + side - 1u) % side;
        let cell = near.y * side + near.x;
        for (var other = starts[cell]; other < starts[cell + 1u]; other++) {
            var gap = here - position[other];
            gap -= round(gap / f32(side)) * f32(side);
            total += gap * max(1.0 - dot(gap, gap), 0.0);
        }
    }
    force[id.x] = total;
}
"""
TIME_STEP, DRAG = 0.05, 0.98


def simulate(position, side, steps):
    """Moves discs of diameter 1 in place, in a box of at least 3 by 3. Returns their velocities."""
    push = emc.Kernel(PUSH)
    velocity, force = emc.zeros_like(position), emc.zeros_like(position)
    with emc.record() as step:
        column, row = emc.unstack(position.astype(int) % side, axis=1)
        cells = row * side + column
        order = emc.argsort(cells)
        starts = emc.searchsorted(cells[order], emc.arange(side * side + 1))
        push.run(len(position), position=position[order], starts=starts, force=force, side=side)
        velocity[order] += force * TIME_STEP
        velocity *= DRAG
        position += velocity * TIME_STEP
        position %= side
    step.replay(steps)
    return velocity


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    steps = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    side = max(round((count / 2) ** 0.5), 3)
    position = emc.random.default_rng(0).uniform(0, side, (count, 2))
    start = time.perf_counter()
    speeds = emc.hypot(*simulate(position, side, steps).T)
    median, fastest = emc.quantile(speeds, [0.5, 1]).tolist()
    print(f"{count:,} discs, {steps} steps in {time.perf_counter() - start:.2f} s")
    print(f"speeds: median {median:.3f}, fastest {fastest:.3f}")
