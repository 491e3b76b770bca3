"""Calls every C export with random wrong arguments. Pointers are NULL or point to real memory,
since nothing can check any other. Exits with the first call that reports a bug of ours."""

import faulthandler
import random
import sys

import cffi
from support import SAXPY, STRESS

import build_ffi
import emcompute as emc

faulthandler.dump_traceback_later(120 + 10 * STRESS, exit=True)  # A hang shows where it is.
types, functions = build_ffi.declaration()
ffi = cffi.FFI()
ffi.cdef(types + "".join(f"{f.result} {f.name}({', '.join(f.parameters)});" for f in functions))
lib = ffi.dlopen(emc.library_path())
rng = random.Random(0)

ROOM = 64
KINDS = ["emc_device", "emc_array", "emc_kernel", "emc_event", "emc_recording", "emc_profile"]
KINDS += ["emc_texture", "emc_sampler", "emc_module", "emc_gradient", "emc_model", "emc_sparse"]
WORDS = """x y a main add sum axis out matmul dense softmax conv2d take pad concat astype
    float32 clip max_pool2d avg_pool2d batch_norm arange where keepdims
    getitem setitem add.at sort like
    max_buffer_size x+y vulkan 0 r32float rgba8unorm 3d cube nearest debug"""
TEXTS = [ffi.new("char[]", text.encode()) for text in ["", SAXPY, SAXPY, "/", *WORDS.split()]]
TEXTS.append(ffi.new("char[]", b"\xff"))
handles = {kind: [] for kind in KINDS}
keep, lent = [], []


def value(kind):
    """A random value of a C type."""
    name = ffi.getctype(kind).removeprefix("struct ").removesuffix("_handle *")
    if name in KINDS:
        pool = handles[name if rng.random() < 0.9 else rng.choice(KINDS)][-6:]
        return ffi.cast(
            kind, rng.choice(pool) if pool and rng.random() < 0.95 else rng.randrange(3)
        )
    if kind.kind == "struct":
        return {field: value(member.type) for field, member in kind.fields}
    if kind.kind == "array":
        return [value(kind.item) for _ in range(kind.length)]
    if kind.kind == "enum":
        return rng.choice([*kind.elements, *kind.elements, 99])
    if kind.kind == "pointer":
        if rng.random() < 0.08:
            return ffi.NULL
        if name == "char *":
            return rng.choice(TEXTS)
        if name in ("void *", "uint8_t *"):
            keep.append(ffi.new("uint64_t[]", ROOM))
        else:  # Counts stay below 5, so only the first few items are ever read.
            keep.append(
                ffi.new(ffi.getctype(kind.item, f"[{ROOM}]"), [value(kind.item) for _ in range(4)])
            )
        return ffi.cast(kind, keep[-1])
    if name == "double":
        return rng.choice([0.0, 0.5, -1.0, 1e300, float("nan")])
    if name == "_Bool":
        return False
    return rng.choice(
        [0, 1, 1, 2, 2, 3, 4, *([-1, -3, 2**31 - 1] if name.startswith("int") else [])]
    )


succeeded = set()
for _ in range(4000 * STRESS):
    function = rng.choice(functions)
    if function.name.endswith(("_close", "_begin", "_cache")) and rng.random() < 0.8:
        continue
    call = getattr(lib, function.name)
    signature = ffi.typeof(call).args
    arguments = [value(kind) for kind in signature]
    if function.name == "emc_array_create" and rng.random() < 0.7:
        arguments[2], arguments[4:6] = [2, 3, 2, 1], (ffi.NULL, 0)
    status = call(*arguments)
    if function.result in ("emc_status", "int32_t"):
        if status == lib.EMC_ERROR_INTERNAL:
            sys.exit(f"{function.name}: {ffi.string(lib.emc_last_error()).decode()}")
        made = function.parameters[-1].split(" *")[0]
        if status == 0 and made in KINDS and arguments[-1]:
            handles[made].append(arguments[-1][0])
            if function.name.endswith("_begin"):
                verb = "free" if made == "emc_gradient" else rng.choice(["end", "free"])
                getattr(lib, f"{made}_{verb}")(handles[made][-1])
        if status == 0:
            succeeded.add(function.name)
    if function.name == "emc_array_read_async":  # A later call fills this memory.
        lent += keep
    keep.clear()

assert len(succeeded) > 30, sorted(succeeded)
assert emc.ones(3).sum().item() == 3
