// Repeats a pattern of four words.

struct Plan {
    pattern: vec4u,
    start: u32,
    count: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size({{width}})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let word = id.y * grid.x * {{width}}u + id.x;
    let pair = select(plan.pattern.xy, plan.pattern.zw, (word & 2u) != 0u);
    if word < plan.count {
        destination[plan.start + word] = select(pair.x, pair.y, (word & 1u) != 0u);
    }
}
