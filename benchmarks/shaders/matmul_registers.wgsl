// A workgroup makes 128 x 128 outputs, and a thread 8 x 8 of them. n is a multiple of 128.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
var<workgroup> left: array<f32, 1024>;
var<workgroup> right: array<f32, 1024>;

@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) t: vec3u) {
    let thread = t.y * 16u + t.x;
    var sums: array<array<f32, 8>, 8>;
    for (var first = 0u; first < n; first += 8u) {
        for (var part = 0u; part < 4u; part++) {
            let e = part * 256u + thread;
            left[e % 8u * 128u + e / 8u] = a[(group.y * 128u + e / 8u) * n + first + e % 8u];
            right[e] = b[(first + e / 128u) * n + group.x * 128u + e % 128u];
        }
        workgroupBarrier();
        for (var k = 0u; k < 8u; k++) {
            var column: array<f32, 8>;
            var row: array<f32, 8>;
            for (var i = 0u; i < 8u; i++) {
                column[i] = left[k * 128u + t.y * 8u + i];
                row[i] = right[k * 128u + t.x * 8u + i];
            }
            for (var i = 0u; i < 8u; i++) {
                for (var j = 0u; j < 8u; j++) { sums[i][j] += column[i] * row[j]; }
            }
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < 8u; i++) {
        for (var j = 0u; j < 8u; j++) {
            out[(group.y * 128u + t.y * 8u + i) * n + group.x * 128u + t.x * 8u + j] = sums[i][j];
        }
    }
}
