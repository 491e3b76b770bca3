// A step of Conway's game on an n x n torus.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    var around = 0u;
    for (var dy = 0u; dy < 3u; dy++) {
        for (var dx = 0u; dx < 3u; dx++) {
            around += x[(id.y + n + dy - 1u) % n * n + (id.x + n + dx - 1u) % n];
        }
    }
    let own = x[id.y * n + id.x];
    out[id.y * n + id.x] = u32(around == 3u || around - own == 3u);
}
