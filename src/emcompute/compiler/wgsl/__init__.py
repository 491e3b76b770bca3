"""Reads a kernel's WGSL, and rewrites it where the compiler needs help. Needs no device.

The compiler is the judge of validity. Only the preprocessor and the parser see a source before
the compiler has accepted it; the rest takes for granted that names and types are right.
"""
