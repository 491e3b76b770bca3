// Sorts each 256 values.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
var<workgroup> keys: array<u32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    keys[t] = x[id.x];
    workgroupBarrier();
    for (var k = 2u; k <= 256u; k <<= 1u) {
        for (var j = k >> 1u; j > 0u; j >>= 1u) {
            let other = t ^ j;
            if other > t {
                let a = keys[t];
                let b = keys[other];
                if (a > b) == ((t & k) == 0u) {
                    keys[t] = b;
                    keys[other] = a;
                }
            }
            workgroupBarrier();
        }
    }
    out[id.x] = keys[t];
}
