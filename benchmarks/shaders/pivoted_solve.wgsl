// Each thread solves a system of 6 unknowns by Gauss-Jordan elimination with partial pivoting.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

const N = 6u;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var m: array<array<f32, N + 1u>, N>;
    for (var i = 0u; i < N; i++) {
        for (var j = 0u; j < N; j++) { m[i][j] = a[(i * N + j) * n + id.x]; }
        m[i][N] = b[i * n + id.x];
    }
    for (var k = 0u; k < N; k++) {
        var pivot = k;
        for (var i = k + 1u; i < N; i++) {
            if abs(m[i][k]) > abs(m[pivot][k]) { pivot = i; }
        }
        for (var j = k; j <= N; j++) {
            let kept = m[k][j];
            m[k][j] = m[pivot][j];
            m[pivot][j] = kept;
        }
        for (var i = 0u; i < N; i++) {
            if i == k { continue; }
            let factor = m[i][k] / m[k][k];
            for (var j = k + 1u; j <= N; j++) { m[i][j] -= factor * m[k][j]; }
        }
    }
    for (var i = 0u; i < N; i++) { out[i * n + id.x] = m[i][N] / m[i][i]; }
}
