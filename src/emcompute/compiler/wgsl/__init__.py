"""Reads a kernel's WGSL, and rewrites it where the compiler needs help. It needs no device.

The compiler decides what is valid. Only the preprocessor, the parser and the repairs see a source
before the compiler has accepted it. The rest assumes that names and types are right.
"""
