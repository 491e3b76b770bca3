"""Typed values and statements, from which WGSL is generated. `emcompute.ir` offers them."""

from .builder import Builder
from .types import Type, atomic, bool_, f16, f32, f64, i32, i64, subgroup_matrix, u32, u64, vec
from .values import Memory, Register, Value

__all__ = [
    "Builder",
    "Memory",
    "Register",
    "Type",
    "Value",
    "atomic",
    "bool_",
    "f16",
    "f32",
    "f64",
    "i32",
    "i64",
    "subgroup_matrix",
    "u32",
    "u64",
    "vec",
]
