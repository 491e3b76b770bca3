// Copies between any two strided layouts, one unit of 1, 2 or 4 bytes to a thread.

const UNIT = {{unit}}u;
const RANK = {{rank}}u;

struct Layout {
    // The number of units, and where the first is in `source` and in `destination`.
    head: vec4u,
    // For each axis, innermost first: its length and the two strides, which wrap if negative.
    axes: array<vec4u, RANK>,
}

@group(0) @binding(0) var<uniform> plan: Layout;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<{{word}}>;

@compute @workgroup_size({{width}})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    var rest = id.y * grid.x * {{width}}u + id.x;
    if rest >= plan.head.x { return; }
    var at = plan.head.yz;
    for (var axis = 0u; axis < RANK - 1u; axis++) {
        at += rest % plan.axes[axis].x * plan.axes[axis].yz;
        rest /= plan.axes[axis].x;
    }
    at += rest * plan.axes[RANK - 1u].yz;

    let word = at / (4u / UNIT);
    let shift = at % (4u / UNIT) * (8u * UNIT);
    let mask = 0xffffffffu >> (32u - 8u * UNIT);
    let value = (source[word.x] >> shift.x) & mask;
    {{store}}
}
