// Copies words between layouts that are contiguous along different axes. A tile is read along the
// source's rows and written along the destination's, so that both sides touch whole cache lines.

const TILE = {{tile}}u;
const THREADS = TILE * TILE / 16u;
const STEP = THREADS / TILE;

struct Plan {
    // The source is contiguous along x and the destination along y.
    size: vec2u,
    tiles: vec2u,
    // For the source and then the destination: the start, the other stride, the batch's stride.
    start: vec2u,
    stride: vec2u,
    batch_stride: vec2u,
    batches: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

// The spare column puts the words of a column in different banks.
var<workgroup> tile: array<u32, TILE * (TILE + 1u)>;

fn fetch(first: u32, rows: vec4u) -> vec4u {
    let at = first + min(rows, vec4u(plan.size.y - 1u)) * plan.stride.x;
    return vec4u(source[at.x], source[at.y], source[at.z], source[at.w]);
}

fn stash(column: u32, rows: vec4u, words: vec4u) {
    let places = rows * (TILE + 1u) + column;
    tile[places.x] = words.x;
    tile[places.y] = words.y;
    tile[places.z] = words.z;
    tile[places.w] = words.w;
}

fn put(first: u32, row: u32, left: u32, columns: vec4u) {
    let places = row * (TILE + 1u) + columns;
    let words = vec4u(tile[places.x], tile[places.y], tile[places.z], tile[places.w]);
    let at = first + (left + columns) * plan.stride.y;
    let inside = left + columns < vec4u(plan.size.x);
    if inside.x { destination[at.x] = words.x; }
    if inside.y { destination[at.y] = words.y; }
    if inside.z { destination[at.z] = words.z; }
    if inside.w { destination[at.w] = words.w; }
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let number = id.y * grid.x + id.x;
    let batch = number / (plan.tiles.x * plan.tiles.y);
    if batch >= plan.batches { return; }
    let corner = vec2u(number % plan.tiles.x, number / plan.tiles.x % plan.tiles.y) * TILE;
    let start = plan.start + batch * plan.batch_stride;
    let fast = thread % TILE;

    // All sixteen loads come before the first store, so that they are under way together.
    let rows = thread / TILE + vec4u(0u, 1u, 2u, 3u) * STEP;
    let first = start.x + min(corner.x + fast, plan.size.x - 1u);
    let a = fetch(first, corner.y + rows);
    let b = fetch(first, corner.y + rows + 4u * STEP);
    let c = fetch(first, corner.y + rows + 8u * STEP);
    let d = fetch(first, corner.y + rows + 12u * STEP);
    stash(fast, rows, a);
    stash(fast, rows + 4u * STEP, b);
    stash(fast, rows + 8u * STEP, c);
    stash(fast, rows + 12u * STEP, d);
    workgroupBarrier();
    if corner.y + fast < plan.size.y {
        let last = start.y + corner.y + fast;
        put(last, fast, corner.x, rows);
        put(last, fast, corner.x, rows + 4u * STEP);
        put(last, fast, corner.x, rows + 8u * STEP);
        put(last, fast, corner.x, rows + 12u * STEP);
    }
}
