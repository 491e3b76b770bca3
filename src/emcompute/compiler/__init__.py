"""Reads, rewrites and generates WGSL. Nothing here needs a device."""
