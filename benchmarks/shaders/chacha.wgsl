// A block of ChaCha20's key stream for each thread. x is the state, without its counter.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;

fn rotated(v: u32, by: u32) -> u32 { return (v << by) | (v >> (32u - by)); }

fn quarter_round(s: ptr<function, array<u32, 16>>, a: u32, b: u32, c: u32, d: u32) {
    s[a] += s[b]; s[d] = rotated(s[d] ^ s[a], 16u);
    s[c] += s[d]; s[b] = rotated(s[b] ^ s[c], 12u);
    s[a] += s[b]; s[d] = rotated(s[d] ^ s[a], 8u);
    s[c] += s[d]; s[b] = rotated(s[b] ^ s[c], 7u);
}

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var first: array<u32, 16>;
    for (var i = 0u; i < 16u; i++) { first[i] = x[i]; }
    first[12] = id.x;
    var s = first;
    for (var round = 0u; round < 10u; round++) {
        for (var i = 0u; i < 4u; i++) { quarter_round(&s, i, 4u + i, 8u + i, 12u + i); }
        for (var i = 0u; i < 4u; i++) {
            quarter_round(&s, i, 4u + (i + 1u) % 4u, 8u + (i + 2u) % 4u, 12u + (i + 3u) % 4u);
        }
    }
    for (var i = 0u; i < 16u; i++) { out[i * n + id.x] = s[i] + first[i]; }
}
