"""The device and staging buffers that are kept for reuse."""
