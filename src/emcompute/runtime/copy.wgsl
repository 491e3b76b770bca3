// Copies between any two strided layouts, in units of 1, 2 or 4 bytes.

const UNIT = {{unit}}u;
const RANK = {{rank}}u;

struct Layout {
    // The number of threads, where the first unit is in `source` and in `destination`, and how
    // far apart a thread's places are along the outermost axis.
    head: vec4u,
    // For each axis, innermost first: its length and the two strides, which wrap if negative.
    axes: array<vec4u, RANK>,
}

@group(0) @binding(0) var<uniform> plan: Layout;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<{{word}}>;

fn fetch(at: u32) -> u32 {
    return source[at / (4u / UNIT)] >> (at % (4u / UNIT) * (8u * UNIT));
}

fn put(at: u32, bits: u32) {
    let word = at / (4u / UNIT);
    let shift = at % (4u / UNIT) * (8u * UNIT);
    let mask = 0xffffffffu >> (32u - 8u * UNIT);
    let value = bits & mask;
    {{store}}
}

@compute @workgroup_size({{width}})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    var rest = id.y * grid.x * {{width}}u + id.x;
    if rest >= plan.head.x { return; }
    var at = plan.head.yz;
    for (var axis = 0u; axis < RANK - 1u; axis++) {
        let quotient = rest / plan.axes[axis].x;
        at += (rest - quotient * plan.axes[axis].x) * plan.axes[axis].yz;
        rest = quotient;
    }

    // The divisions above cost more than a copy, so a thread takes several places along the
    // outermost axis, four at a time.
    let outer = plan.axes[RANK - 1u];
    for (; rest < outer.x; rest += 4u * plan.head.w) {
        let places = rest + vec4u(0u, 1u, 2u, 3u) * plan.head.w;
        let reads = at.x + min(places, vec4u(outer.x - 1u)) * outer.y;
        let values = vec4u(fetch(reads.x), fetch(reads.y), fetch(reads.z), fetch(reads.w));
        let writes = at.y + places * outer.z;
        put(writes.x, values.x);
        if places.y < outer.x { put(writes.y, values.y); }
        if places.z < outer.x { put(writes.z, values.z); }
        if places.w < outer.x { put(writes.w, values.w); }
    }
}
