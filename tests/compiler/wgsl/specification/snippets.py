"""Forms of the language, each with its results: numbers, or functions of the lane.

What comes before `---` stands at module scope. `one` is an i32 that only the device knows, and the
host sets the override `zero$` to 0.
"""

_NEXT = "var<private> n$: i32; fn next$() -> i32 { n$++; return n$; } "
_ZERO = "override zero$ = 4; "

SNIPPETS = {
    # Assignments
    "a swizzle is assigned": (
        "var v = vec3(one, 2, 3); v.xz = v.zx; OUT0 = v.x; OUT1 = v.y; OUT2 = v.z;",
        *(3, 2, 1),
    ),
    "a swizzle is updated": (
        "var v = vec4(one, 2, 3, 4); v.ab *= 10; v.rg += vec2(5, 6); v.yw %= vec2(5, -7);"
        "OUT0 = v.x; OUT1 = v.y; OUT2 = v.z; OUT3 = v.w;",
        *(6, 3, 30, 5),
    ),
    "a swizzle of a swizzle is assigned": (
        "var v = vec4(one); v.wzy.xz = vec2(7, 8); v.zx.x = 9; OUT0 = v.y; OUT1 = v.z; OUT2 = v.w;",
        *(8, 9, 7),
    ),
    "an element of a swizzle is assigned": (
        "var v = vec4(one); v.wzy[one] = 7; v.wx[0] += 2; v.yx.x += 1;"
        "OUT0 = v.y; OUT1 = v.z; OUT2 = v.w;",
        *(2, 7, 3),
    ),
    "a swizzle's index is worked out once, and first": (
        _NEXT + "--- var a: array<vec3i, 3>; a[next$()].zy += vec2(next$(), 5);"
        "OUT0 = a[1].z; OUT1 = a[1].y; OUT2 = n$;",
        *(2, 5, 2),
    ),
    "a swizzle is assigned through a pointer": (
        "fn set$(p: ptr<function, vec3f>) { (*p).xy = vec2(1, 2); p.zy += vec2(4); } ---"
        "var v: vec3f; set$(&v); OUT0 = i32(v.x + 10 * v.y + 100 * v.z);",
        461,
    ),
    "a swizzle is assigned in the head of a for": (
        "var v: vec3i; for (v.xy = vec2(one, 2); v.x < 4; v.xz += vec2(1, 5)) {"
        "if v.x == 2 { continue; } v.y++; } OUT0 = v.y; OUT1 = v.z;",
        *(4, 15),
    ),
    "a swizzle of workgroup memory is assigned": (
        "struct S$ { xy: vec4u } var<workgroup> w$: array<S$, 4>; ---"
        "w$[lane].xy = vec4(1); w$[lane].xy.wx = vec2(lane, 5); "
        "OUT0 = i32(dot(w$[lane].xy, vec4(1)));",
        lambda lane: lane + 7,
    ),
    "a compound assignment finds its place first": (
        _NEXT + "--- var a = array(0, 10, 20); a[next$()] += next$(); OUT0 = a[1]; OUT1 = a[2];",
        *(12, 20),
    ),
    "a compound assignment reads before its right side runs": (
        _NEXT + "--- n$ = 5 * one; n$ += next$(); OUT0 = n$;",
        11,
    ),
    "an assignment finds its place first": (
        _NEXT + "--- var a = array(0, 10, 20); a[n$] = next$(); OUT0 = a[0]; OUT1 = a[1];",
        *(1, 10),
    ),
    "a remainder is assigned in the head of a for": (
        _NEXT + "--- var a = array(0, -7, -9); for (; n$ < 2; a[next$()] %= 4 * one) {}"
        "OUT0 = a[1]; OUT1 = a[2];",
        *(-3, -1),
    ),
    "operands are worked out from the left": (
        _NEXT + "--- OUT0 = n$ + 10 * next$() + 100 * n$; OUT1 = select(next$(), n$, next$() > 9);",
        *(110, 2),
    ),
    "anything may be thrown away": (
        _NEXT + "--- var a = array(1, 2); _ = &a; _ = a; _ = next$(); _ = 1.5; _ = vec2(1);"
        "OUT0 = n$;",
        1,
    ),
    "each integer is stepped": (
        "var v = vec2(one); var u = 0u; v.x++; v[one]--; u--; (*&v).x++; "
        "OUT0 = v.x + v.y + i32(u);",
        2,
    ),
    # Short circuits
    "an override guards a division": (
        _ZERO
        + "--- OUT0 = i32(zero$ != 0 && 12 / zero$ > 1); OUT1 = i32(zero$ == 0 || 1 % zero$ > 1);",
        *(0, 1),
    ),
    "an override guards a division among other conditions": (
        _ZERO + "--- OUT0 = i32(zero$ != 0 && one > 0 && zero$ > 1);"
        "OUT1 = i32(one > 0 && (zero$ != 0 && 12 / zero$ > 1));",
        *(0, 0),
    ),
    "an override guards another's default": (
        _ZERO + "override fits$ = zero$ > 0 && 12 / zero$ > 1; --- OUT0 = i32(fits$);",
        0,
    ),
    "a constant guards a division": (
        "const n$ = 0; const fits$ = n$ != 0 && 12 / n$ > 1; ---"
        "OUT0 = i32(fits$); OUT1 = i32(n$ == 0 || 12 / n$ > 1);",
        *(0, 1),
    ),
    "a constant guards a call": (
        _NEXT + "--- OUT0 = i32(false && next$() > 0); OUT1 = i32(true && next$() > 0); OUT2 = n$;",
        *(0, 1, 1),
    ),
    "& and | guard nothing": (
        _NEXT
        + "--- OUT0 = i32(false & (next$() > 0)); OUT1 = i32(true | (next$() > 0)); OUT2 = n$;",
        *(0, 1, 2),
    ),
    # Constants and overrides
    "bools are combined in constants": (
        "const a$ = true; const b$ = vec2(a$, false) | vec2(false); const_assert a$ & any(b$);"
        "var<private> p$ = a$ & !b$.y; --- const c = a$ | b$.y; OUT0 = i32(c) + i32(p$);",
        2,
    ),
    "constant composites are taken apart": (
        "struct S$ { a: vec2i, m: mat2x2f } "
        "const s$ = array(S$(), S$(vec2(3, 4), mat2x2(1, 2, 3, 4)));"
        "const t$ = s$[1].m[1].yx; --- OUT0 = s$[one].a[one] + s$[0].a.x; OUT1 = i32(t$[one]);",
        *(4, 3),
    ),
    "zero values are taken apart": (
        "const m$ = mat3x2f(); const a$ = array<vec2i, 2>(); ---"
        "OUT0 = i32(m$[2].y + (m$ * vec3(1.0)).x) + a$[1].yx.x + (vec3i() + 2).z; "
        "OUT1 = vec2()[one];",
        *(2, 0),
    ),
    "untyped composites are indexed at run time": (
        "OUT0 = array(3, 4)[one]; OUT1 = i32(mat2x2(1, 2, 3, 4)[one][one]);"
        "OUT2 = i32(array(vec2(1, 2), vec2(2.5, 3))[one].x * 2);",
        *(4, 4, 5),
    ),
    "untyped constants keep 64 bits": (
        "const big$ = 1 << 40; const fine$ = 1.0 + 1e-12; ---"
        "OUT0 = big$ >> 38; OUT1 = i32(round((fine$ - 1) * 1e12)); OUT2 = i32(f32(big$) / 0x1p39);",
        *(4, 1, 2),
    ),
    "a constant that is worked out late is divided and converted rightly": (
        "OUT0 = extractBits(-7, 0, 8) % 4; OUT1 = i32(ldexp(1.5f, 40));"
        "OUT2 = i32(round(modf(1e9 + 0.25).fract * 8));",
        *(-3, 2**31 - 128, 2),
    ),
    "literals have many spellings": (
        "OUT0 = i32(0x1.8p1 + 0X.8P+1f + 1e1f + .5 + 1.5E0 + 2. + 0x1f.0 + 3f) + 0XAi;"
        "OUT1 = -2147483648; OUT2 = i32(0xffffffffu);",
        *(62, -(2**31), -1),
    ),
    "an override is a private variable's first value": (
        _ZERO + "var<private> p$ = vec2(zero$ + 1, max(zero$, 5)); --- OUT0 = p$.x + p$.y;",
        6,
    ),
    "an override indexes a constant": (
        _ZERO + "const a$ = array(7, 8); override b$ = a$[zero$ + 1]; ---"
        "OUT0 = a$[zero$] + b$ + vec2(1, 2)[zero$];",
        16,
    ),
    "an override sizes an array": (
        _ZERO + "var<workgroup> w$: array<i32, max(zero$, 2) * 2>; ---"
        "w$[lane] = i32(lane); workgroupBarrier(); OUT0 = w$[3 - lane];",
        lambda lane: 3 - lane,
    ),
    "an array that an override sizes is passed": (
        _ZERO + "override n$ = zero$ + 4; var<workgroup> w$: array<i32, n$>;"
        "fn get$(p: ptr<workgroup, array<i32, n$>>) -> i32 { return p[2]; } ---"
        "w$[lane] = i32(lane); workgroupBarrier(); OUT0 = get$(&w$);",
        2,
    ),
    "results of frexp and modf are values": (
        "const f$ = frexp(12.0); const m$ = modf(vec2(1.5, 2.25)); ---"
        "var r = frexp(f32(one)); r = f$; var w = modf(vec2f(f32(one))); w = m$;"
        "OUT0 = r.exp; OUT1 = i32(w.fract.y * 8 + w.whole.x); const c = modf(2.5f); "
        "OUT2 = i32(c.whole);",
        *(4, 3, 2),
    ),
    "a built-in function gives a case and a size": (
        "var a: array<i32, countOneBits(7) + i32(mix(0, 2, 0.5))>; a[3] = 5;"
        "switch one { case firstLeadingBit(2), dot(vec2(2), vec2(1)) { a[3]++; } default {} } "
        "OUT0 = a[3];",
        6,
    ),
    "a let is no constant": (
        "let low = -1; let high = 4; let none = 0; var a = array(1, 2); var r = 0;"
        "if one < 0 { r = a[low] + a[high] + vec2(one)[high] + array(1, 2)[high]; }"
        "OUT0 = r + 7 / none; OUT1 = i32(f32(high) * 1e30);",
        *(7, 2**31 - 128),
    ),
    "a constant guards a division at run time": (
        "const n$ = 0; --- OUT0 = i32(n$ != 0 && one / n$ > 1);",
        0,
    ),
    # Control flow
    "a switch has any order of clauses": (
        "var r = 0; switch lane { case 1, default, 2u: { r = 1; } case 3, { r = 2; break; } "
        "case 0 {} }"
        "switch 3 { case 3u { r += 10; } default {} } OUT0 = r;",
        lambda lane: [10, 11, 11, 12][lane],
    ),
    "a switch with one clause continues its loop": (
        "var r = 0; for (var k = 0; k < 3; k++) { switch k { default { if k == one { continue; } "
        "} }"
        "r += 1 << u32(k); } OUT0 = r;",
        5,
    ),
    "code follows a return": (
        "fn f$(a: i32) -> i32 { if a > 0 { return 1; let b = a; } else { return 2; } }"
        "fn g$(a: i32) -> i32 { switch a { default { { return 3; } } } return 4; let c = 1; } ---"
        "loop { break; _ = one; } OUT0 = f$(one) + g$(one);",
        4,
    ),
    "a for has calls in its head": (
        _NEXT + "--- var r = 0; for (next$(); next$() < 7; next$()) { r++; } OUT0 = r;",
        3,
    ),
    "attributes stand on statements": (
        "@must_use @diagnostic(off, derivative_uniformity) fn f$() -> i32 { return 2; } ---"
        "var r = 0; @diagnostic(off, derivative_uniformity) { r = f$(); }"
        "loop @diagnostic(info, derivative_uniformity) { r++; break; } OUT0 = r;",
        3,
    ),
    # Names and types
    "names hide built-in ones": (
        "fn f$(vec2: i32, min: i32) -> i32 { let select = vec2 % min; let f32 = -select; "
        "return f32; }"
        "--- let gl_Position = one; let main = 2; let sample = 3; let a__b = 4; let Δέλτα = 5;"
        "OUT0 = f$(-7, 4) + gl_Position + main + sample + a__b + Δέλτα;",
        18,
    ),
    "templates and comparisons mix": (
        "alias A$ = array<vec2<i32,>, (4 >> 1),>; --- let a = one; let b = 2;"
        "var c: array<i32, 1 << 1>= array<i32, select(1, 2, 2 > 1)>(1, 2,);"
        "OUT0 = i32((a < b) == (b > a)) + c[1] + A$()[1].x; OUT1 = i32(a < b || b > a);",
        *(3, 1),
    ),
    "a pointer is indexed without a star": (
        "struct S$ { v: vec3i, a: array<i32, 2> } --- var s: S$; let p = &s; let v = &p.v;"
        "p.a[one] = 4; v[one] = 2; v.z = 3; OUT0 = p.a[1] + v.yz.x + (&s).v.z;",
        9,
    ),
    "a matrix is written by columns and elements": (
        "var m: mat3x2f; m[one] = vec2(1, 2); m[one + 1][one] = 5; m[0].x += 3; m *= 2.0;"
        "let c = m; OUT0 = i32(c[one][one] + c[2].y + c[one - 1].x);",
        20,
    ),
    "a bitcast keeps subnormal and infinite halves": (
        "let v = bitcast<vec2<f16>>(0x7c008000 + one * 5); OUT0 = bitcast<i32>(v.yx);",
        0x80057C00 - 2**32,
    ),
    "a bitcast knows the type of an array that an override sizes": (
        _ZERO + "var<workgroup> w$: array<u32, zero$ + 4>; ---"
        "w$[lane] = 0x40003c00; OUT0 = i32(vec2f(bitcast<vec2<f16>>(w$[lane])).y);",
        2,
    ),
    # Between threads
    "one lane is elected": ("OUT0 = i32(subgroupElect());", lambda lane: int(lane == 0)),
    "the first active lane is elected": (
        "var r = 0; if lane > 0 { r = i32(subgroupElect()); } OUT0 = r;",
        lambda lane: int(lane == 1),
    ),
    "lanes vote": (
        "OUT0 = i32(subgroupBallot(lane != 1).x); OUT1 = i32(subgroupAll(lane < 3));"
        "OUT2 = i32(subgroupAny(lane == 3)); OUT3 = i32(subgroupBallot(true).x);",
        *(13, 0, 1, 15),
    ),
    "an atomic is loaded uniformly": (
        "var<workgroup> a$: atomic<i32>; --- atomicAdd(&a$, one); "
        "OUT0 = workgroupUniformLoad(&a$);",
        4,
    ),
    "each barrier is passed": (
        "var<workgroup> w$: array<i32, 4>; --- w$[lane] = i32(lane); storageBarrier();"
        "textureBarrier(); workgroupBarrier(); OUT0 = w$[lane ^ 1];",
        lambda lane: lane ^ 1,
    ),
}
