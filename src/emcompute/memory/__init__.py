"""Where elements lie in memory, and the device and staging buffers that are kept for reuse."""
