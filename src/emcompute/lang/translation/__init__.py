"""Compiles a Python function to WGSL, through the IR."""
