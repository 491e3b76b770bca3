// Levenshtein's distance from each column of 32 letters to one text.
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read> text: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;
@group(0) @binding(3) var<uniform> n: u32;
@group(0) @binding(4) var<uniform> letters: u32;

@compute @workgroup_size(128)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    var word: array<u32, 32>;
    var row: array<u32, 33>;
    for (var j = 0u; j < 32u; j++) { word[j] = x[j * n + id.x]; }
    for (var j = 0u; j <= 32u; j++) { row[j] = j; }
    for (var i = 0u; i < letters; i++) {
        let letter = text[i];
        var diagonal = row[0];
        row[0] = i + 1u;
        for (var j = 1u; j <= 32u; j++) {
            let above = row[j];
            row[j] = min(min(above, row[j - 1u]) + 1u, diagonal + u32(word[j - 1u] != letter));
            diagonal = above;
        }
    }
    out[id.x] = row[32];
}
