// n is a multiple of 16.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) t: vec3u) {
    var sum = 0.0;
    for (var first = 0u; first < n; first += 16u) {
        left[t.y][t.x] = a[id.y * n + first + t.x];
        right[t.y][t.x] = b[(first + t.y) * n + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) { sum += left[t.y][k] * right[k][t.x]; }
        workgroupBarrier();
    }
    out[id.y * n + id.x] = sum;
}
