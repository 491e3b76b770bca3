"""Reads a kernel's interface from its WGSL. Needs no device.

The compiler is the judge of validity: this reader sees a source only after the compiler has
accepted it, so it skips whatever the host has no need to know.
"""
