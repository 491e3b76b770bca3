// The brightness of each pixel of an n x n picture of RGBA bytes.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n || id.y >= n { return; }
    let pixel = x[id.y * n + id.x];
    let rgb = vec3u(pixel, pixel >> 8u, pixel >> 16u) & vec3(255u);
    out[id.y * n + id.x] = dot(vec3f(rgb), vec3(0.299, 0.587, 0.114));
}
