"""The only code that calls wgpu-native or Dawn. Its callers must have validated their input."""
