// Scales each row of an n x n matrix to length one, with a workgroup for each row.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
var<workgroup> sums: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) t: u32) {
    var sum = 0.0;
    for (var k = t; k < n; k += 256u) {
        let value = x[row.x * n + k];
        sum += value * value;
    }
    sums[t] = sum;
    workgroupBarrier();
    for (var half = 128u; half > 0u; half >>= 1u) {
        if t < half { sums[t] += sums[t + half]; }
        workgroupBarrier();
    }
    let scale = inverseSqrt(sums[0]);
    for (var k = t; k < n; k += 256u) { out[row.x * n + k] = x[row.x * n + k] * scale; }
}
