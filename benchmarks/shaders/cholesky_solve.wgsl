// Each thread solves a positive definite system of 10 unknowns. The last axis is the thread's.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

const N = 10u;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var l: array<array<f32, N>, N>;
    for (var i = 0u; i < N; i++) {
        for (var j = 0u; j <= i; j++) {
            var sum = a[(i * N + j) * n + id.x];
            for (var k = 0u; k < j; k++) { sum -= l[i][k] * l[j][k]; }
            if i == j { l[i][j] = sqrt(sum); } else { l[i][j] = sum / l[j][j]; }
        }
    }
    var y: array<f32, N>;
    for (var i = 0u; i < N; i++) {
        var sum = b[i * n + id.x];
        for (var k = 0u; k < i; k++) { sum -= l[i][k] * y[k]; }
        y[i] = sum / l[i][i];
    }
    for (var i = i32(N) - 1; i >= 0; i--) {
        for (var k = i + 1; k < i32(N); k++) { y[i] -= l[k][i] * y[k]; }
        y[i] /= l[i][i];
        out[u32(i) * n + id.x] = y[i];
    }
}
