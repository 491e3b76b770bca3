// Turns a launch size that lies in an array into a dispatch's counts and a split grid's uniform.
// A size that cannot run gives a dispatch of nothing, and a fault.

const RANK = {{rank}}u;
const ITEM_BYTES = {{item_bytes}}u;
const IS_SIGNED = {{is_signed}} == 1;
// What a count is divided by to give workgroups.
const DIVISORS = vec3u{{divisors}};
// The most workgroups along each axis that ids can number.
const MOST = vec3u{{most}};
// The most along one axis of a dispatch, and in all.
const PER_AXIS = {{per_axis}}u;
const IN_ALL = {{in_all}}u;

// Where each count starts, in bytes.
@group(0) @binding(0) var<uniform> places: vec3u;
@group(0) @binding(1) var<storage, read> sizes: array<u32>;
@group(0) @binding(2) var<storage, read_write> launch: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> status: array<u32, 4>;

// A count's low word, then 1 if it is negative, or 2 if it does not fit in a word.
fn count_along(axis: u32) -> vec2u {
    if axis >= RANK { return vec2u(1u, 0u); }
    let place = places[axis];
    let bits = 8u * min(ITEM_BYTES, 4u);
    let low = extractBits(sizes[place / 4u], place % 4u * 8u, bits);
    let is_wide = ITEM_BYTES == 8u;
    let top = select(low << (32u - bits), sizes[place / 4u + u32(is_wide)], is_wide);
    let is_negative = IS_SIGNED && top >= 0x80000000u;
    return vec2u(low, select(select(0u, 2u, is_wide && top != 0u), 1u, is_negative));
}

fn divided_up(a: vec3u, b: vec3u) -> vec3u {
    return a / b + vec3u(a % b != vec3u());
}

@compute @workgroup_size(1)
fn main() {
    let x = count_along(0u);
    let y = count_along(1u);
    let z = count_along(2u);
    let faults = vec3u(x.y, y.y, z.y);
    let whole = divided_up(vec3u(x.x, y.x, z.x), DIVISORS);
    let is_empty = any((whole == vec3u()) & (faults == vec3u()));

    var counts = whole;
    var fits = all(faults == vec3u()) && all(whole <= MOST);
    // The z axis of the dispatch can continue an x axis that is too long.
    let is_folded = whole.x > PER_AXIS;
    if is_folded {
        let folds = divided_up(whole, vec3u(PER_AXIS)).x;
        counts = vec3u(divided_up(whole, vec3u(folds)).x, whole.y, folds);
        fits &= whole.z == 1u;
    }
    fits &= all(counts <= vec3u(PER_AXIS));
    if any(counts.yz > vec2u(1u)) {
        fits &= counts.x <= IN_ALL / max(counts.y, 1u) / max(counts.z, 1u);
    }
    let is_negative = any(faults == vec3u(1u));
    if is_negative || !(fits || is_empty) {
        status[{{flags}}] = select(2u, 1u, is_negative);
    }
    launch[0] = vec4u(select(vec3u(), counts, fits && !is_empty), 0u);
    launch[{{grid_offset}} / 16] = vec4u(0u, 0u, 0u, select(0u, counts.x, is_folded));
    launch[{{grid_offset}} / 16 + 1] = vec4u(whole, u32(!is_folded));
}
