// Gathers rows, one unit of 1, 2 or 4 bytes to a thread. A source that is too large for one
// binding is gathered from in several launches, each of which fills only its own rows.

const UNIT = {{unit}}u;

struct Plan {
    count: u32,
    // The lengths of the destination's second and third axes, and its three strides.
    picks: u32, units: u32, destination_start: u32, destination_outer: u32, destination_row: u32,
    source_start: u32, source_outer: u32, source_row: u32,
    // The source's rows: all of them, and those in this launch.
    rows: u32, first_row: u32, bound_rows: u32,
    index_start: u32, index_words: u32, index_signed: u32,
}

@group(0) @binding(0) var<uniform> plan: Plan;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read> indices: array<u32>;
@group(0) @binding(3) var<storage, read_write> destination: array<{{word}}>;
@group(0) @binding(4) var<storage, read_write> status: array<atomic<u32>, 4>;

@compute @workgroup_size({{width}})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    let thread = id.y * grid.x * {{width}}u + id.x;
    if thread >= plan.count { return; }
    let unit = thread % plan.units;
    let pick = thread / plan.units % plan.picks;
    let outer = thread / plan.units / plan.picks;

    let place = plan.index_start + pick * plan.index_words;
    let low = indices[place];
    let top = indices[place + plan.index_words - 1u];
    let negative = plan.index_signed == 1u && top >= 0x80000000u;
    let row = select(low, low + plan.rows, negative);
    let fits = plan.index_words == 1u || top == select(0u, 0xffffffffu, negative);
    let valid = fits && row < plan.rows && (!negative || row < low);
    if !valid {
        atomicStore(&status[{{flags}}], 1u);
    } else if row - plan.first_row >= plan.bound_rows {
        return;
    }

    let at = unit + vec2u(
        plan.source_start + outer * plan.source_outer
            + select(0u, row - plan.first_row, valid) * plan.source_row,
        plan.destination_start + outer * plan.destination_outer + pick * plan.destination_row,
    );
    let words = at / (4u / UNIT);
    let shifts = at % (4u / UNIT) * (8u * UNIT);
    let word = words.y;
    let shift = shifts.y;
    let mask = 0xffffffffu >> (32u - 8u * UNIT);
    let value = select(0u, (source[words.x] >> shifts.x) & mask, valid);
    {{store}}
}
