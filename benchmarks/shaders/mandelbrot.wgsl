@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@group(0) @binding(1) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    let c = vec2f(id.xy) * (3.0 / f32(n)) - vec2f(2.0, 1.5);
    var z = vec2f();
    var steps = 0u;
    while steps < 256u && dot(z, z) <= 4.0 {
        z = vec2f(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        steps++;
    }
    out[id.y * n + id.x] = steps;
}
