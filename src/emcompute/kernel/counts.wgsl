// Turns a launch size that lies in an array into a dispatch's counts and a split grid's uniform.
// A size that cannot run gives a dispatch of nothing, and a fault.

struct Plan {
    // Where each count starts, in bytes, and how many there are.
    places: vec3u,
    rank: u32,
    // What a count is divided by to give workgroups.
    divisors: vec3u,
    item_bytes: u32,
    // The most workgroups along each axis that ids can number.
    most: vec3u,
    is_signed: u32,
    // The most along one axis of a dispatch, and in all.
    per_axis: u32,
    in_all: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read> sizes: array<u32>;
@group(0) @binding(2) var<storage, read_write> launch: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> status: array<u32, 4>;

// A count's low word, then 1 if it is negative, or 2 if it does not fit in a word.
fn count_along(axis: u32) -> vec2u {
    if axis >= plan.rank { return vec2u(1u, 0u); }
    let place = plan.places[axis];
    let bits = 8u * min(plan.item_bytes, 4u);
    let low = extractBits(sizes[place / 4u], place % 4u * 8u, bits);
    let is_wide = plan.item_bytes == 8u;
    let top = select(low << (32u - bits), sizes[place / 4u + u32(is_wide)], is_wide);
    let is_negative = plan.is_signed == 1u && top >= 0x80000000u;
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
    let whole = divided_up(vec3u(x.x, y.x, z.x), plan.divisors);
    let is_empty = any((whole == vec3u()) & (faults == vec3u()));

    // The z axis of the dispatch can continue an x axis that is too long.
    let folds = max(divided_up(whole, vec3u(plan.per_axis)).x, 1u);
    let counts = vec3u(divided_up(whole, vec3u(folds)).x, whole.y, select(folds, whole.z, folds == 1u));
    let fits = all(faults == vec3u()) && all(whole <= plan.most) && (folds == 1u || whole.z == 1u)
        && all(counts <= vec3u(plan.per_axis)) && counts.x <= plan.in_all / max(counts.y, 1u) / max(counts.z, 1u);
    let is_negative = any(faults == vec3u(1u));
    if is_negative || !(fits || is_empty) {
        status[{{flags}}] = select(2u, 1u, is_negative);
    }
    launch[0] = vec4u(select(vec3u(), counts, fits && !is_empty), 0u);
    launch[{{grid_offset}} / 16] = vec4u(0u, 0u, 0u, select(counts.x, 0u, folds == 1u));
    launch[{{grid_offset}} / 16 + 1] = vec4u(whole, u32(folds == 1u));
}
