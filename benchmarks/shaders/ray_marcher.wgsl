// The depth of a field of spheres over a wavy floor, in an n x n picture.
@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@group(0) @binding(1) var<uniform> n: u32;

fn scene(p: vec3f) -> f32 {
    let cell = p.xz - 2.0 * floor(p.xz * 0.5) - 1.0;
    let sphere = length(vec3f(cell.x, p.y, cell.y)) - 0.6;
    return min(sphere, p.y + 1.0 + 0.1 * sin(p.x) * cos(p.z));
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    let ray = normalize(vec3f(vec2f(id.xy) / f32(n) - vec2f(0.5, 0.9), 1.0));
    var depth = 0.0;
    for (var k = 0; k < 128; k++) {
        let gap = scene(vec3f(0.0, 2.0, 0.0) + ray * depth);
        depth += gap;
        if gap < 0.001 || depth > 40.0 { break; }
    }
    out[id.y * n + id.x] = min(depth, 40.0);
}
